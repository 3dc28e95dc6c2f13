// Finds, links and describes runtimes, and prints what the Rust side checks.

#include <inttypes.h>

#include "harness.h"

static void print_log(void *user, const ebb_log_event *event) {
  (void)user;
  if (event->level == EBB_LOG_WARN) printf("log %s\n", event->message);
}

static ebb_engine_options logging_options(const char *runtime) {
  return (ebb_engine_options){
      .struct_size = sizeof(ebb_engine_options), .threads = 2, .runtime_path = runtime, .log = print_log};
}

// Argument, optional: the runtime option. Prints where the runtime was found, and the version that starts.
SCENARIO(search) {
  void *plugin = open_plugin();
  ebb_runtime_location location = {.struct_size = sizeof location};
  OK(find_runtime, arguments[0], &location);
  ebb_engine engine = start_engine_on(arguments[0], 1);
  printf("%u %s\n", location.found, engine_info_of(engine).runtime_version);
  OK(shutdown, engine);
  close_plugin(plugin);
}

SCENARIO(nothing_found) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine;
  FAILS(EBB_RUNTIME_UNAVAILABLE, "ebb runtime install", start, NULL, &engine);
  close_plugin(plugin);
  CHECK_BASELINE();
}

// Argument: a runtime. Runs both models, and prints the version, the modules and every warning.
SCENARIO(use) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine_options options = logging_options(arguments[0]);
  ebb_engine engine;
  OK(start, &options, &engine);
  ebb_engine_info info = engine_info_of(engine);
  printf("version %s\n", info.runtime_version);
  for (size_t i = 0; i < info.module_count; i++) {
    const ebb_module *module = &info.modules[i];
    printf("module %" PRIx64 " %" PRIx64 " %s %s\n", module->base, module->size, module->build_id,
           module->path);
  }
  FILE *maps = fopen(runtime_file("maps"), "re");
  CHECK(maps);
  for (char line[1024]; fgets(line, sizeof line, maps);) printf("map %s", line);
  fclose(maps);
  check_both_models(engine);
  finish(plugin, engine);
}
