// Log callbacks that allocate, and that call back into the plugin.

#include <locale.h>

#include "harness.h"

static pthread_t caller;
static ebb_engine engine;
static ebb_token token;
static int events, runtime_events, reentries, cpu_warnings;

// On one of the plugin's threads, this malloc would leave a 64 MiB arena.
static void allocate(void *user, const ebb_log_event *event) {
  CHECK(user == &events && pthread_equal(pthread_self(), caller));
  char *line;
  CHECK(asprintf(&line, "%s: %s", event->source, event->message) > 0);
  events++;
  runtime_events += strncmp(line, "onnxruntime: ", strlen("onnxruntime: ")) == 0;
  free(line);
}

static void call_back_in(void *user, const ebb_log_event *event) {
  allocate(user, event);
  ebb_engine other;
  ebb_model model;
  FAILS(EBB_BUSY, "callback", start, NULL, &other);
  if (!token.id) return;
  FAILS(EBB_BUSY, "callback", load_file, engine, iris_path(), NULL, &model);
  FAILS(EBB_BUSY, "callback", shutdown, engine);
  OK(cancel, token);
  reentries++;
}

static void log_everything_to(ebb_log_fn log) {
  caller = pthread_self();
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options,
                                .threads = 2,
                                .log = log,
                                .log_user = &events,
                                .log_level = EBB_LOG_DEBUG};
  OK(start, &options, &engine);
  OK(create_token, engine, &token);
  check_both_models(engine);
  token.id = 0;
  finish(plugin, engine);
  CHECK_INT(runtime_events, >, 0);
  CHECK_INT(events, >, runtime_events);
}

CASE(log_callback_allocates) { log_everything_to(allocate); }

CASE(log_callback_calls_back_in) {
  log_everything_to(call_back_in);
  CHECK_INT(reentries, >, 0);
}

static void count_cpu_warnings(void *user, const ebb_log_event *event) {
  allocate(user, event);
  cpu_warnings += strstr(event->message, "CPUs") != NULL;
}

// Outside the C locale, libc's error texts allocate and look for translations. The refusal is on a worker.
CASE(worker_logs_a_system_error_in_a_host_with_a_locale) {
  static const uint32_t absent_cpu = CPU_SETSIZE - 1;
  CHECK(setlocale(LC_ALL, "C.UTF-8"));
  caller = pthread_self();
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options,
                                .threads = 2,
                                .log = count_cpu_warnings,
                                .log_user = &events,
                                .cpus = &absent_cpu,
                                .cpu_count = 1};
  OK(start, &options, &engine);
  check_both_models(engine);
  finish(plugin, engine);
  CHECK_INT(cpu_warnings, >, 0);
}
