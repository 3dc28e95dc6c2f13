// Models that would take many times their limit in one node or in one load. $EBB_GENERATED holds what
// tests/generate/greedy.py wrote. The arguments are a runtime's version and a number of threads.

#include <sys/resource.h>

#include "engine.hpp"

static void start_as_asked() {
  auto options = engine_options();
  options.threads = atoi(arguments[1]);
  restart_on(arguments[0], options);
}

// Loads a model under a limit and runs it once. Either may be refused.
static ebb_status load_and_run(const std::string &path, long limit, const ebb_input &input) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = limit;
  ebb_model model;
  ebb_result result;
  ebb_error error;
  ebb_status status = ebb->load_file(engine, path.c_str(), &options, &model, &error);
  if (status == EBB_OK) {
    status = ebb->run(model, &input, 1, nullptr, &result, &error);
    if (status == EBB_OK) OK(release_result, result);
    OK(release_model, model);
  }
  if (status != EBB_OK && status != EBB_OUT_OF_MEMORY) FAIL("%s: %s", path.c_str(), error.message);
  return status;
}

// Each model gets a host and a helper of its own.
static long peak_of_helper(const std::string &path, long limit, const ebb_input &input) {
  pid_t child;
  if (forked(&child)) {
    auto options = engine_options();
    options.threads = atoi(arguments[1]);
    const std::string runtime = runtime_of(arguments[0]);
    options.runtime_path = runtime.c_str();
    engine = start(options);
    CHECK_INT(load_and_run(path, limit, input), ==, EBB_OUT_OF_MEMORY);
    check_iris(load(iris_path()));
    OK(shutdown, engine);
    rusage helpers;
    CHECK(getrusage(RUSAGE_CHILDREN, &helpers) == 0);
    write_file("peak", std::to_string(helpers.ru_maxrss * KIB));
    _exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
  const long peak = std::stol(read_file("peak"));
  printf("%s: helper's peak RSS %ld MiB under a limit of %ld\n", basename(path.c_str()), peak / MIB,
         limit / MIB);
  CHECK(peak > 16 * MIB && peak <= limit + 48 * MIB);
  return peak;
}

// The peak is that of the runtime's whole process, with its code and the host's input.
static long peak_while_refused(const std::string &path, long limit, const ebb_input &input) {
  // A helper may be ended, and only the kernel's account of collected children then has its peak.
  if (isolated()) return peak_of_helper(path, limit, input);
  write_file("/proc/self/clear_refs", "5");
  CHECK_INT(load_and_run(path, limit, input), ==, EBB_OUT_OF_MEMORY);
  const long peak = peak_rss();
  printf("%s: peak RSS %ld MiB under a limit of %ld\n", basename(path.c_str()), peak / MIB, limit / MIB);
  check_iris(load(iris_path()));
  return peak;
}

ENGINE_SCENARIO(are_stopped_near_their_limit) {
  start_as_asked();
  const struct {
    const char *name;
    int64_t n;
  } models[] = {
      {"folded_chain", 0},       {"folded_chain_of_small_tensors", 0},
      {"folded_text", 0},        {"sparse", 0},
      {"nonzero", 30'000'000},   {"tiled_text", MIB},
      {"tiled_long_text", 1024}, {"expanded_text", MIB},
      {"doubled_text", 1024},    {"unique", 4 * MIB},
  };
  const long limit = 128 * MIB;
  for (const auto &[name, n] : models) {
    CHECK_INT(peak_while_refused(generated(name), limit, Integers({1}, n).as("n")), <=, limit * 3 / 2);
  }
  const Floats flowers({1'000'000, 4}, 1);
  CHECK_INT(peak_while_refused(iris_path(), 64 * MIB, flowers.as(iris_input().name)), <=,
            isolated() ? 112 * MIB : 96 * MIB);
}

// Outside a parallel loop each of these blocks would be refused. Inside one, that would crash.
ENGINE_SCENARIO(survive_passing_their_limit_inside_a_parallel_loop) {
  start_as_asked();
  peak_while_refused(generated("gathered_text"), 64 * MIB, Integers({1}, 200 * KIB).as("n"));
  peak_while_refused(generated("gathered_huge_text"), 128 * MIB, Integers({1}, 16).as("n"));
  CHECK(!has(logged, "Ebb cannot tell"));
}

// Whichever allocation the limit falls on, the host lives and the engine goes on.
ENGINE_SCENARIO(survive_any_limit) {
  start_as_asked();
  check_iris(load(iris_path()));  // The first load builds the runtime's tables.
  const Floats flowers({30'000, 4}, 1);
  const Integers some({1}, 8 * KIB), few({1}, 8), many({1}, 100'000), million({1}, 1'000'000);
  const std::pair<std::string, ebb_input> subjects[] = {
      {iris_path(), flowers.as(iris_input().name)}, {generated("tiled_text"), some.as("n")},
      {generated("doubled_text"), few.as("n")},     {generated("gathered_text"), some.as("n")},
      {generated("unique"), many.as("n")},          {generated("hashed"), million.as("n")},
      {generated("long_chain"), few.as("n")},       {generated("label_table"), few.as("n")},
  };
  for (const auto &[path, input] : subjects) {
    long limit = 512 * KIB, worst = 0;
    for (;; limit += exhaustive() ? limit / 20 : limit) {
      OK(reset_engine_peak, engine);
      const long before = memory_of(engine).live_bytes;
      if (load_and_run(path, limit, input) == EBB_OK) break;
      worst = std::max(worst, long(memory_of(engine).peak_bytes) - before - limit);
    }
    printf("%s: largest overshoot %.1f MiB\n", basename(path.c_str()), double(worst) / MIB);
    CHECK_INT(limit, >, 2 * MIB);
    // A hash table is never refused, since Abseil does not survive that.
    CHECK_INT(worst, <=, has(path, "hashed") ? 96 * MIB : 32 * MIB);
  }
}

ENGINE_SCENARIO(stop_folding_when_cancelled) {
  start_as_asked();
  auto options = sized<ebb_model_options>();
  options.token = new_token();
  long peak_at_cancel = 0;
  helpers[0].start([&] {
    while (memory_of(engine).live_bytes < 64 * MIB) sleep_ms(1);
    OK(cancel, options.token);
    peak_at_cancel = memory_of(engine).peak_bytes;
  });
  ebb_model model;
  FAILS(EBB_CANCELLED, "cancelled", load_file, engine, generated("folded_chain").c_str(), &options, &model);
  helpers[0].finish();
  // Each of its 200 nodes makes 8 MiB, and an old runtime copies that. A helper hears of the cancel only when
  // the loading thread next gets a core.
  CHECK_INT(memory_of(engine).peak_bytes, <=, peak_at_cancel + (isolated() ? 400 : 32) * MIB);
}
