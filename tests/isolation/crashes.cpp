// The helper dies, or has to be ended, and the host goes on.

#include <sys/wait.h>

#include "isolation.hpp"

static void on_two_runtimes(void (*body)()) {
  for (const char *version : {"1.20.1", "1.32.0"}) {
    restart_on(version);
    body();
  }
}

ENGINE_CASE(models_that_kill_the_runtime_give_the_signal) {
  on_two_runtimes([] {
    const ebb_model iris = load(iris_path()), gru = load(generated("gru"));
    const ebb_model counter = load(generated("counter_of_list")), divide = load(generated("divide"));
    const ebb_result earlier = run(iris, iris_input());
    RUN_FAILS(EBB_CRASHED, "terminate called", gru, nullptr, Floats({0, 1, 1}, 0).as("x"));
    RUN_FAILS(EBB_CRASHED, "SIGSEGV", counter, nullptr, Integers({0}, 0).as("steps"));
    RUN_FAILS(EBB_CRASHED, "SIGFPE", divide, nullptr, Integers({1}, INT64_MIN).as("a"),
              Integers({1}, -1).as("b"));
    check_iris_result(earlier);
    read_all(iris, earlier);
    check_iris(iris);
    run(gru, Floats({2, 1, 1}, 0).as("x"));
  });
}

ENGINE_CASE(a_loop_that_ignores_every_stop_is_ended) {
  on_two_runtimes([] {
    const ebb_model endless = load(generated("endless"));
    const Floats x({4}, 0);
    auto options = timeout_of(50);
    RUN_FAILS(EBB_TIMED_OUT, "helper was ended", endless, &options, x.as("x"));

    const auto stop_it = [&](const std::function<void()> &stop) {
      memory_of(endless);
      helpers[0].start([&] { RUN_FAILS(EBB_CANCELLED, "", endless, &options, x.as("x")); });
      sleep_ms(200);
      stop();
      helpers[0].finish();
    };
    options = timeout_of(0);
    options.token = new_token();
    stop_it([&] { OK(cancel, options.token); });
    options.token = {};
    stop_it([] { OK(shutdown, engine); });
    engine = start(engine_options());
  });
}

ENGINE_CASE(a_stop_that_the_runtime_heeds_spares_the_helper) {
  const pid_t helper = helper_of(engine);
  const auto options = timeout_of(20);
  RUN_FAILS(EBB_TIMED_OUT, "", load(generated("counter")), &options, Integers({}, INT64_MAX).as("steps"));
  CHECK_INT(helper_of(engine), ==, helper);
}

static void freeze_helper() {
  const pid_t helper = helper_of(engine);
  siginfo_t stopped;
  CHECK(kill(helper, SIGSTOP) == 0 && waitid(P_PID, helper, &stopped, WSTOPPED) == 0);
}

ENGINE_CASE(a_helper_that_is_frozen_holds_up_neither_a_timeout_nor_shutdown) {
  const ebb_model step = load(generated("step"));
  check_step(step);
  freeze_helper();
  const auto options = timeout_of(20);
  RUN_FAILS(EBB_TIMED_OUT, "helper was ended", step, &options, Floats({3}, 1).as("x"));
  check_step(step);
  // This input needs shared memory that the helper has yet to map.
  freeze_helper();
  RUN_FAILS(EBB_TIMED_OUT, "helper was ended", step, &options, Floats({1'000'000}, 1).as("x"));
  freeze_helper();
}

ENGINE_CASE(limits_on_models_leave_room_for_values) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 16 * MIB;
  const ebb_model total = load(generated("total"), options);
  ebb_value large, sequence, element;
  const Floats many({16 << 20}, 0);
  const ebb_tensor view = many.view();
  OK(create_tensor, engine, &view, &large);
  OK(create_sequence, engine, 0, &large, 1, &sequence);
  OK(release_value, large);
  OK(value_element, sequence, 0, &element);
  for (int round = 0; round < 2; round++, replace_helper())
    CHECK(is_filled(tensor_of(run(total, {"x", {}, element}), "y"), 1, 0));
}

ENGINE_CASE(limits_on_models_leave_room_for_strings_on_their_way) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 160 * MIB;
  const std::string text(MIB, 't');
  const Array<ebb_bytes, EBB_STRING> texts({70}, {text.data(), text.size()});
  const ebb_model copy = load(generated("texts"), options);
  read_all(copy, run(copy, texts.as("x")));
}

