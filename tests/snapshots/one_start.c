// One start from a snapshot, in a process that its driver has set up.

#include "harness.h"

static void print_event(void *unused, const ebb_log_event *event) {
  (void)unused;
  if (strstr(event->message, "snapshot")) puts(event->message);
}

// Checks iris's answer, and prints what the log has of snapshots. Argument: the cache.
SCENARIO(one_start) {
  void *plugin = open_plugin();
  ebb_engine_options of_engine = {
      .struct_size = sizeof of_engine, .threads = 2, .log = print_event, .log_level = EBB_LOG_INFO};
  ebb_model_options options = {.struct_size = sizeof options, .cache_dir = arguments[0], .snapshot = 1};
  ebb_engine engine;
  ebb_model model;
  OK(start_model, &of_engine, iris_path(), &options, &engine, &model);
  check_iris(model);
  ebb_model_info info = {.struct_size = sizeof info};
  OK(model_info, model, &info);
  printf("snapshot: %u\n", info.snapshot);
  OK(shutdown, engine);
  close_plugin(plugin);
}
