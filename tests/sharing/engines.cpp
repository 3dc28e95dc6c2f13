// Engines that users join by name.

#include <dlfcn.h>

#include "engine.hpp"

static int runtimes() { return count_mappings("libonnxruntime"); }

static ebb_model load_in(ebb_engine user, const std::string &path) { return load_model(user, path.c_str()); }

ENGINE_CASE(users_of_one_name_have_one_runtime_and_others_their_own) {
  const int each = runtimes();
  const ebb_engine first = start(sharing("a")), second = start(sharing("a"));
  CHECK(first.id != second.id);
  CHECK_INT(runtimes(), ==, 2 * each);
  const ebb_engine stranger = start(sharing("b"));
  CHECK_INT(runtimes(), ==, 3 * each);
  OK(shutdown, stranger);
  OK(shutdown, first);
  CHECK_INT(runtimes(), ==, 2 * each);
  OK(shutdown, second);
  CHECK_INT(runtimes(), ==, each);
}

ENGINE_CASE(users_leave_in_any_order_and_each_takes_only_its_own) {
  int order[] = {0, 1, 2};
  do {
    restart(sharing("all"));
    const ebb_engine users[] = {engine, start(sharing("all")), start(sharing("all"))};
    const ebb_model models[] = {load_in(users[0], generated("heavy1")),
                                load_in(users[1], generated("heavy1")),
                                load_in(users[2], generated("heavy2"))};
    for (int gone = 0; gone < 2; gone++) {
      OK(shutdown, users[order[gone]]);
      FAILS(EBB_INVALID_HANDLE, "", release_model, models[order[gone]]);
      FAILS(EBB_INVALID_HANDLE, "", shutdown, users[order[gone]]);
      for (int i = gone + 1; i < 3; i++) check_heavy(models[order[i]], order[i] == 2 ? 2 : 1);
    }
    engine = users[order[2]];
    // One model of 16 MiB is left.
    CHECK_INT(memory_of(engine).live_bytes, <, 24 * MIB);
  } while (std::next_permutation(order, order + 3));
}

ENGINE_CASE(a_users_handles_are_its_own) {
  restart(sharing("all"));
  const ebb_engine other = start(sharing("all"));
  const ebb_model model = load_in(other, generated("step"));
  const Floats x({1}, 1);
  const ebb_input by_value{"x", {}, value_of(run(load(generated("step")), x.as("x")), "y")},
      plain = x.as("x");
  auto options = sized<ebb_run_options>();
  options.token = new_token();
  ebb_result result;
  FAILS(EBB_INVALID_HANDLE, "engine", run, model, &by_value, 1, nullptr, &result);
  FAILS(EBB_INVALID_HANDLE, "engine", run, model, &plain, 1, &options, &result);
  OK(shutdown, other);
}

ENGINE_CASE(shutdown_cancels_only_the_users_own_runs) {
  restart(sharing("all"));
  const ebb_engine leaver = start(sharing("all"));
  const ebb_model ours = load(generated("counter")), theirs = load_in(leaver, generated("counter"));
  const Integers endless({}, INT64_MAX);
  const ebb_input input = endless.as("steps");
  auto options = sized<ebb_run_options>();
  options.token = new_token();
  std::atomic<bool> is_running{true};
  helpers[0].start([&] {
    ebb_result result;
    FAILS(EBB_CANCELLED, "", run, ours, &input, 1, &options, &result);
    is_running = false;
  });
  helpers[1].start([&] {
    ebb_result result;
    const ebb_status status = ebb->run(theirs, &input, 1, nullptr, &result, nullptr);
    CHECK(status == EBB_CANCELLED || status == EBB_INVALID_HANDLE);
  });
  sleep_ms(100);
  OK(shutdown, leaver);
  helpers[1].finish();
  sleep_ms(50);
  CHECK(is_running);
  OK(cancel, options.token);
  helpers[0].finish();
}