// The runtime takes 32 bytes for each, in the input and again in the output.
ENGINE_CASE(a_limit_on_the_engine_leaves_room_for_many_short_strings) {
  auto options = engine_options();
  options.memory_limit = 96 * MIB;
  restart(options);
  const Array<ebb_bytes, EBB_STRING> texts({1000000}, {"t", 1});
  const ebb_model copy = load(generated("texts"));
  CHECK_INT(tensor_of(run(copy, texts.as("x")), "y").size_bytes, ==, texts.view().size_bytes);
}

ENGINE_CASE(an_error_that_is_cut_to_fit_a_message_leaves_the_helper_alive) {
  const ebb_model step = load(generated("step"));
  const pid_t helper = helper_of(engine);
  const std::string name(9000, 'n');
  const Floats x({1}, 1);
  const ebb_input input = x.as(name.c_str());
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "nnn", run, step, &input, 1, nullptr, &result);
  CHECK_INT(helper_of(engine), ==, helper);
}

ENGINE_CASE(a_load_that_crashes_fails_once) {
  const ebb_model step = load(generated("step"));
  ebb_model model;
  FAILS(EBB_CRASHED, "SIGFPE", load_file, engine, generated("folded_divide").c_str(), nullptr, &model);
  const pid_t next = helper_of(engine);
  check_step(step);
  CHECK_INT(helper_of(engine), ==, next);
}

// The argument is the library of vandal.c.
ENGINE_SCENARIO(a_model_that_crashes_its_second_load) {
  auto options = sized<ebb_model_options>();
  options.operator_libraries = arguments;
  options.operator_library_count = 1;
  const ebb_model step = load(generated("step"));
  // Only a crash on the load's own thread is sure to be its doing.
  for (const auto &[act, attempts] : {std::pair{"abort", 1}, {"exit", 3}}) {
    write_file("act", "");
    const ebb_model doomed = load(generated("step"), options);
    write_file("act", act);
    replace_helper();
    for (int attempt = 1; attempt <= attempts; attempt++)
      RUN_FAILS(EBB_CRASHED, attempt < attempts ? "new helper: " : "so release it", doomed, nullptr,
                Floats({3}, 1).as("x"));
    const pid_t next = helper_of(engine);
    RUN_FAILS(EBB_CRASHED, "so release it", doomed, nullptr, Floats({3}, 1).as("x"));
    check_step(step);
    CHECK_INT(helper_of(engine), ==, next);
    OK(release_model, doomed);
  }

  write_file("act", "");
  write_file("operators.so", read_file(arguments[0]));
  const char *copy = "./operators.so";
  options.operator_libraries = &copy;
  const ebb_model outdated = load(generated("step"), options);
  replace_helper();
  write_file("operators.so", read_file(arguments[0]) + "upgraded");
  RUN_FAILS(EBB_IO, "changed", outdated, nullptr, Floats({3}, 1).as("x"));
}

ENGINE_CASE(every_kind_of_handle_outlives_a_helper) {
  write_file("gone.onnx", read_file(generated("heavy1")));
  const ebb_model unlinked = load("gone.onnx"), adaptable = load(generated("adaptable"));
  CHECK(unlink("gone.onnx") == 0);
  std::string bytes = read_file(generated("step"));
  ebb_model step;
  OK(load_bytes, engine, bytes.data(), bytes.size(), nullptr, &step);
  std::fill(bytes.begin(), bytes.end(), 0);
  ebb_adapter adapter;
  OK(load_adapter_file, engine, generated("adapter1", ".onnx_adapter").c_str(), &adapter);
  const ebb_value two = value_of(run(step, Floats({3}, 1).as("x")), "y");
  Floats x({3}, 5), y({3}, 0);
  const ebb_binding binding = Bind{{x.as("x")}, {y.into("y")}, EBB_BIND_BACKGROUND}.to(step);
  auto options = sized<ebb_run_options>();
  options.token = new_token();
  options.adapters = &adapter;
  options.adapter_count = 1;

  for (int round = 0; round < 2; round++) {
    replace_helper();
    check_heavy(unlinked, 1);
    CHECK(is_filled(tensor_of(run(step, {"x", {}, two}), "y"), 3, 3));
    CHECK(is_filled(tensor_of(run(adaptable, Floats({1, 4}, 1).as("x"), &options), "y"), 4, 9));
    y.data[0] = 0;
    OK(submit, binding);
    OK(wait, binding);
    CHECK_INT(y.data[0], ==, 6);
  }
}

