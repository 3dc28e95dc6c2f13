// Hosts whose runtime prints, or ends the process. The first argument names the log callback: "none", one
// that "prints" to stdout, one that takes only "errors", or one that "blocks" for ever.

#include <stdint.h>
#include <sys/resource.h>

#include "harness.h"

static pthread_t caller;

static void print(void *user, const ebb_log_event *event) {
  (void)user;
  CHECK(pthread_equal(pthread_self(), caller));
  printf("%u %s: %s\n", event->level, event->source, event->message);
  fflush(stdout);
}

static void block(void *user, const ebb_log_event *event) {
  (void)user, (void)event;
  for (;;) pause();
}

static ebb_engine_options begin(void) {
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  caller = pthread_self();
  open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options, .threads = 1};
  if (strcmp(arguments[0], "none") != 0) options.log = strcmp(arguments[0], "blocks") == 0 ? block : print;
  if (strcmp(arguments[0], "errors") == 0) options.log_level = EBB_LOG_ERROR;
  return options;
}

// $EBB_RUNTIME is the library of talking_runtime.cpp.
SCENARIO(start) {
  char address[32];
  snprintf(address, sizeof address, "%ju", (uintmax_t)(uintptr_t)pthread_create);
  setenv("EBB_TEST_PTHREAD_CREATE", address, 1);
  ebb_engine_options options = begin();
  ebb_engine engine;
  FAILS(EBB_RUNTIME_UNAVAILABLE, "all checks passed", start, &options, &engine);
}

// The same, with an isolated engine. Prints the error.
SCENARIO(survive) {
  ebb_engine_options options = begin();
  ebb_engine engine;
  ebb_error error;
  CHECK_INT(ebb->start(&options, &engine, &error), ==, EBB_CRASHED);
  puts(error.message);
}

// Second argument: the model "gru".
SCENARIO(run_no_steps) {
  ebb_engine_options options = begin();
  ebb_engine engine;
  OK(start, &options, &engine);
  ebb_input input = {.name = "x", .tensor = {EBB_FLOAT32, 3, (int64_t[]){0, 1, 1}, NULL, 0}};
  ebb_result result;
  OK(run, load_model(engine, arguments[1]), &input, 1, NULL, &result);
}
