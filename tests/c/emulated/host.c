// The cases that scripts/test-aarch64 runs under user-mode emulation. There /proc/self/status describes the
// emulator, so the process is judged by what is the guest's own: its mappings and its libc heap.

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../bench/backend.h"
#include "../hosts/common.h"

typedef struct guest {
  long mapped_bytes, mappings, heap_bytes;
} guest;

static guest start;
// Where libc's heap begins, if it has not yet.
static void *first_break;

static guest measure(void) {
  static char text[1 << 18];
  int fd = open("/proc/self/maps", O_RDONLY);
  CHECK(fd >= 0);
  size_t size = 0;
  for (ssize_t got; (got = read(fd, text + size, sizeof text - 1 - size)) > 0;) size += got;
  close(fd);
  text[size] = 0;
  struct mallinfo2 heap = mallinfo2();
  // The heap's own range is left out: it is judged by what is in use.
  guest now = {-(long)heap.arena, 0, heap.uordblks + heap.hblkhd};
  for (char *line = text; *line; line = strchr(line, '\n') + 1) {
    unsigned long low = strtoul(line, &line, 16);
    now.mapped_bytes += strtoul(line + 1, &line, 16) - low;
    now.mappings += low != (unsigned long)first_break;
  }
  return now;
}

static bool is_as_it_was(void) {
  guest now = measure();
  long bytes = now.mapped_bytes - start.mapped_bytes, mappings = now.mappings - start.mappings;
  long heap = now.heap_bytes - start.heap_bytes;
  fprintf(stderr, "mapped %+ld B, mappings %+ld, libc heap %+ld B\n", bytes, mappings, heap);
  return bytes == 0 && mappings == 0 && heap <= 32 * KIB;
}

static void end(void *plugin, ebb_engine engine) {
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK(is_as_it_was());
}

void die(const char *what, const char *why) { FAIL("%s: %s", what, why); }

double checksum(int32_t dtype, const void *data, size_t count) {
  CHECK(dtype == EBB_FLOAT32);
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += ((const float *)data)[i] * (double)(i % 61 + 1);
  return sum;
}

// The control: plain ONNX Runtime fails the same measurement. Prints quantized MiniLM's checksum, since
// integer kernels round differently on each architecture.
static void plain(char **args) {
  (void)args;
  job job = {.runtime = required_env("EBB_RUNTIME"), .model = model_path("minilm_q")};
  job.output = "last_hidden_state", job.threads = 2, job.input_count = MINILM_INPUTS;
  minilm_inputs(job.inputs, MINILM_TOKENS);
  double sum;
  backend_open(&job);
  backend_run(&job, &sum);
  backend_close();
  CHECK(!is_as_it_was());
  printf("%a\n", sum);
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

// Copied and mapped, with two threads, it gives the control's checksum; and an exception comes back.
static void quantized(char **args) {
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  for (uint32_t weights = EBB_WEIGHTS_COPY; weights <= EBB_WEIGHTS_MAP; weights++) {
    ebb_model model = load_with(engine, "minilm_q", weights);
    check_minilm_throws(model);
    ebb_input inputs[MINILM_INPUTS];
    ebb_result result;
    ebb_tensor output;
    minilm_inputs(inputs, MINILM_TOKENS);
    OK(run, model, inputs, MINILM_INPUTS, NULL, &result);
    OK(result_tensor, result, "last_hidden_state", &output);
    CHECK(checksum(output.dtype, output.data, output.size_bytes / sizeof(float)) == strtod(args[0], NULL));
  }
  end(plugin, engine);
}

// Most of this file's float tensors lie at offsets that are not multiples of four.
static void unaligned_mapped_weights(char **args) {
  (void)args;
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
static void two_engines_and_three_callers(char **args) {
  (void)args;
  pthread_t caller;
  pthread_barrier_init(&step, NULL, 4);
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&caller, NULL, call_both, NULL) == 0);
  pthread_barrier_wait(&step);
  start = measure();
  void *plugin = open_plugin();
  ebb_engine first = start_engine(2), second = start_engine(2);
  shared[0] = load_model(first, iris_path()), shared[1] = load_model(second, iris_path());
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  OK(shutdown, first);
  check_iris(shared[1]);
  end(plugin, second);
}

static void cycles(char **args) {
  CHECK_INT(getpagesize(), ==, atoi(args[1]));
  for (int cycle = atoi(args[0]); cycle > 0; cycle--) iris_cycle();
  CHECK(is_as_it_was());
  // With large pages the emulator leaves some ranges out of its list. It must at least show a live engine's.
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  CHECK_INT(measure().mapped_bytes - start.mapped_bytes, >, 50 * MIB);
  end(plugin, engine);
}

int main(int argc, char **argv) {
  static const test_case cases[] = {CASE(plain), CASE(quantized), CASE(unaligned_mapped_weights),
                                    CASE(two_engines_and_three_callers), CASE(cycles)};
  first_break = sbrk(0);
  start = measure();
  return run_case(argc, argv, cases, COUNT(cases));
}
