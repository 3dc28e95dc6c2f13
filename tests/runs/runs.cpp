// Running a model: chosen outputs, buffers, feedback, copies, threads, cancel and timeouts.

#include "engine.hpp"

static ebb_run_options choosing(const ebb_output *outputs, size_t count) {
  auto options = sized<ebb_run_options>();
  options.outputs = outputs;
  options.output_count = count;
  return options;
}

ENGINE_CASE(chosen_outputs) {
  const ebb_model model = load(generated("arithmetic"));
  const Floats x({3, 4}, 5);
  const ebb_input input = x.as("x");
  const ebb_output product{"product", {}}, twice[] = {product, product}, unknown{"quotient", {}};
  auto options = choosing(&product, 1);
  ebb_result result = run(model, input, &options);
  CHECK(is_filled(tensor_of(result, "product"), 12, 10));
  ebb_tensor tensor;
  FAILS(EBB_INVALID_ARGUMENT, "sum", result_tensor, result, "sum", &tensor);

  options = choosing(&unknown, 1);
  FAILS(EBB_INVALID_ARGUMENT, "quotient", run, model, &input, 1, &options, &result);
  FAILS(EBB_INVALID_ARGUMENT, "product", run, model, &input, 1, &options, &result);
  options = choosing(twice, 2);
  FAILS(EBB_INVALID_ARGUMENT, "product", run, model, &input, 1, &options, &result);
}

ENGINE_CASE(caller_buffers) {
  const ebb_model model = load(generated("arithmetic"));
  const Floats x({3, 4}, 5);
  const ebb_input input = x.as("x");
  Floats sum({3, 4}, 0), product({3, 4}, 0);
  ebb_output outputs[] = {sum.into("sum"), product.into("product")};
  const auto options = choosing(outputs, 2);
  OK(run, model, &input, 1, &options, nullptr);
  CHECK(is_filled(sum.view(), 12, 6) && is_filled(product.view(), 12, 10));
  CHECK_INT(memory_of(model).result_bytes, ==, 0);

  outputs[1].buffer = {};
  FAILS(EBB_INVALID_ARGUMENT, "result", run, model, &input, 1, &options, nullptr);
  const ebb_result result = run(model, Floats({3, 4}, 1).as("x"), &options);
  CHECK(is_filled(sum.view(), 12, 2) && is_filled(tensor_of(result, "product"), 12, 2));
  ebb_tensor tensor;
  FAILS(EBB_INVALID_ARGUMENT, "sum", result_tensor, result, "sum", &tensor);
}

ENGINE_CASE(wrong_buffers_are_refused_and_not_overrun) {
  const ebb_model model = load(generated("arithmetic"));
  Floats x({3, 4}, 5), room({3, 4}, -1), fewer_rows({2, 4}, -1);
  Integers integers({3, 4}, 0);
  const ebb_input input = x.as("x");
  ebb_output outputs[] = {fewer_rows.into("sum"), room.into("sum"), room.into("sum"), integers.into("sum"),
                          x.into("sum")};
  outputs[0].buffer.data = room.data.data();
  outputs[1].buffer.size_bytes -= 4;
  outputs[2].buffer.data = nullptr;
  for (const ebb_output &output : outputs) {
    const auto options = choosing(&output, 1);
    FAILS(EBB_INVALID_ARGUMENT, "sum", run, model, &input, 1, &options, nullptr);
    CHECK(room.data[8] == -1 && room.data[11] == -1);
  }
}

// An output that is an input or a weight is not computed, so it is easily left unwritten or left dangling.
ENGINE_CASE(output_that_is_the_input) {
  for (const auto &[name, output] : {std::pair{"echo", "x"}, {"identity", "y"}}) {
    const ebb_model model = load(generated(name));
    const ebb_result result = run(model, Floats({100000}, 3).as("x"));  // The input is unmapped here.
    CHECK(is_filled(tensor_of(result, output), 100000, 3));

    Floats buffer({8}, 0);
    const ebb_output into = buffer.into(output);
    const auto options = choosing(&into, 1);
    run(model, Floats({8}, 4).as("x"), &options);
    CHECK(is_filled(buffer.view(), 8, 4));

    const ebb_value held = value_of(result, output);
    const ebb_result again = run(model, {"x", {}, held});
    OK(release_value, held);
    OK(release_result, result);
    OK(release_model, model);
    OK(trim, engine);
    CHECK(is_filled(tensor_of(again, output), 100000, 3));
  }
}

ENGINE_CASE(inputs_are_not_copied) {
  const ebb_model model = load(generated("step"));
  const Floats x({4 * MIB}, 1);
  Floats y({4 * MIB}, 0);
  const ebb_input input = x.as("x");
  const ebb_output output = y.into("y");
  const auto options = choosing(&output, 1);
  const long before = anonymous(), live = memory_of(engine).live_bytes;
  OK(reset_engine_peak, engine);
  OK(run, model, &input, 1, &options, nullptr);
  CHECK(is_filled(y.view(), 4 * MIB, 2));
  CHECK_INT(memory_of(engine).peak_bytes - live, <, MIB);
  CHECK_INT(anonymous() - before, <, 4 * MIB);
}

