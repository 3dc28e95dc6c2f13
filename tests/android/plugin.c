// The plugin on Android.

#include <fcntl.h>
#include <sys/auxv.h>

#include "android.h"

// Argument: how many.
SCENARIO(cycles) { check_cycles(iris_cycle); }

SCENARIO(page_size) { printf("%lu\n", getauxval(AT_PAGESZ)); }

static char logged[256 * KIB];

static void note(void *unused, const ebb_log_event *event) {
  (void)unused;
  size_t length = strlen(logged);
  snprintf(logged + length, sizeof logged - length, "%u %s: %s\n", event->level, event->source,
           event->message);
}

static ebb_engine start_logging(uint32_t level) {
  ebb_engine_options options = {.struct_size = sizeof options, .threads = 2, .log = note, .log_level = level};
  ebb_engine engine;
  OK(start, &options, &engine);
  return engine;
}

static ebb_memory memory_of(ebb_model model) {
  ebb_memory memory = {.struct_size = sizeof memory};
  OK(model_memory, model, &memory);
  return memory;
}

// An exception comes back, and then the answer has the checksum that plain ONNX Runtime gave.
static void check_quantized(ebb_model model, const char *expected) {
  check_minilm_throws(model);
  ebb_result result = run_minilm(model);
  ebb_tensor output;
  OK(result_tensor, result, "last_hidden_state", &output);
  CHECK(checksum(output.data) == strtod(expected, NULL));
  OK(release_result, result);
}

// Argument: the checksum.
SCENARIO(quantized_with_a_worker_and_a_limit) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_logging(EBB_LOG_WARN);
  ebb_model_options options = {.struct_size = sizeof options, .memory_limit = 64 * MIB};
  ebb_model model;
  OK(load_file, engine, model_path("minilm_q"), &options, &model);
  CHECK_INT(memory_of(model).threads, ==, 1);
  CHECK_INT(growth().threads, ==, 1);
  check_quantized(model, arguments[0]);

  // Beside a worker, a block is refused only if the runtime's emulated thread-locals can be read.
  static const int64_t zeros[64][MINILM_MAX_TOKENS], shape[] = {64, MINILM_MAX_TOKENS};
  ebb_input inputs[MINILM_INPUTS];
  ebb_result result;
  minilm_inputs(inputs, MINILM_TOKENS);
  for (int i = 0; i < MINILM_INPUTS; i++)
    inputs[i].tensor = (ebb_tensor){EBB_INT64, 2, shape, zeros, sizeof zeros};
  FAILS(EBB_OUT_OF_MEMORY, "limit", run, model, inputs, MINILM_INPUTS, NULL, &result);
  CHECK_INT(memory_of(model).peak_bytes, <=, options.memory_limit + MIB);
  CHECK(!strstr(logged, "may pass its memory limit"));
  finish(plugin, engine);
}

static ebb_model of_both[2];
static _Atomic int callers_ready, callers_done;
static _Atomic bool are_loaded;

// It lives on, so that anything which libc had made for it would show.
static void *call_both(void *unused) {
  callers_ready++;
  while (!are_loaded) usleep(1000);
  for (int round = 0; round < 20; round++) check_iris(of_both[round % 2]);
  callers_done++;
  while (true) sleep(1);
  return unused;
}

SCENARIO(two_engines_and_three_callers) {
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&(pthread_t){0}, NULL, call_both, NULL) == 0);
  while (callers_ready < 3) usleep(1000);
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine first = start_engine(2), second = start_engine(2);
  of_both[0] = load_model(first, iris_path());
  of_both[1] = load_model(second, iris_path());
  are_loaded = true;
  while (callers_done < 3) usleep(1000);
  OK(shutdown, first);
  check_iris(of_both[1]);
  finish(plugin, second);
}

// The plugin, the runtime and quantized MiniLM are all in one package, and no variable names the runtime.
// Arguments: the package, the model's offset and length in it, and the checksum.
SCENARIO(from_a_package) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  CHECK(strstr(engine_info_of(engine).runtime_path, "base.apk!/lib/"));
  ebb_model_options options = {.struct_size = sizeof options, .weights = EBB_WEIGHTS_MAP};
  ebb_model model;
  int package = open(arguments[0], O_RDONLY);
  OK(load_fd, engine, package, atoi(arguments[1]), atoi(arguments[2]), &options, &model);
  close(package);
  CHECK_INT(memory_of(model).mapped_bytes, >, 8 * MIB);
  CHECK_INT(count_mappings("base.apk"), >, 6);
  CHECK_INT(count_mappings("libebb") + count_mappings("libonnxruntime") + count_mappings("memfd"), ==, 0);
  check_quantized(model, arguments[3]);
  finish(plugin, engine);
}