ENGINE_CASE(a_model_whose_file_was_rewritten_is_not_swapped_for_another) {
  write_file("model.onnx", read_file(generated("heavy1")));
  write_file("external.onnx", read_file(generated("external1/model")));
  write_file("weights.bin", read_file(generated("external1/weights", ".bin")));
  write_file("renamed.onnx", read_file(generated("heavy1")));
  const ebb_model model = load("model.onnx"), external = load("external.onnx"), kept = load("renamed.onnx");
  write_file("model.onnx", "no model");
  write_file("weights.bin", read_file(generated("external2/weights", ".bin")));
  write_file("new.onnx", read_file(generated("heavy2")));
  CHECK(rename("new.onnx", "renamed.onnx") == 0);
  replace_helper();
  for (const ebb_model changed : {model, external})
    RUN_FAILS(EBB_IO, "changed", changed, nullptr, Floats({1, 1024}, 1).as("x"));
  check_heavy(kept, 1);
}

ENGINE_CASE(state_that_was_fed_back_is_not_silently_reset) {
  const Floats zero({MIB}, 0);
  const ebb_input start = zero.as("x");
  const ebb_binding binding = Bind{{start}, {}, 0, {{"y", "x"}}}.to(load(generated("step")));
  OK(run_bound, binding);
  OK(run_bound, binding);
  const ebb_result saved = result_of(binding);
  replace_helper();
  FAILS(EBB_CRASHED, "rebind", run_bound, binding);
  const ebb_input resumed{"x", {}, value_of(saved, "y")};
  OK(rebind, binding, &resumed, 1, nullptr, 0);
  OK(run_bound, binding);
  CHECK(is_filled(tensor_of(result_of(binding), "y"), MIB, 3));
}

ENGINE_CASE(users_of_a_shared_engine_have_one_helper) {
  restart(sharing("all"));
  const ebb_engine other = start(sharing("all"));
  const ebb_model iris = load_model(other, iris_path());
  CHECK_INT(helper_of(other), ==, helper_of(engine));
  replace_helper();
  check_iris(iris);
  OK(shutdown, other);
}

CASE(a_helper_killed_at_random_gives_eight_callers_right_answers_or_a_crash) {
  static host_thread threads[8];
  static std::atomic<long> right, crashed;
  static std::atomic<bool> is_done;
  static ebb_model step, iris;
  touch_pool();
  for (host_thread &thread : threads) thread = thread_with_stack(512 * KIB);
  const auto call = [](void *number) -> void * {
    Random random{reinterpret_cast<uintptr_t>(number)};
    const auto counts = [](ebb_status status, const ebb_error &error) {
      if (status != EBB_OK && status != EBB_CRASHED) FAIL("status %d: %s", status, error.message);
      (status == EBB_OK ? right : crashed)++;
      return status == EBB_OK;
    };
    for (ebb_error error; !is_done;) {
      const int64_t count = 1 + random.below(random.below(4) ? 10 : 500'000);
      const float fill = random.below(1000);
      Floats x({count}, fill), y({count}, 0);
      const ebb_input input = x.as("x"), flowers = iris_input();
      Bind into{{input}, {y.into("y")}};
      ebb_result result;
      ebb_binding binding;
      ebb_model model;
      switch (random.below(4)) {
        case 0:
          if (!counts(ebb->run(step, &input, 1, nullptr, &result, &error), error)) break;
          CHECK(is_filled(tensor_of(result, "y"), count, fill + 1));
          OK(release_result, result);
          break;
        case 1:
          if (!counts(ebb->run(iris, &flowers, 1, nullptr, &result, &error), error)) break;
          check_iris_result(result);
          read_all(iris, result);
          break;
        case 2:
          if (!counts(ebb->bind(step, &input, 1, into.options(), &binding, &error), error)) break;
          if (counts(ebb->run_bound(binding, &error), error)) CHECK(is_filled(y.view(), count, fill + 1));
          OK(release_binding, binding);
          break;
        default:
          if (counts(ebb->load_file(engine, iris_path(), nullptr, &model, &error), error))
            OK(release_model, model);
      }
    }
    return nullptr;
  };
  take_baseline();
  begin_cycle();
  step = load(generated("step"));
  iris = load(iris_path());
  for (host_thread &thread : threads) spawn(&thread, call, reinterpret_cast<void *>(&thread - threads));
  Random random{16};
  const int rounds = exhaustive() ? 3000 : 100;
  for (int kills = 0; kills < rounds;) {
    usleep(random.below(120'000));
    if (const pid_t helper = find_helper()) kills += kill(helper, SIGKILL) == 0;
  }
  is_done = true;
  for (host_thread &thread : threads) join(&thread);
  printf("%ld right, %ld crashed\n", right.load(), crashed.load());
  CHECK(right > rounds && crashed >= rounds / 2);
  end_cycle();
}
