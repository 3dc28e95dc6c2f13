// Host threads that come and go as they please.

#include "harness.h"

#define CALLERS 3

static host_thread callers[CALLERS];
static pthread_barrier_t step;
static void *plugin;
static ebb_engine engine;
static ebb_model model;

static void *open_and_start(void *unused) {
  plugin = open_plugin();
  engine = start_engine(2);
  return unused;
}

static void *load(void *unused) {
  model = load_model(engine, iris_path());
  return unused;
}

static void *run(void *unused) {
  check_iris(model);
  return unused;
}

static void *shut_down(void *unused) {
  OK(shutdown, engine);
  return unused;
}

static void *unload(void *unused) {
  close_plugin(plugin);
  return unused;
}

#define LOADS 3

static void *call_each_load(void *unused) {
  for (int i = 0; i < LOADS; i++) {
    pthread_barrier_wait(&step);
    check_iris(model);
    pthread_barrier_wait(&step);
  }
  pthread_barrier_wait(&step);
  return unused;
}

// These threads never call malloc, so an arena or a thread-local block that a run made would show.
CASE(callers_outlive_the_plugin) {
  pthread_barrier_init(&step, NULL, CALLERS + 1);
  for (int i = 0; i < CALLERS; i++) {
    callers[i] = thread_with_stack(512 * KIB);
    spawn(&callers[i], call_each_load, NULL);
  }
  take_baseline();
  for (int i = 0; i < LOADS; i++) {
    load(open_and_start(NULL));
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    finish(plugin, engine);
  }
  pthread_barrier_wait(&step);
  for (int i = 0; i < CALLERS; i++) join(&callers[i]);
}

static void *call_then_exit(void *delay) {
  check_iris(model);
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  for (volatile long spin = (long)delay; spin > 0; spin--) continue;
  return NULL;
}

// The delay sweeps the threads' exits across the time that dlclose takes, once in 200 rounds.
CASE(callers_exit_during_dlclose) {
  pthread_barrier_init(&step, NULL, CALLERS + 1);
  prepare_threads(callers, CALLERS);
  take_baseline();
  const long sweeps = exhaustive() ? 10 : 1;
  for (long round = 0; round < 200 * sweeps; round++) {
    load(open_and_start(NULL));
    for (int i = 0; i < CALLERS; i++) spawn(&callers[i], call_then_exit, (void *)(round % 200 * 500 * i));
    pthread_barrier_wait(&step);
    OK(shutdown, engine);
    pthread_barrier_wait(&step);
    close_plugin(plugin);
    for (int i = 0; i < CALLERS; i++) join(&callers[i]);
  }
  CHECK_BASELINE();
}

// Each thread has a stack, and so an identity, of its own, and has exited before the next begins.
CASE(each_call_comes_from_another_thread) {
  void *(*const calls[])(void *) = {open_and_start, load, run, shut_down, unload};
  host_thread threads[COUNT(calls)];
  prepare_threads(threads, COUNT(calls));
  take_baseline();
  for (size_t i = 0; i < COUNT(calls); i++) {
    spawn(&threads[i], calls[i], NULL);
    join(&threads[i]);
  }
  CHECK_BASELINE();
}

// Every caller's stack ends at another address, so state kept by thread identity would pile up.
static void run_short_lived(int first, int count) {
  for (int n = first; n < first + count; n += 2) {
    host_thread pair[2] = {callers[0], callers[1]};
    for (int i = 0; i < 2; i++) {
      pair[i].stack_size -= n * 64;
      spawn(&pair[i], run, NULL);
    }
    for (int i = 0; i < 2; i++) join(&pair[i]);
  }
}

static void *run_often(void *unused) {
  for (int i = 0; i < 20000; i++) run(unused);
  return NULL;
}

CASE(five_thousand_short_lived_callers_keep_memory_flat) {
  for (int i = 0; i < 2; i++) callers[i] = thread_with_stack(MIB);
  take_baseline();
  load(open_and_start(NULL));
  // Ebb keeps state for as many callers as have been inside at once. Short ones may not overlap until late.
  for (int i = 0; i < 2; i++) spawn(&callers[i], run_often, NULL);
  for (int i = 0; i < 2; i++) join(&callers[i]);
  run_short_lived(0, 500);
  snapshot early = take_snapshot();
  run_short_lived(500, 4500);
  snapshot late = take_snapshot();
  printf("anonymous %+ld KiB\n", (late.anonymous_bytes - early.anonymous_bytes) / KIB);
  CHECK_INT(late.anonymous_bytes - early.anonymous_bytes, <=, 256 * KIB);
  CHECK_INT(late.heap_bytes - early.heap_bytes, <=, 32 * KIB);
  CHECK_INT(late.virtual_bytes, <=, early.virtual_bytes);
  finish(plugin, engine);
}

static void *cancel_self(void *unused) {
  pthread_cancel(pthread_self());
  pthread_testcancel();
  return unused;
}

// The request is pending at every cancellation point inside the plugin: each open, read, wait and join.
static void *cycle_while_cancelled(void *finished) {
  pthread_cancel(pthread_self());
  shut_down(run(load(NULL)));
  engine = start_engine(2);
  *(bool *)finished = true;
  pthread_testcancel();
  return NULL;
}

static void *long_run(void *finished) {
  ebb_input inputs[MINILM_INPUTS];
  minilm_inputs(inputs, MINILM_MAX_TOKENS);
  ebb_result result;
  pthread_barrier_wait(&step);
  OK(run, model, inputs, MINILM_INPUTS, NULL, &result);
  check_minilm_result(result);
  *(bool *)finished = true;
  pause();
  return NULL;
}

CASE(pthread_cancel_waits_for_the_call_to_end) {
  host_thread *caller = callers;
  prepare_threads(caller, 1);
  // libc loads its unwinder for good at the host's first cancellation.
  spawn(caller, cancel_self, NULL);
  CHECK(join(caller) == PTHREAD_CANCELED);
  pthread_barrier_init(&step, NULL, 2);
  take_baseline();
  open_and_start(NULL);

  bool finished = false;
  spawn(caller, cycle_while_cancelled, &finished);
  CHECK(join(caller) == PTHREAD_CANCELED && finished);

  finished = false;
  model = load_model(engine, model_path("minilm"));
  spawn(caller, long_run, &finished);
  pthread_barrier_wait(&step);
  sleep_ms(10);
  pthread_cancel(caller->id);
  CHECK(join(caller) == PTHREAD_CANCELED && finished);
  check_minilm(model);
  finish(plugin, engine);
}

static void *whole_cycle(void *unused) {
  open_and_start(NULL);
  check_both_models(engine);
  load_model(engine, model_path("piper"));
  load_model(engine, model_path("kokoro"));
  shut_down(NULL);
  unload(NULL);
  return unused;
}

// docs/guarantees.md states this size. Prints how much of the stack was used.
CASE(caller_has_the_minimum_stack) {
  const char paint = 0x5a;
  host_thread thread = thread_with_stack(128 * KIB);
  make_arenas(&thread, 1);
  memset(thread.stack, paint, thread.stack_size);
  take_baseline();
  spawn(&thread, whole_cycle, NULL);
  join(&thread);
  CHECK_BASELINE();
  size_t unused = 0;
  while (thread.stack[unused] == paint) unused++;
  printf("used %zu KiB of stack\n", (thread.stack_size - unused + KIB - 1) / KIB);
}
