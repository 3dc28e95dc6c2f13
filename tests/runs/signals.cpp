// `cancel`, `submit` and `poll` in a signal handler, on a thread that is inside Ebb.

#include <signal.h>

#include "engine.hpp"

static std::atomic<uint64_t> token_to_cancel;
static std::atomic<long> cancels;

static void cancel_on_signal(int) {
  const ebb_status status = ebb->cancel({token_to_cancel}, nullptr);
  if (status == EBB_OK) cancels++;
  // The token may have been released a moment ago.
  if (status != EBB_OK && status != EBB_INVALID_HANDLE) _exit(3);
}

// Signals this thread without pause for as long as `work` takes.
static void under_fire(void (*handler)(int), const std::function<void()> &work) {
  signal(SIGUSR1, handler);
  const pthread_t target = pthread_self();
  std::atomic<bool> is_done{false};
  helpers[0].start([&] {
    while (!is_done) {
      pthread_kill(target, SIGUSR1);
      usleep(20);
    }
  });
  work();
  is_done = true;
  helpers[0].finish();
  signal(SIGUSR1, SIG_IGN);
}

ENGINE_CASE(a_signal_handler_cancels_the_run_that_it_interrupts) {
  const ebb_model model = load(generated("counter"));
  const Integers endless({}, INT64_MAX);
  const ebb_input input = endless.as("steps");
  under_fire(cancel_on_signal, [&] {
    for (int i = 0; i < 500; i++) {
      auto options = sized<ebb_run_options>();
      options.token = new_token();
      token_to_cancel = options.token.id;
      ebb_result result;
      FAILS(EBB_CANCELLED, "cancelled", run, model, &input, 1, &options, &result);
      OK(release_token, options.token);
    }
  });
}

ENGINE_CASE(a_signal_handler_may_cancel_wherever_its_thread_is) {
  const ebb_model model = load(iris_path());
  const ebb_input input = iris_input();
  under_fire(cancel_on_signal, [&] {
    while (cancels < 10'000) {
      auto options = sized<ebb_run_options>();
      options.token = new_token();
      options.timeout_ms = 60'000;
      token_to_cancel = options.token.id;
      ebb_result result;
      const ebb_status status = ebb->run(model, &input, 1, &options, &result, nullptr);
      if (status == EBB_OK) OK(release_result, result);
      CHECK(status == EBB_OK || status == EBB_CANCELLED);
      // No cancel reaches a run that has no token.
      check_iris(model);
      OK(release_token, options.token);
    }
    token_to_cancel = new_token().id;
    OK(release_model, load(iris_path()));
    OK(shutdown, engine);
    const auto options = engine_options();
    OK(start, &options, &engine);
  });
}

static std::atomic<uint64_t> binding_to_submit;
static std::atomic<long> submits;

static void submit_on_signal(int) {
  if (ebb->poll({binding_to_submit}, nullptr) == EBB_INTERNAL) _exit(3);
  submits += ebb->submit({binding_to_submit}, nullptr) == EBB_OK;
}

// If either waited for a lock, it would sooner or later wait for one that its own thread holds.
ENGINE_CASE(a_signal_handler_may_submit_and_poll_wherever_its_thread_is) {
  const ebb_model model = load(generated("step"));
  const Floats x({1}, 1);
  const ebb_input input = x.as("x");
  under_fire(submit_on_signal, [&] {
    while (submits < 5'000) {
      const ebb_binding binding = Bind{{input}, {}, EBB_BIND_BACKGROUND}.to(model);
      binding_to_submit = binding.id;
      for (int i = 0; i < 20; i++) {
        ebb_result result;
        OK(wait, binding);
        for (const ebb_status status :
             {ebb->rebind(binding, &input, 1, nullptr, 0, nullptr), ebb->run_bound(binding, nullptr)}) {
          CHECK(status == EBB_OK || status == EBB_BUSY);
        }
        if (ebb->binding_result(binding, &result, nullptr) != EBB_OK) continue;
        CHECK(is_filled(tensor_of(result, "y"), 1, 2));
        OK(release_result, result);
      }
      OK(release_binding, binding);
    }
  });
}
