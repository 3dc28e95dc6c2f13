// Forks before, during and after the plugin's use.

#include "runners.h"

// The child leaves through exit, so that every destructor runs.
static void fork_a_refused_child(void *plugin, ebb_engine engine, ebb_model model, bool unload) {
  pid_t child;
  if (forked(&child)) {
    ebb_input input = iris_input();
    ebb_result result;
    ebb_model other_model;
    FAILS(EBB_FORKED, "fork", run, model, &input, 1, NULL, &result);
    FAILS(EBB_FORKED, "fork", load_file, engine, iris_path(), NULL, &other_model);
    FAILS(EBB_FORKED, "fork", release_model, model);
    FAILS(EBB_FORKED, "fork", trim, engine);
    FAILS(EBB_FORKED, "fork", shutdown, engine);

    const ebb_engine own = start_engine(2);
    check_iris(load_model(own, iris_path()));
    FAILS(EBB_FORKED, "fork", run, model, &input, 1, NULL, &result);
    OK(shutdown, own);
    if (unload) close_plugin(plugin);
    exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
}

CASE(fork_after_start) {
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, iris_path());
  for (int unload = 0; unload < 2; unload++) {
    fork_a_refused_child(plugin, engine, model, unload);
    check_iris(model);
  }
  finish(plugin, engine);
}

// With no tokens, the runs are of iris.
static void fork_during_runs(int minilm_tokens) {
  static runners busy;
  busy.minilm_tokens = minilm_tokens;
  prepare_threads(busy.threads, RUNNERS);
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  start_runners(&busy, engine);
  for (int round = 0; round < 30; round++) fork_a_refused_child(plugin, engine, busy.model, round % 2);
  busy.stop = true;
  join_runners(&busy);
  CHECK_INT(busy.cancelled + busy.refused, ==, 0);
  finish(plugin, engine);
}

CASE(fork_during_short_runs) { fork_during_runs(0); }

CASE(fork_during_long_runs) { fork_during_runs(64); }

static void fork_a_working_child(void *plugin) {
  pid_t child;
  if (forked(&child)) {
    if (!plugin) plugin = open_plugin();
    ebb_engine engine = start_engine(2);
    check_both_models(engine);
    finish(plugin, engine);
    exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
}

// A database server loads its extensions, then forks a process for each connection.
CASE(fork_before_start_after_shutdown_and_after_unload) {
  take_baseline();
  void *plugin = open_plugin();
  fork_a_working_child(plugin);
  ebb_engine engine = start_engine(2);
  check_iris(load_model(engine, iris_path()));
  OK(shutdown, engine);
  fork_a_working_child(plugin);
  close_plugin(plugin);
  CHECK_BASELINE();
  // A fork handler left with libc would now be called in unmapped code.
  fork_a_working_child(NULL);
}