ENGINE_CASE(results_feed_the_next_run_without_a_copy) {
  const ebb_model model = load(generated("step"));
  const long count = MIB, size = count * sizeof(float);
  ebb_result result = run(model, Floats({count}, 0).as("x"));
  const long live = memory_of(engine).live_bytes;
  OK(reset_engine_peak, engine);
  for (int step = 1; step < 20; step++) {
    const ebb_value state = value_of(result, "y");
    ebb_tensor view;
    OK(value_tensor, state, &view);
    CHECK(view.data == tensor_of(result, "y").data);
    OK(release_result, result);
    result = run(model, {"x", {}, state});
    CHECK(is_filled(view, count, step));  // Values never change.
    OK(release_value, state);
  }
  CHECK(is_filled(tensor_of(result, "y"), count, 20));
  CHECK_INT(memory_of(engine).peak_bytes - live, <, size + size / 2);
}

ENGINE_CASE(many_threads_share_one_copy_of_the_weights) {
  const ebb_model minilm = load(model_path("minilm")), step = load(generated("step"));
  const long weights = memory_of(minilm).weights_bytes, live = memory_of(minilm).live_bytes;
  OK(reset_model_peak, minilm);
  for (Helper &helper : helpers) {
    helper.start([&, own = float(&helper - helpers)] {
      for (int i = 0; i < 500; i++) {
        if (i % 100 == 0) check_minilm(minilm);
        const ebb_result result = run(step, Floats({i}, own).as("x"));
        CHECK(is_filled(tensor_of(result, "y"), i, own + 1));
        OK(release_result, result);
      }
    });
  }
  for (Helper &helper : helpers) helper.finish();
  CHECK_INT(memory_of(minilm).peak_bytes - live, <, weights / 10);
}

static ebb_status count_to(ebb_model model, int64_t steps, ebb_token token = {}, uint32_t timeout_ms = 0) {
  const Integers limit({}, steps);
  const ebb_input input = limit.as("steps");
  auto options = sized<ebb_run_options>();
  options.token = token;
  options.timeout_ms = timeout_ms;
  ebb_result result{1};
  const ebb_status status = ebb->run(model, &input, 1, &options, &result, nullptr);
  if (status != EBB_OK) {
    CHECK(result.id == 0);
    return status;
  }
  CHECK_INT(*static_cast<const int64_t *>(tensor_of(result, "count").data), ==, steps);
  OK(release_result, result);
  return status;
}

static const int64_t FOR_EVER = INT64_MAX;

ENGINE_CASE(cancel_stops_only_the_runs_with_that_token) {
  const ebb_model model = load(generated("counter"));
  const ebb_token first = new_token(), second = new_token();
  std::atomic<int> ended{0};
  for (int i = 0; i < 3; i++) {
    helpers[i].start([&, i] {
      CHECK_INT(count_to(model, FOR_EVER, i < 2 ? first : second), ==, EBB_CANCELLED);
      ended++;
    });
  }
  sleep_ms(100);
  OK(cancel, first);
  helpers[0].finish();
  helpers[1].finish();
  CHECK_INT(count_to(model, 1000), ==, EBB_OK);
  CHECK_INT(ended, ==, 2);
  OK(cancel, second);
  helpers[2].finish();
  CHECK_INT(count_to(model, 1, first), ==, EBB_CANCELLED);
  CHECK_INT(count_to(model, 1, new_token()), ==, EBB_OK);
}

ENGINE_CASE(timeouts) {
  const ebb_model model = load(generated("counter"));
  // A later deadline is already waiting when the earlier one arrives.
  const ebb_token token = new_token();
  helpers[0].start([&] { CHECK_INT(count_to(model, FOR_EVER, token, UINT32_MAX), ==, EBB_CANCELLED); });
  sleep_ms(20);
  const double start = seconds();
  CHECK_INT(count_to(model, FOR_EVER, {}, 100), ==, EBB_TIMED_OUT);
  CHECK(seconds() - start >= 0.1);
  OK(cancel, token);
  helpers[0].finish();
  // The deadline of a run that has ended must not stop the next one.
  for (int i = 0; i < 20; i++) {
    const ebb_status quick = count_to(model, 1, {}, 1);
    CHECK(quick == EBB_OK || quick == EBB_TIMED_OUT);
    CHECK_INT(count_to(model, 3000), ==, EBB_OK);
  }
  CHECK_INT(count_to(model, 10, {}, 600000), ==, EBB_OK);
}

ENGINE_CASE(a_run_keeps_its_model_and_its_token_alive) {
  // On a busy machine the release can come before the run starts; then try again.
  for (ebb_status status = EBB_INVALID_HANDLE; status == EBB_INVALID_HANDLE;) {
    const ebb_model model = load(generated("counter"));
    const ebb_token token = new_token();
    helpers[0].start([&] { status = count_to(model, FOR_EVER, token, 300); });
    sleep_ms(50);
    OK(release_model, model);
    OK(release_token, token);
    CHECK_INT(count_to(model, 1), ==, EBB_INVALID_HANDLE);
    helpers[0].finish();
    CHECK(status == EBB_TIMED_OUT || status == EBB_INVALID_HANDLE);
  }
  CHECK_INT(memory_of(engine).threads, <=, 1);  // The timer may stay.
}
