// The models of tests/generate/large.py, in each mode. Run by scripts/test-large, not by CI.

#include "engine.hpp"

// The third writes the cache entry that the fourth reads.
static const std::string MODES[] = {"copy", "map", "preparing", "prepared"};

static ebb_model_options in_mode(const std::string &mode) {
  auto options = sized<ebb_model_options>();
  options.weights = mode == "copy" ? EBB_WEIGHTS_COPY : EBB_WEIGHTS_MAP;
  options.cache_dir = has(mode, "prepar") ? "cache" : nullptr;
  return options;
}

ENGINE_SCENARIO(over_2_gib) {
  const long weights = 600000L * 1024 * sizeof(float);
  for (const std::string &mode : MODES) {
    restart();
    const double start = seconds();
    const ebb_model model = load(generated("huge"), in_mode(mode));
    const double took = seconds() - start;
    for (const int64_t row : {0, 524288, 599999}) {
      CHECK(is_filled(tensor_of(run(model, Integers({1}, row).as("i")), "y"), 1024, row + 0.5f));
    }
    const ebb_memory memory = memory_of(model);
    printf("%-9s %ld MiB of weights: load %.2f s, peak %lu MiB, live %lu MiB, mapped %lu MiB\n", mode.c_str(),
           weights / MIB, took, memory.peak_bytes / MIB, memory.live_bytes / MIB, memory.mapped_bytes / MIB);
    if (mode != "preparing") CHECK_INT(memory.peak_bytes, <, (mode == "copy" ? weights : 0) + 64 * MIB);
    if (mode == "prepared") CHECK(info_of(model).prepared);
  }
}

// Linear growth is a factor of 10 and quadratic one of 100. The bound on time leaves room for caches and
// noise.
ENGINE_SCENARIO(ten_times_the_tensors) {
  for (const std::string &mode : MODES) {
    double times[2], peaks[2];
    for (const int i : {0, 1}) {
      const int count = i ? 10000 : 1000;
      times[i] = 1e9;
      for (int round = 0; round < (mode == "preparing" ? 1 : 3); round++) {
        restart();
        load(generated("many2"), in_mode("copy"));  // The runtime builds its own tables in the first load.
        const double start = seconds();
        const ebb_model model = load(generated("many" + std::to_string(count)), in_mode(mode));
        times[i] = std::min(times[i], seconds() - start);
        peaks[i] = memory_of(model).peak_bytes;
        CHECK(is_filled(tensor_of(run(model, Floats({16384}, 0).as("x")), "y"), 16384, count));
      }
    }
    printf("%-9s 1,000 to 10,000 tensors: load %.0f to %.0f ms (x%.1f), peak %.1f to %.1f MiB (x%.1f)\n",
           mode.c_str(), times[0] * 1e3, times[1] * 1e3, times[1] / times[0], peaks[0] / MIB, peaks[1] / MIB,
           peaks[1] / peaks[0]);
    CHECK(times[1] < 20 * times[0] && peaks[1] < 12 * peaks[0]);
  }
}