// Arguments: two runtimes in one package.
SCENARIO(a_shared_engine_knows_its_runtime) {
  open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options, .share = "one", .runtime_path = arguments[0]};
  ebb_engine engine;
  OK(start, &options, &engine);
  OK(start, &options, &engine);
  options.runtime_path = arguments[1];
  FAILS(EBB_INVALID_ARGUMENT, "runtime_path", start, &options, &engine);
}

// Arguments: in turn, a runtime's path and what its refusal says.
SCENARIO(refusals) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options};
  ebb_engine engine;
  for (char **pair = arguments; *pair; pair += 2) {
    options.runtime_path = pair[0];
    FAILS(EBB_RUNTIME_UNAVAILABLE, pair[1], start, &options, &engine);
  }
  options = (ebb_engine_options){.struct_size = sizeof options, .isolation = EBB_OWN_PROCESS};
  FAILS(EBB_UNSUPPORTED, "an isolated engine needs", start, &options, &engine);
  finish(plugin, start_engine(1));
}

static void print_message(void *unused, const ebb_log_event *event) {
  (void)unused;
  if (strcmp(event->source, "ebb") != 0) puts(event->message);
}

// Prints what an operator library prints. Argument: the library.
SCENARIO(output_of_a_library) {
  open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options, .threads = 1, .log = print_message};
  ebb_engine engine;
  OK(start, &options, &engine);
  load_iris_with(engine, arguments[0]);
}

// The driver sees that nothing is printed. Argument: printer.c as a library.
SCENARIO(all_output_goes_to_the_callback) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_logging(EBB_LOG_INFO);
  check_iris(load_iris_with(engine, arguments[0]));
  const char *lines[] = {"3 onnxruntime: Initializing session", "3 onnxruntime: to the log, 1\n",
                         "1 onnxruntime: an error\n",           "2 onnxruntime: to stderr, 2\n",
                         "2 onnxruntime: to the array, 3\n",    "2 onnxruntime: telemetry is off: 1\n"};
  for (size_t i = 0; i < COUNT(lines); i++) {
    if (!strstr(logged, lines[i])) FAIL("the log lacks \"%s\":\n%s", lines[i], logged);
  }
  CHECK(!strstr(logged, "left to the system linker") && !strstr(logged, "a detail"));
  finish(plugin, engine);
}

static void *load_prepared(void *unused) {
  ebb_model_options options = {.struct_size = sizeof options,
                               .cache_dir = arguments[0],
                               .operator_libraries = (const char **)&arguments[1],
                               .operator_library_count = 1};
  ebb_model model;
  OK(load_file, start_engine(1), iris_path(), &options, &model);
  CHECK(info_of(model).prepared);
  check_iris(model);
  return unused;
}

// Each has a thread, so only the cache's locks keep them apart. Arguments: an empty cache, and an operator
// library in a package.
SCENARIO(two_engines_prepare_at_once) {
  open_plugin();
  pthread_t other;
  CHECK(pthread_create(&other, NULL, load_prepared, NULL) == 0);
  load_prepared(NULL);
  CHECK(pthread_join(other, NULL) == 0);
}

// The first process makes the snapshot. The runtime writes that with stdio, whose freed buffer libc may keep,
// so only a later process is judged. Argument: the cache.
SCENARIO(from_a_snapshot) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine_options of_engine = {
      .struct_size = sizeof of_engine, .threads = 2, .log = note, .log_level = EBB_LOG_INFO};
  ebb_model_options options = {.struct_size = sizeof options, .cache_dir = arguments[0], .snapshot = 1};
  ebb_engine engine;
  ebb_model model;
  OK(start_model, &of_engine, iris_path(), &options, &engine, &model);
  if (!info_of(model).snapshot) FAIL("there is no snapshot:\n%s", logged);
  bool is_made = strstr(logged, "a snapshot is needed");
  puts(is_made ? "made" : "found");
  check_iris(model);
  FAILS(EBB_INVALID_MODEL, "", load_bytes, engine, "\x08\x08\x3a\x00", 4, NULL, &model);
  if (!is_made) finish(plugin, engine);
}
