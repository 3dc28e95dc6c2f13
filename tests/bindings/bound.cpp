// Bindings that run on the caller's thread, and state that stays in place.

#include "engine.hpp"

#define REFUSED(status, text, model, request)                                                               \
  do {                                                                                                      \
    Bind bind_ = request;                                                                                   \
    ebb_binding binding_;                                                                                   \
    FAILS(status, text, bind, model, bind_.inputs.data(), bind_.inputs.size(), bind_.options(), &binding_); \
  } while (0)

ENGINE_CASE(each_run_reads_and_writes_the_callers_memory) {
  const ebb_model model = load(generated("arithmetic"));
  Floats x({2, 4}, 0), sum({2, 4}, 0);
  const ebb_binding binding = Bind{{x.as("x")}, {sum.into("sum"), {"product", {}}}}.to(model);
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "no result", binding_result, binding, &result);
  // The binding keeps its model.
  OK(release_model, model);
  std::vector<ebb_result> results;
  for (int i = 0; i < 3; i++) {
    std::fill(x.data.begin(), x.data.end(), i);
    OK(run_bound, binding);
    CHECK(is_filled(sum.view(), 8, i + 1));
    results.push_back(result_of(binding));
  }
  OK(release_binding, binding);
  FAILS(EBB_INVALID_HANDLE, "", run_bound, binding);
  for (int i = 0; i < 3; i++) CHECK(is_filled(tensor_of(results[i], "product"), 8, 2 * i));
}

ENGINE_CASE(names_shapes_and_strings_are_copied) {
  ebb_binding binding;
  {
    const std::string name = "x", text(100, 't');
    const Shape shape{1};
    const ebb_bytes element{text.data(), text.size()};
    binding = Bind{{{name.c_str(), {EBB_STRING, 1, shape.data(), &element, sizeof element}, {}}}}.to(
        load(generated("texts")));
  }
  OK(run_bound, binding);
  const ebb_bytes y = *static_cast<const ebb_bytes *>(tensor_of(result_of(binding), "y").data);
  CHECK(std::string(static_cast<const char *>(y.data), y.size) == std::string(100, 't'));
}

ENGINE_CASE(a_result_never_points_into_the_callers_memory) {
  for (const auto &[name, output] : {std::pair{"echo", "x"}, {"identity", "y"}}) {
    Floats x({3}, 1);
    const ebb_binding binding = Bind{{x.as("x")}}.to(load(generated(name)));
    OK(run_bound, binding);
    const ebb_result result = result_of(binding);
    x.data = {2, 2, 2};
    CHECK(is_filled(tensor_of(result, output), 3, 1));
    OK(release_binding, binding);
  }
  Floats x({3}, 1), copy({3}, 0);
  const ebb_binding binding = Bind{{x.as("x")}, {copy.into("x")}}.to(load(generated("echo")));
  for (float value : {2, 3}) {
    x.data = {value, value, value};
    OK(run_bound, binding);
    CHECK(is_filled(copy.view(), 3, value));
  }
}

ENGINE_CASE(bind_checks_what_run_checks) {
  const ebb_model model = load(generated("arithmetic"));
  Floats x({1, 4}, 0), wide({1, 5}, 0);
  REFUSED(EBB_INVALID_ARGUMENT, "\"x\"", model, Bind{});
  REFUSED(EBB_INVALID_ARGUMENT, "\"z\"", model, Bind{{x.as("z")}});
  REFUSED(EBB_INVALID_ARGUMENT, "[1, 5]", model, Bind{{wide.as("x")}});
  REFUSED(EBB_INVALID_ARGUMENT, "overlap", model, (Bind{{x.as("x")}, {x.into("sum")}}));
  REFUSED(EBB_UNSUPPORTED, "flags", model, (Bind{{x.as("x")}, {}, 2}));
  const ebb_binding binding = Bind{{x.as("x")}}.to(model);
  int fd;
  FAILS(EBB_INVALID_ARGUMENT, "EBB_BIND_BACKGROUND", submit, binding);
  FAILS(EBB_INVALID_ARGUMENT, "EBB_BIND_BACKGROUND", poll, binding);
  FAILS(EBB_INVALID_ARGUMENT, "EBB_BIND_BACKGROUND", wait, binding);
  FAILS(EBB_INVALID_ARGUMENT, "EBB_BIND_BACKGROUND", binding_descriptor, binding, &fd);
}

