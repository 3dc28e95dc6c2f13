// ebb_on_demand.hpp. It runs in the folder of generated models, and its argument is a folder for a cache.

#include <ebb_on_demand.hpp>
#include <thread>

// The harness calls its table `ebb`, which here is the namespace.
#define ebb table_of_the_harness
#include "harness.h"
#undef ebb

using namespace std::chrono_literals;

static bool loaded() { return count_mappings(strrchr(required_env("EBB_PLUGIN"), '/')) > 0; }

// The first element of `y`, for an `x` of ones.
template <class Runnable>
static float answer_of(const Runnable &model, int64_t width = 1024) {
  const auto result = model.run({{"x", ebb::Tensor(std::vector<float>(width, 1), {1, width})}});
  return result->tensor("y")->template as<float>().value()[0];
}

static void loads_on_first_use_and_unloads_on_request() {
  const auto model = *ebb::OnDemand::create("heavy1.onnx");
  CHECK(!loaded() && !model.is_loaded() && model.load_count() == 0 && !model.unload_if_idle());
  char folder[4096];
  CHECK(getcwd(folder, sizeof folder) && chdir("/") == 0);
  CHECK(answer_of(model) == 10240 && answer_of(model) == 10240 && model.load_count() == 1);
  CHECK(chdir(folder) == 0 && model.path() == folder + std::string("/heavy1.onnx"));

  ebb::Lease lease = *model.get();
  CHECK(!model.unload_if_idle());
  lease = {};
  CHECK(!model.unload_if_idle(1h) && model.unload_if_idle() && !loaded());
  CHECK(answer_of(model) == 10240 && model.load_count() == 2);
}

static void a_lease_outlives_its_source() {
  const ebb::Lease lease = *ebb::OnDemand::create("heavy1.onnx")->get();
  CHECK(answer_of(*lease) == 10240);
  CHECK(!ebb::OnDemand() && ebb::OnDemand().run({}).status() == EBB_INVALID_HANDLE);
}

static void a_failed_load_is_tried_again() {
  const auto model = *ebb::OnDemand::create("missing.onnx");
  CHECK(model.get().status() == EBB_IO && strstr(model.run({}).message(), "missing.onnx") && !loaded());
  CHECK(model.swap("step.onnx") && answer_of(model) == 2);
}

static void swaps_keep_the_interface() {
  const auto model = *ebb::OnDemand::create("heavy1.onnx");
  const ebb::Lease old = *model.get();
  CHECK(model.swap("heavy2.onnx") && answer_of(model) == 20480 && answer_of(*old) == 10240);
  CHECK(model.swap("missing.onnx").status() == EBB_IO);
  const std::pair<const char *, const char *> refusals[] = {
      {"counter.onnx", "it needs a further input, \"steps\""},
      {"arithmetic.onnx", "its input \"x\" is float32[batch, 4], not float32[1, 1024]"},
      {"echo.onnx", "it has no output \"y\""},
      {"texts.onnx", "its input \"x\" is string[...], not float32[1, 1024]"}};
  for (const auto &[path, reason] : refusals) {
    const auto refused = model.swap(path);
    if (refused.status() != EBB_INVALID_MODEL || !strstr(refused.message(), reason))
      FAIL("%s", refused.message());
  }
  const auto vetoed = model.swap_with("heavy1.onnx", [](const ebb::Model &candidate) -> ebb::Expected<> {
    return ebb::Error(EBB_RUN_FAILED, answer_of(candidate) == 10240 ? "too small" : "");
  });
  CHECK(strcmp(vetoed.message(), "too small") == 0 && answer_of(model) == 20480 && model.load_count() == 2);
  // An input may widen, and then not narrow again.
  CHECK(model.swap("step.onnx") && answer_of(model, 3) == 2 && !model.swap("heavy1.onnx"));

  const auto kinds = *ebb::OnDemand::create("ports.onnx");
  CHECK(kinds.get() && kinds.swap("ports.onnx"));
}

static void comes_back_from_a_snapshot(const char *cache) {
  ebb::OnDemandOptions options;
  options.model.cache_dir = cache;
  options.model.snapshot = true;
  const auto model = *ebb::OnDemand::create("step.onnx", options);
  for (int round = 0; round < 2; round++) {
    CHECK(answer_of(model) == 2 && model.get().value()->info()->snapshot);
    CHECK(model.unload_if_idle() && !loaded());
  }
}

static void the_timer_unloads_between_requests() {
  ebb::OnDemandOptions options;
  options.idle_time = 1ms;
  const auto model = *ebb::OnDemand::create("step.onnx", options);
  const auto serve = [&] {
    for (int i = 0; i < 10; i++) {
      CHECK(answer_of(model) == 2);
      sleep_ms(i);
    }
  };
  std::thread other(serve);
  serve();
  other.join();
  const ebb::Lease lease = *model.get();
  sleep_ms(30);
  CHECK(model.is_loaded());

  options.idle_time = std::chrono::milliseconds::max();
  const auto patient = *ebb::OnDemand::create("step.onnx", options);
  CHECK(answer_of(patient) == 2);
  sleep_ms(30);
  CHECK(patient.is_loaded());
}

static void the_timer_unloads_the_plugin() {
  ebb::OnDemandOptions options;
  options.idle_time = 5ms;
  const auto model = *ebb::OnDemand::create("step.onnx", options);
  CHECK(answer_of(model) == 2);
  while (model.is_loaded()) sleep_ms(1);
  CHECK(!loaded());
}

SCENARIO(every_call) {
  take_baseline();
  loads_on_first_use_and_unloads_on_request();
  a_lease_outlives_its_source();
  a_failed_load_is_tried_again();
  swaps_keep_the_interface();
  comes_back_from_a_snapshot(arguments[0]);
  CHECK_BASELINE();
  // libc keeps the stacks and the arenas of the program's own threads.
  the_timer_unloads_between_requests();
  the_timer_unloads_the_plugin();
  CHECK_INT(take_snapshot().threads, ==, 1);
}
