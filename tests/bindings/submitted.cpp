// Runs that are submitted to the engine's threads.

#include <poll.h>
#include <sys/epoll.h>

#include "engine.hpp"

// A run of as many steps as `steps` holds.
struct Counting {
  explicit Counting(int64_t first, ebb_run_options run = sized<ebb_run_options>(), ebb_engine owner = engine)
      : steps({}, first) {
    const ebb_model model = load_model(owner, generated("counter").c_str());
    binding = Bind{{steps.as("steps")}, {count.into("count")}, EBB_BIND_BACKGROUND, {}, run}.to(model);
    OK(binding_descriptor, binding, &fd);
  }
  bool is_readable(int timeout_ms) const {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
  }
  Integers steps, count{{}, -1};
  ebb_binding binding;
  int fd;
};

constexpr int64_t ENDLESS = INT64_MAX;

ENGINE_CASE(a_run_ends_by_poll_by_wait_or_by_its_descriptor) {
  Counting counting(1000);
  OK(poll, counting.binding);
  OK(wait, counting.binding);
  CHECK(!counting.is_readable(0));
  CHECK(fcntl(counting.fd, F_GETFD) & FD_CLOEXEC);

  OK(submit, counting.binding);
  CHECK(counting.is_readable(-1));
  OK(poll, counting.binding);
  CHECK(!counting.is_readable(0));
  CHECK_INT(counting.count.data[0], ==, 1000);

  counting.steps.data[0] = 2000;
  OK(submit, counting.binding);
  OK(wait, counting.binding);
  CHECK_INT(counting.count.data[0], ==, 2000);

  counting.steps.data[0] = 3000;
  OK(submit, counting.binding);
  while (ebb->poll(counting.binding, nullptr) == EBB_PENDING) sleep_ms(1);
  CHECK_INT(counting.count.data[0], ==, 3000);

  OK(release_binding, counting.binding);
  CHECK_INT(fcntl(counting.fd, F_GETFD), ==, -1);
  CHECK_INT(memory_of(engine).threads, ==, 1);
}