ENGINE_CASE(each_user_has_its_own_log_and_level) {
  restart(sharing("all"));
  std::string theirs;
  auto options = sharing("all");
  options.log_level = EBB_LOG_DEBUG;
  options.log_user = &theirs;
  options.log = [](void *user, const ebb_log_event *event) {
    static_cast<std::string *>(user)->append(event->source).append("\n");
  };
  const ebb_engine other = start(options);
  theirs.clear();
  load(generated("step"));
  CHECK(logged.empty() && theirs.empty());
  load_in(other, generated("arithmetic"));
  CHECK(logged.empty() && has(theirs, "onnxruntime"));

  theirs.clear();
  const ebb_model gather = load(generated("gather"));
  const Integers outside({1}, 7);
  const ebb_input input = outside.as("i");
  ebb_result result;
  FAILS(EBB_RUN_FAILED, "out of data bounds", run, gather, &input, 1, nullptr, &result);
  OK(shutdown, other);
  CHECK(has(logged, "out of data bounds") && !has(theirs, "onnxruntime"));
}

ENGINE_CASE(an_option_that_conflicts_is_named_and_one_left_unset_is_accepted) {
  auto first = sharing("all");
  first.memory_limit = 1 << 30;
  restart(first);
  const auto refused = [](const char *text, const std::function<void(ebb_engine_options &)> &change) {
    auto options = sharing("all");
    change(options);
    ebb_engine user;
    FAILS(EBB_INVALID_ARGUMENT, text, start, &options, &user);
  };
  const uint32_t cpu = 0;
  const std::string older =
      required_env("EBB_FIXTURES") + std::string("/runtime-1.20.1/libonnxruntime.so.1.20.1");
  refused("cannot join engine \"all\": threads is 3, but the engine has 2", [](auto &o) { o.threads = 3; });
  refused("memory_limit", [](auto &o) { o.memory_limit = 1 << 29; });
  refused("thread_nice", [](auto &o) { o.thread_nice = 5; });
  refused("pool", [](auto &o) { o.pool = EBB_POOL_PER_MODEL; });
  refused("cpus", [&](auto &o) { o.cpus = &cpu, o.cpu_count = 1; });
  refused("runtime_path", [&](auto &o) { o.runtime_path = older.c_str(); });
  refused("share", [](auto &o) { o.share = ""; });

  auto unset = sized<ebb_engine_options>();
  unset.share = "all";
  unset.runtime_path = required_env("EBB_RUNTIME");
  const ebb_engine user = start(unset);
  CHECK_INT(memory_of(user).limit_bytes, ==, 1 << 30);
  OK(shutdown, user);
}

ENGINE_CASE(users_come_and_go_on_several_threads) {
  const int each = runtimes();
  for (Helper &helper : helpers) {
    helper.start([] {
      for (int i = 0; i < 15; i++) {
        const ebb_engine user = start(sharing("all"));
        check_iris(load_model(user, iris_path()));
        OK(shutdown, user);
      }
    });
  }
  for (Helper &helper : helpers) helper.finish();
  CHECK_INT(runtimes(), ==, each);
}

// Each instance of an audio plugin opens and closes the library for itself.
ENGINE_CASE(twenty_users_of_minilm_cost_one_model_and_one_pool) {
  restart(sharing("all"));
  check_minilm(load(model_path("minilm")));
  const snapshot one = take_snapshot();
  std::vector<std::pair<void *, ebb_engine>> users;
  for (int i = 1; i < 20; i++) {
    users.push_back({open_plugin(), start(sharing("all"))});
    check_minilm(load_model(users.back().second, model_path("minilm")));
  }
  CHECK_INT(take_snapshot().threads, ==, one.threads);
  CHECK_INT(anonymous() - one.anonymous_bytes, <, 19 * MIB);
  for (auto [library, user] : users) {
    OK(shutdown, user);
    dlclose(library);
  }
}
