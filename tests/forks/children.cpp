// What the child of a fork can do with the engines that it inherits, and with its own.

#include <link.h>

#include "engine.hpp"

static void in_child(const std::function<void()> &body) {
  pid_t child;
  if (forked(&child)) {
    body();
    exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
}

static ebb_engine_options threadless(const char *share = nullptr) {
  auto options = sharing(share);
  options.threads = 1;
  return options;
}

ENGINE_CASE(an_engine_with_no_threads_goes_on_in_children_and_grandchildren) {
  restart(threadless());
  const ebb_model model = load(model_path("minilm"));
  // A thread that has used the engine, and that the child lacks.
  helpers[0].start([&] { check_minilm(model); });
  helpers[0].finish();
  Floats x({1}, 1), y({1}, 0);
  const ebb_binding binding = Bind{{x.as("x")}, {y.into("y")}}.to(load(generated("step")));
  in_child([&] {
    check_minilm(model);
    in_child([&] { check_minilm(model); });
    OK(run_bound, binding);
    CHECK_INT(y.data[0], ==, 2);

    auto options = sized<ebb_model_options>();
    options.threads = 2;
    check_heavy(load(generated("heavy1"), options), 1);
    in_child([&] { FAILS(EBB_FORKED, "had threads", run_bound, binding); });
    OK(shutdown, engine);
    close_plugin(plugin);
    CHECK_INT(count_mappings("libonnxruntime") + count_mappings("libebb"), ==, 0);
  });
  check_minilm(model);
}

ENGINE_CASE(any_thread_of_an_engine_keeps_it_from_children_until_it_ends) {
  restart(threadless());
  const ebb_model model = load(iris_path());
  const ebb_engine threaded = start(engine_options());
  const ebb_model with_worker = load_model(threaded, iris_path());
  const ebb_binding binding = Bind{{iris_input()}, {}, EBB_BIND_BACKGROUND}.to(model);
  in_child([&] {
    FAILS(EBB_FORKED, "fork", submit, binding);
    FAILS(EBB_FORKED, "fork", trim, engine);
  });
  OK(release_binding, binding);
  in_child([&] {
    check_iris(model);
    FAILS(EBB_FORKED, "fork", release_model, with_worker);
  });
  OK(shutdown, threaded);
}

ENGINE_CASE(a_child_joins_a_shared_engine_only_if_it_can_use_it) {
  restart(threadless("without"));
  load(generated("heavy1"));
  const ebb_engine threaded = start(sharing("with"));
  load_model(threaded, generated("heavy1").c_str());
  in_child([&] {
    CHECK_INT(memory_of(start(threadless("without"))).live_bytes, >, 16 * MIB);
    engine = start(sharing("with"));
    CHECK_INT(memory_of(engine).live_bytes, <, 16 * MIB);
    check_heavy(load(generated("heavy1")), 1);
  });
  OK(shutdown, threaded);
}

// glibc leaves the lock of dl_iterate_phdr held in the child.
ENGINE_CASE(a_child_starts_an_engine_though_another_thread_was_listing_libraries) {
  static std::atomic<bool> is_listing{false};
  helpers[0].start([] {
    const auto linger = [](dl_phdr_info *, size_t, void *) {
      for (is_listing = true; is_listing;) sleep_ms(1);
      return 1;
    };
    dl_iterate_phdr(linger, nullptr);
  });
  while (!is_listing) sleep_ms(1);
  in_child([] {
    alarm(30);
    check_both_models(start(engine_options()));
    _exit(0);
  });
  is_listing = false;
  helpers[0].finish();
}

ENGINE_CASE(a_child_starts_an_engine_whatever_other_threads_were_doing) {
  std::atomic<bool> is_done{false};
  helpers[0].start([&] {
    while (!is_done) {
      const ebb_engine user = start(sharing("all"));
      check_iris(load_model(user, iris_path()));
      OK(shutdown, user);
    }
  });
  helpers[1].start([&] {
    const ebb_input input = iris_input();
    while (!is_done) {
      const ebb_model model = load_model(engine, iris_path());
      ebb_binding binding;
      const ebb_bind_options options{sizeof options, EBB_BIND_BACKGROUND, nullptr, nullptr, 0};
      OK(bind, model, &input, 1, &options, &binding);
      OK(submit, binding);
      OK(wait, binding);
      OK(release_binding, binding);
      OK(release_model, model);
    }
  });
  Random random{3};
  for (int round = 0; round < (exhaustive() ? 2000 : 60); round++) {
    usleep(random.below(20'000));
    in_child([&] {
      auto options = sharing("all");
      options.log = nullptr;
      const ebb_engine own = start(options);
      check_iris(load_model(own, iris_path()));
      OK(shutdown, own);
    });
  }
  is_done = true;
  helpers[0].finish();
  helpers[1].finish();
}