ENGINE_CASE(rebind_replaces_what_it_names_or_nothing) {
  Floats x({1, 4}, 1), sum({1, 4}, 0), long_x({3, 4}, 5), long_sum({3, 4}, 0);
  const ebb_binding binding = Bind{{x.as("x")}, {sum.into("sum")}}.to(load(generated("arithmetic")));
  const ebb_input input = long_x.as("x");
  const ebb_output unbound = long_sum.into("product"), over_input = long_x.into("sum");
  FAILS(EBB_INVALID_ARGUMENT, "was not bound", rebind, binding, &input, 1, &unbound, 1);
  FAILS(EBB_INVALID_ARGUMENT, "overlap", rebind, binding, &input, 1, &over_input, 1);
  OK(run_bound, binding);
  CHECK(is_filled(sum.view(), 4, 2));

  OK(rebind, binding, &input, 1, nullptr, 0);
  CHECK(ebb->run_bound(binding, nullptr) != EBB_OK);
  const ebb_output output = long_sum.into("sum");
  OK(rebind, binding, nullptr, 0, &output, 1);
  OK(run_bound, binding);
  CHECK(is_filled(long_sum.view(), 12, 6));
}

ENGINE_CASE(an_output_is_written_over_an_input_only_on_request) {
  const ebb_model model = load(generated("step"));
  Floats state({4}, 0);
  const ebb_input input = state.as("x");
  Bind bind{{input}, {state.into("y")}};
  bind.options();
  FAILS(EBB_INVALID_ARGUMENT, "overlap", run, model, &input, 1, &bind.run, nullptr);
  bind.run.flags = EBB_RUN_IN_PLACE;
  OK(run, model, &input, 1, &bind.run, nullptr);
  const ebb_binding binding = bind.to(model);
  for (int i = 0; i < 9; i++) OK(run_bound, binding);
  CHECK(is_filled(state.view(), 4, 10));

  // Only the very same memory will do.
  Floats longer({5}, 0);
  ebb_input shifted = input;
  shifted.tensor.data = longer.data.data() + 1;
  bind.outputs[0].buffer.data = longer.data.data();
  FAILS(EBB_INVALID_ARGUMENT, "overlap", run, model, &shifted, 1, &bind.run, nullptr);
  bind.run.flags = 2;
  FAILS(EBB_UNSUPPORTED, "flags", run, model, &input, 1, &bind.run, nullptr);
}

ENGINE_CASE(a_state_that_is_fed_back_grows_and_can_start_again) {
  const ebb_model model = load(generated("append"));
  Floats empty({0}, 0), x({1}, 0), total({1}, 0);
  const ebb_binding binding =
      Bind{{empty.as("past"), x.as("x")}, {total.into("total")}, 0, {{"present", "past"}}}.to(model);
  for (int round = 0; round < 2; round++) {
    for (int i = 1; i <= 1000; i++) {
      x.data[0] = i;
      OK(run_bound, binding);
      CHECK_INT(total.data[0], ==, i * (i + 1) / 2);
    }
    // Only the last state is kept.
    CHECK_INT(memory_of(model).result_bytes, <, 16 * KIB);
    const ebb_input again = empty.as("past");
    OK(rebind, binding, &again, 1, nullptr, 0);
  }
  CHECK_INT(tensor_of(result_of(binding), "present").shape[0], ==, 1000);
}

ENGINE_CASE(a_run_that_fails_leaves_the_state_as_it_was) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 4 * MIB;
  Floats one({1}, 1), huge({2 * MIB}, 1), total({1}, 0);
  const ebb_binding binding =
      Bind{{one.as("past"), one.as("x")}, {total.into("total")}, 0, {{"present", "past"}}}.to(
          load(generated("append"), options));
  OK(run_bound, binding);
  const ebb_input too_much = huge.as("x"), little = one.as("x");
  OK(rebind, binding, &too_much, 1, nullptr, 0);
  FAILS(EBB_OUT_OF_MEMORY, "limit", run_bound, binding);
  OK(rebind, binding, &little, 1, nullptr, 0);
  OK(run_bound, binding);
  CHECK_INT(total.data[0], ==, 3);
}

ENGINE_CASE(feedback_that_cannot_work_is_refused) {
  const ebb_model model = load(generated("append"));
  Floats x({1}, 0), present({2}, 0);
  const std::vector<ebb_input> both{x.as("past"), x.as("x")};
  const ebb_feedback wire{"present", "past"};
  REFUSED(EBB_INVALID_ARGUMENT, "for the first run", model, (Bind{{x.as("x")}, {}, 0, {wire}}));
  REFUSED(EBB_INVALID_ARGUMENT, "cannot have a buffer", model,
          (Bind{both, {present.into("present")}, 0, {wire}}));
  REFUSED(EBB_INVALID_ARGUMENT, "fed back twice", model, (Bind{both, {}, 0, {wire, {"total", "past"}}}));
  REFUSED(EBB_INVALID_ARGUMENT, "\"future\"", model, (Bind{both, {}, 0, {{"future", "past"}}}));
  REFUSED(EBB_INVALID_ARGUMENT, "a feedback's input", model, (Bind{both, {}, 0, {{"present", nullptr}}}));
  const Integers index({1}, 0);
  REFUSED(EBB_INVALID_ARGUMENT, "cannot be fed back to", load(generated("gather")),
          (Bind{{index.as("i")}, {}, 0, {{"y", "i"}}}));
}
