// What scripts/test-aarch64 runs under user-mode emulation.

#include "guest.h"

static void end(void *plugin, ebb_engine engine) {
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK(is_as_it_was());
}

static ebb_model load_with(ebb_engine engine, const char *name, uint32_t weights) {
  ebb_model_options options = {.struct_size = sizeof options, .weights = weights};
  ebb_model model;
  ebb_memory memory = {.struct_size = sizeof memory};
  OK(load_file, engine, model_path(name), &options, &model);
  OK(model_memory, model, &memory);
  CHECK_INT(memory.threads, ==, 1);
  CHECK((memory.mapped_bytes > 8 * MIB) == (weights == EBB_WEIGHTS_MAP));
  return model;
}

// An exception comes back, and the answer has the control's checksum.
static void check_quantized(ebb_model model, const char *expected) {
  check_minilm_throws(model);
  ebb_result result = run_minilm(model);
  ebb_tensor output;
  OK(result_tensor, result, "last_hidden_state", &output);
  CHECK(checksum(output.dtype, output.data, output.size_bytes) == strtod(expected, NULL));
}

// Copied and mapped, with two threads. Argument: the control's checksum.
SCENARIO(quantized) {
  take_guest_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  for (uint32_t weights = EBB_WEIGHTS_COPY; weights <= EBB_WEIGHTS_MAP; weights++) {
    check_quantized(load_with(engine, "minilm_q", weights), arguments[0]);
  }
  end(plugin, engine);
}

// Most of this file's float tensors lie at offsets that are not multiples of four.
SCENARIO(unaligned_mapped_weights) {
  take_guest_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  check_minilm(load_with(engine, "minilm", EBB_WEIGHTS_MAP));
  end(plugin, engine);
}

static pthread_barrier_t step;
static ebb_model shared[2];

static void *call_both(void *unused) {
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  for (int round = 0; round < 20; round++) check_iris(shared[round % 2]);
  pthread_barrier_wait(&step);
  pause();
  return unused;
}

// The callers never use malloc, so an arena would show if libc allocated any thread-local for them.
SCENARIO(two_engines_and_three_callers) {
  take_guest_baseline();
  pthread_t caller;
  pthread_barrier_init(&step, NULL, 4);
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&caller, NULL, call_both, NULL) == 0);
  pthread_barrier_wait(&step);
  start = measure();
  void *plugin = open_plugin();
  ebb_engine first = start_engine(2), second = start_engine(2);
  shared[0] = load_model(first, iris_path());
  shared[1] = load_model(second, iris_path());
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  OK(shutdown, first);
  check_iris(shared[1]);
  end(plugin, second);
}

static void print_warning(void *unused, const ebb_log_event *event) {
  (void)unused;
  if (strstr(event->message, "snapshot")) puts(event->message);
}

// Starts quantized MiniLM from a snapshot, which the first such process makes. Arguments: the cache, and the
// control's checksum.
SCENARIO(from_a_snapshot) {
  take_guest_baseline();
  void *plugin = open_plugin();
  ebb_engine_options of_engine = {.struct_size = sizeof of_engine, .threads = 2, .log = print_warning};
  ebb_model_options options = {.struct_size = sizeof options, .cache_dir = arguments[0], .snapshot = 1};
  ebb_model_info info = {.struct_size = sizeof info};
  ebb_engine engine;
  ebb_model model;
  OK(start_model, &of_engine, model_path("minilm_q"), &options, &engine, &model);
  OK(model_info, model, &info);
  CHECK(info.snapshot);
  check_quantized(model, arguments[1]);
  end(plugin, engine);
}

// Arguments: the number of cycles, and the page size that the emulator was given.
SCENARIO(cycles) {
  take_guest_baseline();
  CHECK_INT(getpagesize(), ==, atoi(arguments[1]));
  for (int cycle = atoi(arguments[0]); cycle > 0; cycle--) iris_cycle();
  CHECK(is_as_it_was());
  // With large pages the emulator leaves some ranges out of its list. It must at least show a live engine's.
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  CHECK_INT(measure().mapped_bytes - start.mapped_bytes, >, 50 * MIB);
  end(plugin, engine);
}
