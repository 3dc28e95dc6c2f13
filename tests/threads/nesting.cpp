// However deep a model nests, a thread with the documented 128 KiB of stack gets its answer or a clear error.
// tests/generate/deep.py writes the models.

#include "engine.hpp"

static host_thread small;

static void on_small_stack(std::function<void()> job) {
  const auto body = [](void *job) -> void * {
    (*static_cast<std::function<void()> *>(job))();
    return nullptr;
  };
  spawn(&small, body, &job);
  join(&small);
}

// The thread's stack and arena are the host's own, so they come before the baseline.
static void with_small_thread(void (*body)()) {
  small = thread_with_stack(128 * KIB);
  host_thread with_helpers[1 + COUNT(helpers)];
  prepare_threads(with_helpers, COUNT(with_helpers));
  run_with_engine(body);
}

static std::string deep(const std::string &name) {
  return generated("deep/" + name, has(name, ".") ? "" : ".onnx");
}

static void check_answer(ebb_model model) {
  const ebb_result result = run(model, Floats({1, 1}, 1).as("x"));
  CHECK(*static_cast<const float *>(tensor_of(result, "y").data) == 1);
  OK(release_result, result);
}

static void check_loads(const std::string &name, const char *cache = nullptr) {
  printf("%s\n", name.c_str());
  auto options = sized<ebb_model_options>();
  options.threads = 1;
  options.cache_dir = cache;
  options.progress = [](void *, const ebb_progress *) {
    const char *frame = static_cast<char *>(__builtin_frame_address(0));
    CHECK(frame > small.stack && frame < small.stack + small.stack_size);
  };
  on_small_stack([&] {
    const ebb_model model = load(deep(name), options);
    check_answer(model);
    OK(release_model, model);
  });
}

static void check_refused(const std::string &name, const char *reason) {
  on_small_stack([&] {
    ebb_model model;
    FAILS(EBB_INVALID_MODEL, reason, load_file, engine, deep(name).c_str(), nullptr, &model);
  });
}

CASE(deep_models_load_and_run_on_the_minimum_stack) {
  with_small_thread([] {
    for (const char *name : {"If_30", "Loop_30", "Scan_30", "calls_in_subgraphs", "classifier.ort",
                             "ensemble.ort", "Scan_12.ort"})
      check_loads(name);
    for (const char *name : {"classifier", "classifier", "calls", "calls"}) check_loads(name, "cache");
    for (const std::string version : {"1.20.1", "1.22.1", "1.28.0", "1.32.0"}) {
      restart_on(version);
      for (const char *name : {"regressor", "classifier", "tree_in_subgraph", "tree_from_caller", "calls",
                               "If_12", "Loop_12", "Scan_12", "just_shallow"})
        check_loads(name);
      if (version == "1.20.1") continue;  // It has no TreeEnsemble.
      check_loads("ensemble");
      check_loads("large_sets");
    }
  });
}

CASE(models_past_the_limits_of_nesting_are_refused) {
  with_small_thread([] {
    for (const std::string version : {"1.22.1", "1.32.0"}) {
      restart_on(version);
      check_refused("too_deep_tree", "limit of 20000 branches");
      check_refused("too_deep_calls", "limit of 100");
      check_refused("too_deep_subgraphs", version == "1.32.0" ? "limit of 64" : "limit of 20");
      check_refused("looped_tree", "leads back");
      check_refused("looped_ensemble", "leads back");
      check_refused("doubling_ensemble", "shared branches");
      check_refused("doubling", "limit of 500000 nodes");
      check_refused("recursive", "is recursive");
      check_refused("type_45", "seq(seq(");
      check_refused("type_5000", "parsing failed");
      check_refused("../malformed/deep_graphs.onnx", "limit of 100");
    }
  });
}

ENGINE_CASE(callers_of_a_deep_model_run_it_at_once) {
  const ebb_model model = load(deep("Scan_30"));
  for (Helper &helper : helpers) {
    helper.start([&] {
      for (int i = 0; i < 100; i++) check_answer(model);
    });
  }
  for (Helper &helper : helpers) helper.finish();
}