ENGINE_CASE(edge_triggered_epoll_misses_no_end_among_many_bindings) {
  constexpr int BINDINGS = 20, RUNS = 200;
  const ebb_model model = load(generated("step"));
  const long threads = take_snapshot().threads;
  const int epoll = epoll_create1(0);
  std::vector<Floats> states(BINDINGS, Floats({1}, 0));
  std::vector<ebb_binding> bindings;
  for (Floats &state : states) {
    Bind bind{{state.as("x")}, {state.into("y")}, EBB_BIND_BACKGROUND};
    bind.run.flags = EBB_RUN_IN_PLACE;
    epoll_event event{EPOLLIN | EPOLLET, {}};
    event.data.u32 = bindings.size();
    bindings.push_back(bind.to(model));
    int fd;
    OK(binding_descriptor, bindings.back(), &fd);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
    OK(submit, bindings.back());
  }
  CHECK_INT(take_snapshot().threads, ==, threads + 2);
  for (int unfinished = BINDINGS; unfinished;) {
    epoll_event event;
    CHECK_INT(epoll_wait(epoll, &event, 1, 60'000), ==, 1);
    const ebb_binding binding = bindings[event.data.u32];
    const ebb_status status = ebb->poll(binding, nullptr);
    if (status == EBB_PENDING) continue;
    CHECK_INT(status, ==, EBB_OK);
    if (states[event.data.u32].data[0] < RUNS) {
      OK(submit, binding);
    } else {
      OK(release_binding, binding);
      unfinished--;
    }
  }
  for (const Floats &state : states) CHECK_INT(state.data[0], ==, RUNS);
  close(epoll);
}

ENGINE_CASE(a_binding_is_busy_until_its_run_ends) {
  auto options = sized<ebb_run_options>();
  options.token = new_token();
  const Counting counting(ENDLESS, options);
  OK(submit, counting.binding);
  ebb_result result;
  FAILS(EBB_PENDING, "not ended", poll, counting.binding);
  FAILS(EBB_BUSY, "not ended", submit, counting.binding);
  FAILS(EBB_BUSY, "not ended", run_bound, counting.binding);
  FAILS(EBB_BUSY, "not ended", rebind, counting.binding, nullptr, 0, nullptr, 0);
  FAILS(EBB_BUSY, "not ended", binding_result, counting.binding, &result);
  CHECK(!counting.is_readable(20));
  OK(cancel, options.token);
  FAILS(EBB_CANCELLED, "cancelled", wait, counting.binding);
  FAILS(EBB_CANCELLED, "cancelled", poll, counting.binding);
}

ENGINE_CASE(a_failure_lasts_until_the_next_run) {
  auto options = sized<ebb_run_options>();
  options.timeout_ms = 500;
  Counting counting(ENDLESS, options);
  OK(submit, counting.binding);
  FAILS(EBB_TIMED_OUT, "", wait, counting.binding);
  counting.steps.data[0] = 1;
  OK(submit, counting.binding);
  OK(wait, counting.binding);

  const Integers outside({1}, 7);
  const ebb_binding gather = Bind{{outside.as("i")}, {}, EBB_BIND_BACKGROUND}.to(load(generated("gather")));
  OK(submit, gather);
  FAILS(EBB_RUN_FAILED, "out of data bounds", wait, gather);
  FAILS(EBB_RUN_FAILED, "out of data bounds", poll, gather);
  CHECK(has(logged, "out of data bounds"));
}

ENGINE_CASE(release_and_shutdown_stop_runs_that_are_under_way_or_queued) {
  // The engine has two threads for them, so the third waits.
  const Counting first(ENDLESS), second(ENDLESS), third(ENDLESS), fourth(ENDLESS);
  for (const Counting *each : {&first, &second, &third, &fourth}) OK(submit, each->binding);
  helpers[0].start([&] {
    const ebb_status status = ebb->wait(fourth.binding, nullptr);
    CHECK(status == EBB_CANCELLED || status == EBB_INVALID_HANDLE);
  });
  sleep_ms(50);
  OK(release_binding, third.binding);
  OK(release_binding, first.binding);
  FAILS(EBB_INVALID_HANDLE, "", poll, first.binding);
  OK(shutdown, engine);
  helpers[0].finish();
  FAILS(EBB_INVALID_HANDLE, "", submit, second.binding);
  engine = start(engine_options());
}

ENGINE_CASE(a_user_leaves_a_shared_engine_whose_threads_others_keep_busy) {
  restart(sharing("all"));
  const ebb_engine leaver = start(sharing("all"));
  const Counting first(ENDLESS), second(ENDLESS), theirs(1, sized<ebb_run_options>(), leaver);
  for (const Counting *each : {&first, &second, &theirs}) OK(submit, each->binding);
  OK(shutdown, leaver);
  FAILS(EBB_PENDING, "", poll, first.binding);
  OK(release_binding, first.binding);
  OK(release_binding, second.binding);
}

ENGINE_CASE(a_callback_may_submit_and_poll) {
  Counting counting(5);
  auto options = sized<ebb_model_options>();
  options.progress_user = &counting;
  options.progress = [](void *user, const ebb_progress *event) {
    const ebb_binding binding = static_cast<Counting *>(user)->binding;
    if (event->stage != EBB_STAGE_READY) return;
    OK(poll, binding);
    OK(submit, binding);
    FAILS(EBB_BUSY, "callback", wait, binding);
  };
  load(iris_path(), options);
  OK(wait, counting.binding);
  CHECK_INT(counting.count.data[0], ==, 5);
}

ENGINE_CASE(submit_races_with_release) {
  Floats x({1}, 0);
  const ebb_model model = load(generated("step"));
  for (int round = 0; round < 200; round++) {
    const ebb_binding binding = Bind{{x.as("x")}, {}, EBB_BIND_BACKGROUND}.to(model);
    helpers[0].start([&] {
      while (ebb->submit(binding, nullptr) != EBB_INVALID_HANDLE) ebb->poll(binding, nullptr);
    });
    usleep(round * 5);
    OK(release_binding, binding);
    helpers[0].finish();
  }
  CHECK_INT(memory_of(engine).threads, ==, 1);
}
