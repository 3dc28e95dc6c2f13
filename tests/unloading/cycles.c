// The main promise: load, run, unload, and the process is as it was.

#include <sys/resource.h>

#include "harness.h"

static void cycle_iris(int cycles) {
  take_baseline();
  for (int left = cycles; left > 0; left--) iris_cycle();
  CHECK_BASELINE();
}

CASE(iris_leaves_nothing) { cycle_iris(1); }

// More cycles than a process has pthread keys. With isolated engines the sample is a tenth of them.
CASE(eleven_hundred_cycles_leave_nothing) { cycle_iris(isolated() && !exhaustive() ? 110 : 1100); }

SCENARIO(three_cycles) { cycle_iris(3); }

CASE(minilm_with_two_threads_and_an_exception_leaves_nothing) {
  take_baseline();
  snapshot before = take_snapshot();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, model_path("minilm"));
  check_minilm_throws(model);
  check_minilm(model);
  snapshot loaded = take_snapshot();
  CHECK_INT(loaded.threads, >, before.threads);
  CHECK_INT(loaded.anonymous_bytes - before.anonymous_bytes, >, 80 * MIB);
  OK(release_model, model);
  finish(plugin, engine);
}

static void check_stale(ebb_engine engine, ebb_model model, ebb_result result) {
  ebb_input input = iris_input();
  ebb_tensor tensor;
  ebb_model new_model;
  ebb_result new_result;
  FAILS(EBB_INVALID_HANDLE, "", result_tensor, result, "output_label", &tensor);
  FAILS(EBB_INVALID_HANDLE, "", release_result, result);
  FAILS(EBB_INVALID_HANDLE, "", run, model, &input, 1, NULL, &new_result);
  FAILS(EBB_INVALID_HANDLE, "", release_model, model);
  FAILS(EBB_INVALID_HANDLE, "", load_file, engine, iris_path(), NULL, &new_model);
  FAILS(EBB_INVALID_HANDLE, "", shutdown, engine);
}

// Starts an engine and releases nothing. Every call of this makes the same handles in the same order.
static ebb_engine start_and_forget(ebb_model *model, ebb_result *result) {
  ebb_engine engine = start_engine(2);
  ebb_input input = iris_input();
  *model = load_model(engine, iris_path());
  for (int i = 0; i < 100; i++) OK(run, *model, &input, 1, NULL, result);
  check_iris_result(*result);
  return engine;
}

CASE(forgotten_handles_are_released_and_stale) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_model model, next_model;
  ebb_result result, next_result;
  ebb_engine engine = start_and_forget(&model, &result);
  ebb_input sentence[MINILM_INPUTS];
  minilm_inputs(sentence, 64);
  OK(run, load_model(engine, model_path("minilm")), sentence, MINILM_INPUTS, NULL, &next_result);
  OK(shutdown, engine);
  check_stale(engine, model, result);

  // The handles stay stale when their slots are used again, and when the plugin is loaded again.
  for (int load = 0; load < 2; load++) {
    if (load > 0) plugin = open_plugin();
    ebb_engine next = start_and_forget(&next_model, &next_result);
    check_stale(engine, model, result);
    check_iris(next_model);
    finish(plugin, next);
  }
}

// Shutdown needs no memory of its own for each handle.
CASE(shutdown_works_when_forgotten_handles_have_used_up_memory) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_model model;
  ebb_result result;
  ebb_engine engine = start_and_forget(&model, &result);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  limit.rlim_cur = take_snapshot().virtual_bytes + 2 * MIB;
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  ebb_value value;
  ebb_error error;
  long count = 0;
  while (ebb->result_value(result, "output_label", &value, &error) == EBB_OK) count++;
  CHECK_INT(error.status, ==, EBB_OUT_OF_MEMORY);
  CHECK_INT(count, >, 50000);
  finish(plugin, engine);
}

// With slots to spare, only the objects themselves can run out. Refusals cost nothing that lasts.
CASE(handles_are_refused_while_the_system_has_no_memory) {
  enum { SPARE = 200000 };
  static ebb_token tokens[SPARE];
  memset(tokens, 1, sizeof tokens);
  take_baseline();
  void *plugin = open_plugin();
  ebb_model model;
  ebb_result result;
  ebb_engine engine = start_and_forget(&model, &result);
  for (int i = 0; i < SPARE; i++) OK(create_token, engine, &tokens[i]);
  for (int i = 0; i < SPARE; i++) OK(release_token, tokens[i]);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  const struct rlimit tight = {own_virtual_bytes(), limit.rlim_max};
  CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
  static const int64_t shape[] = {1000};
  static const float zeros[1000];
  const ebb_tensor filler = {
      .dtype = EBB_FLOAT32, .rank = 1, .shape = shape, .data = zeros, .size_bytes = sizeof zeros};
  ebb_value value;
  ebb_error error;
  while (ebb->create_tensor(engine, &filler, &value, &error) == EBB_OK) continue;
  CHECK_INT(error.status, ==, EBB_OUT_OF_MEMORY);
  while (ebb->create_token(engine, tokens, &error) == EBB_OK) continue;
  CHECK(strstr(error.message, "the system refused") != NULL);
  int refusals = 0;
  for (int i = 0; i < 50000; i++) refusals += ebb->create_token(engine, tokens, &error) == EBB_OUT_OF_MEMORY;
  // The host of a helper may find room for some more, in what its last request has freed.
  printf("%d refusals\n", refusals);
  CHECK_INT(refusals, >=, isolated() ? 25000 : 50000);
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  check_iris(model);
  finish(plugin, engine);
}

// From key 32 on, libc allocates when a thread sets a key.
CASE(host_holds_forty_keys) {
  pthread_key_t keys[40];
  for (size_t i = 0; i < COUNT(keys); i++) {
    CHECK(pthread_key_create(&keys[i], NULL) == 0 && pthread_setspecific(keys[i], &keys[i]) == 0);
  }
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(4);
  check_both_models(engine);
  finish(plugin, engine);
  for (size_t i = 0; i < COUNT(keys); i++) CHECK(pthread_getspecific(keys[i]) == &keys[i]);
}
