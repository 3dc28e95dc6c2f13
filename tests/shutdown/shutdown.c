// Every way to end: at a bad moment, twice, never, and from a destructor.

#include <dlfcn.h>

#include "runners.h"

static runners busy;
static ebb_engine engine;

// With no tokens, the runs are of iris.
static void shut_down_during_runs(int rounds, int minilm_tokens) {
  busy.minilm_tokens = minilm_tokens;
  busy.unchecked = true;
  prepare_threads(busy.threads, RUNNERS);
  take_baseline();
  for (int round = 0; round < rounds; round++) {
    void *plugin = open_plugin();
    engine = start_engine(2);
    start_runners(&busy, engine);
    OK(shutdown, engine);
    join_runners(&busy);
    close_plugin(plugin);
  }
  CHECK_INT(busy.cancelled + busy.refused, ==, rounds * RUNNERS);
  if (busy.minilm_tokens) CHECK_INT(busy.cancelled, >, 0);
  CHECK_BASELINE();
}

CASE(shutdown_during_long_runs) { shut_down_during_runs(2, MINILM_MAX_TOKENS); }

CASE(shutdown_during_short_runs) { shut_down_during_runs(50, 0); }

static void *keep_loading(void *unused) {
  ebb_model model;
  ebb_error error;
  while (ebb->load_file(engine, model_path("minilm"), NULL, &model, &error) == EBB_OK) {
    ebb->release_model(model, NULL);
  }
  if (error.status != EBB_CANCELLED && error.status != EBB_INVALID_HANDLE) FAIL("%s", error.message);
  return unused;
}

CASE(shutdown_during_a_load) {
  host_thread loader;
  prepare_threads(&loader, 1);
  take_baseline();
  void *plugin = open_plugin();
  for (int delay = 1; delay < 100; delay *= 3) {
    engine = start_engine(2);
    spawn(&loader, keep_loading, NULL);
    sleep_ms(delay);
    OK(shutdown, engine);
    join(&loader);
  }
  close_plugin(plugin);
  CHECK_BASELINE();
}

static void *try_shutdown(void *unused) {
  (void)unused;
  return (void *)(intptr_t)ebb->shutdown(engine, NULL);
}

CASE(shutdown_twice_then_start_again) {
  host_thread rival;
  prepare_threads(&rival, 1);
  take_baseline();
  void *plugin = open_plugin();
  for (int round = 0; round < 10; round++) {
    engine = start_engine(2);
    check_iris(load_model(engine, iris_path()));
    spawn(&rival, try_shutdown, NULL);
    ebb_status ours = ebb->shutdown(engine, NULL), theirs = (intptr_t)join(&rival);
    CHECK((ours == EBB_OK && theirs == EBB_INVALID_HANDLE) ||
          (ours == EBB_INVALID_HANDLE && theirs == EBB_OK));
    FAILS(EBB_INVALID_HANDLE, "", shutdown, engine);
  }
  close_plugin(plugin);
  CHECK_BASELINE();
}

CASE(dlclose_without_shutdown) {
  take_baseline();
  void *plugin = open_plugin();
  engine = start_engine(2);
  ebb_model model = load_model(engine, model_path("minilm"));
  check_minilm(model);
  // The worker is still spinning in code that the engine keeps loaded.
  close_plugin(plugin);
  sleep_ms(50);
  plugin = open_plugin();
  check_minilm(model);
  finish(plugin, engine);
}

static void shut_down_at_exit(void) {
  check_iris(load_model(engine, iris_path()));
  OK(shutdown, engine);
  puts("shut down");
}

// Argument: what is going on at exit: "idle", "closed", "running" or "handler".
SCENARIO(exit_first) {
  // Registered before the plugin is opened, so it runs after any handler of the plugin's.
  if (strcmp(arguments[0], "handler") == 0) atexit(shut_down_at_exit);
  prepare_threads(busy.threads, RUNNERS);
  void *plugin = open_plugin();
  engine = start_engine(2);
  check_iris(load_model(engine, iris_path()));
  if (strcmp(arguments[0], "closed") == 0) close_plugin(plugin);
  if (strcmp(arguments[0], "running") == 0) {
    busy.minilm_tokens = 64;
    start_runners(&busy, engine);
  }
  exit(0);
}

// This runs at exit, near the plugin's own destructors, and lets a run meet whatever they have done.
__attribute__((destructor)) static void linger(void) {
  if (busy.minilm_tokens && !busy.unchecked) sleep_ms(100);
}

// Arguments: the library of static_engine.cpp, and "dlclose" or "exit".
SCENARIO(from_a_static_destructor) {
  take_baseline();
  void *user = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
  if (!user) FAIL("%s", dlerror());
  ((void (*)(void))dlsym(user, "use_models"))();
  if (strcmp(arguments[1], "exit") == 0) exit(0);
  CHECK(dlclose(user) == 0);
  CHECK_BASELINE();
}
