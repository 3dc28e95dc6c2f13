// ebb.hpp: every call, destruction in every order, and the check of the unload.
// It is built by two compilers, with and without exceptions. Its argument is the folder of generated models.

#include <fcntl.h>

#include <array>
#include <csignal>
#include <ebb.hpp>

// The harness calls its table `ebb`, which here is the namespace.
#define ebb table_of_the_harness
#include "harness.h"
#undef ebb

using namespace std::chrono_literals;

static std::string folder;
static const float FLOWERS[] = {6.1f, 2.8f, 4.7f, 1.2f, 5.7f, 3.8f, 1.7f, 0.3f};

static ebb::Result classify(const ebb::Model &model) {
  return *model.run({{"input", ebb::Tensor(FLOWERS, {2, 4})}});
}

static bool loaded() { return count_mappings(strrchr(required_env("EBB_PLUGIN"), '/')) > 0; }

static void failures() {
  CHECK(strstr(ebb::Plugin::load("/missing/libebb.so").message(), "/missing/libebb.so"));
  CHECK(strstr(ebb::Plugin::load("libm.so.6").message(), "ebb_get_api"));
  const auto missing = ebb::Plugin::load()->start()->load_file("missing.onnx");
  CHECK(!loaded() && !missing && missing.status() == EBB_IO &&
        strstr(missing.error().what(), "missing.onnx"));
#ifdef __cpp_exceptions
  try {
    missing->info().value();
    FAIL("no exception");
  } catch (const ebb::Error &error) {
    CHECK(error.status() == EBB_IO);
  }
#endif
  CHECK(ebb::Plugin().start().status() == EBB_INVALID_HANDLE &&
        ebb::Engine().shutdown().status() == EBB_INVALID_HANDLE);
  CHECK(ebb::Model().run({}).status() == EBB_INVALID_HANDLE &&
        ebb::Value().element(0).status() == EBB_INVALID_HANDLE);
}

// The header's names of element types are the plugin's.
static void type_names(const ebb::Engine &engine) {
  const auto model = *engine.load_file(iris_path());
  const ebb_bytes element{};
  for (int32_t dtype = EBB_FLOAT32 + 1; dtype <= EBB_INT2; dtype++) {
    const ebb::Tensor empty(dtype, {0, 4}, &element, 0);
    const std::string message = empty.as<float>().message();
    const size_t start = strlen("the tensor holds ");
    const std::string name = message.substr(start, message.find(',') - start);
    const auto refused = model.run({{"input", empty}});
    if (!strstr(refused.message(), (" " + name + "[").c_str()))
      FAIL("%s: %s", name.c_str(), refused.message());
  }
  CHECK(strstr(ebb::Tensor().as<float>().message(), "element type 0"));
}

// Whichever object goes last keeps the rest working, and takes the plugin with it.
static void destruction_orders() {
  for (int last = 0; last < 7; last++) {
    auto plugin = *ebb::Plugin::load();
    auto engine = *plugin.start();
    auto model = *engine.load_file(iris_path());
    auto result = classify(model);
    auto value = *result.value("output_probability");
    auto labels = *result.tensor("output_label")->as<int64_t>();
    auto token = *engine.create_token();
    const std::function<void()> drops[] = {[&] { plugin = {}; }, [&] { engine = {}; }, [&] { model = {}; },
                                           [&] { result = {}; }, [&] { value = {}; },  [&] { labels = {}; },
                                           [&] { token = {}; }};
    const std::function<bool()> works[] = {
        [&] { return bool(plugin.find_runtime()); },
        [&] { return engine.memory()->result_bytes == 0 && engine.memory()->threads == 0; },
        [&] { return bool(classify(model)); },
        [&] { return bool(result.tensor("output_label")); },
        [&] { return value.info()->count == 2; },
        [&] { return labels.size() == 2 && labels[0] == 1 && labels[1] == 0; },
        [&] { return bool(token.cancel()); }};
    // Seven is prime, so each stride visits the others in another order.
    for (int i = 1; i < 7; i++) drops[(last + i * (last % 6 + 1)) % 7]();
    CHECK(works[last]() && loaded());
    drops[last]();
    CHECK(!loaded());
  }
}

static void shutdown_and_unload() {
  auto plugin = *ebb::Plugin::load();
  auto engine = *plugin.start();
  auto model = *engine.load_file(iris_path());
  auto moved = std::move(model);
  CHECK(!model && model.get().id == 0 && moved && plugin.unload().status() == EBB_BUSY && plugin);
  engine.shutdown().value();
  CHECK(moved.memory().status() == EBB_INVALID_HANDLE && engine.shutdown().status() == EBB_INVALID_HANDLE);
  moved = {};
  engine = {};
  auto other = *ebb::Plugin::load();
  CHECK(plugin.unload().status() == EBB_BUSY && !plugin && loaded());
  CHECK(other.api()->abi_minor == EBB_ABI_MINOR && other.unload() && !loaded());
}

static void engines_and_models(const ebb::Plugin &plugin) {
  ebb::EngineOptions options;
  options.threads = 3;
  options.runtime_path = plugin.find_runtime()->path;
  options.memory_limit = 200 * MIB;
  options.log_level = EBB_LOG_INFO;
  int events = 0;
  options.log = [&](const ebb_log_event &) { events++; };
  const auto engine = *plugin.start(options);
  options.log = nullptr;
  CHECK(engine.info()->threads == 3 && engine.info()->modules.at(0).path == options.runtime_path);
  CHECK(engine.memory()->limit_bytes == 200 * MIB && engine.trim() && engine.reset_peak());

  ebb::ModelOptions how;
  how.threads = 2;
  how.memory_limit = 100 * MIB;
  how.dimensions = {{"batch", 1}};
  how.profile_prefix = "trace";
  uint32_t stage = 0;
  how.progress = [&](const ebb_progress &progress) { stage = progress.stage; };
  const auto model = *engine.load_file(folder + "/arithmetic.onnx", how);
  CHECK(events > 0 && stage == EBB_STAGE_READY && model.reset_peak());
  CHECK(model.memory()->threads == 1 && model.memory()->limit_bytes == 100 * MIB);
  const ebb::ModelInfo info = *model.info();
  CHECK(info.inputs.at(0).type.shape == ebb::Shape({1, 4}) && info.outputs.at(1).name == "product");
  CHECK(info.producer == "tide tables" && info.opsets.at("ai.onnx") == 21 &&
        info.metadata.at("zebra") == "last");

  std::array<float, 4> sum{};
  ebb::RunOptions run;
  run.outputs = {{"sum", ebb::Buffer(sum, {1, 4})}, "product"};
  const auto first = *model.run({{"x", ebb::Tensor(std::vector<float>(4, 3), {1, 4})}}, run);
  const auto second = *model.run({{"x", *first.value("product")}}, run);
  CHECK(sum[3] == 7 && second.tensor("product")->as<float>().value()[0] == 12);
  const auto misread = second.tensor("product")->as<int>();
  CHECK(misread.status() == EBB_INVALID_ARGUMENT);
  CHECK(strcmp(misread.message(), "the tensor holds float32, but was read as int32") == 0);
  CHECK(access(model.end_profiling()->c_str(), R_OK) == 0);

  const ebb::ModelInfo ports = *engine.load_file(folder + "/ports.onnx")->info();
  CHECK(ports.inputs[0].type.shape->empty() && !ports.inputs[1].type.shape);
  CHECK(ports.inputs[3].type.element->dimension_names.at(0) == "n");

  how = {};
  how.settings = {{"ebb.fail_allocation", "1+"}};
  const auto starved = engine.load_file(iris_path(), how);
  CHECK((starved ? starved->run({{"input", ebb::Tensor(FLOWERS, {2, 4})}}).status() : starved.status()) ==
        EBB_OUT_OF_MEMORY);
}

static void values_and_tokens(const ebb::Engine &engine) {
  const std::vector<std::string> texts{"", std::string("a\0\xff", 3)};
  const auto keys = ebb::Tensor::of_strings(texts, {2});
  const auto map = *engine.create_map(keys, ebb::Tensor(FLOWERS, 2, {2}));
  const auto maps = *engine.create_sequence({map, map});
  CHECK(*maps.element(1)->element(0)->tensor()->strings() == texts);
  CHECK(*engine.create_tensor(keys)->tensor()->strings() == texts);
  CHECK(engine.create_sequence({}, EBB_FLOAT32)->info()->count == 0);

  const auto counter = *engine.load_file(folder + "/counter.onnx");
  const int64_t for_ever = INT64_MAX;
  const std::vector<ebb::Input> inputs{{"steps", ebb::Tensor(&for_ever, 1, {})}};
  ebb::RunOptions options;
  options.timeout = 0ms;
  CHECK(counter.run(inputs, options).status() == EBB_TIMED_OUT);
  options.timeout.reset();
  options.token = *engine.create_token();
  CHECK(options.token.cancel() && counter.run(inputs, options).status() == EBB_CANCELLED);
}

static float first_of(const ebb::Result &result, const char *name) {
  return result.tensor(name)->as<float>().value()[0];
}

static void bindings(const ebb::Engine &engine) {
  CHECK(ebb::Model().bind({}).status() == EBB_INVALID_HANDLE &&
        ebb::Binding().poll().status() == EBB_INVALID_HANDLE);
  CHECK(ebb::Binding().rebind({}).status() == EBB_INVALID_HANDLE);

  // The binding alone keeps its model, and the vectors that were moved into its inputs.
  const auto floats = [](float value) { return ebb::Tensor(std::vector<float>(64, value), {64}); };
  ebb::BindOptions options;
  options.feedback = {{"y", "x"}};
  options.background = true;
  const auto steps = *engine.load_file(folder + "/step.onnx")->bind({{"x", floats(10)}}, options);
  CHECK(steps.run() && steps.submit() && steps.wait() && *steps.poll());
  CHECK(first_of(*steps.result(), "y") == 12 && *steps.descriptor() > STDERR_FILENO);
  steps.rebind({{"x", floats(20)}}).value();
  CHECK(steps.rebind({{"missing", floats(30)}}).status() == EBB_INVALID_ARGUMENT);
  CHECK(steps.run() && first_of(*steps.result(), "y") == 21);

  float state[] = {1, 2};
  options = {};
  options.run.outputs = {{"y", ebb::Buffer(state, {2})}};
  const auto step = *engine.load_file(folder + "/step.onnx");
  CHECK(step.bind({{"x", ebb::Tensor(state, {2})}}, options).status() == EBB_INVALID_ARGUMENT);
  options.run.in_place = true;
  CHECK(step.bind({{"x", ebb::Tensor(state, {2})}}, options)->run() && state[1] == 3);

  // The last copy cancels an endless run.
  options = {};
  options.background = true;
  const ebb::Tensor for_ever(std::vector<int64_t>{INT64_MAX}, {});
  const auto endless = *engine.load_file(folder + "/counter.onnx")->bind({{"steps", for_ever}}, options);
  CHECK(endless.submit() && !*endless.poll() && endless.submit().status() == EBB_BUSY);
}

static void adapters_and_settings(const ebb::Engine &engine) {
  const auto model = *engine.load_file(folder + "/adaptable.onnx");
  const std::vector<ebb::Input> inputs{{"x", ebb::Tensor(std::vector<float>(4, 1), {1, 4})}};
  ebb::RunOptions options;
  options.adapters = {*engine.load_adapter_file(folder + "/adapter1.onnx_adapter")};
  CHECK(first_of(*model.run(inputs), "y") == 1 && first_of(*model.run(inputs, options), "y") == 9);
  CHECK(engine.load_adapter_bytes("text", 4).status() == EBB_INVALID_MODEL);
  options.settings = {{"memory.enable_memory_arena_shrinkage", "no such device"}};
  CHECK(strstr(model.run(inputs, options).message(), "no such device"));
}

static void shared_engines(const ebb::Plugin &plugin) {
  ebb::EngineOptions options;
  options.share = "neighbours";
  options.threads = 2;
  auto first = *plugin.start(options);
  const auto model = *plugin.start(options)->load_file(iris_path());
  CHECK(first.info()->modules.at(0).base == plugin.start(options)->info()->modules.at(0).base);
  options.pool = EBB_POOL_PER_MODEL;
  CHECK(strstr(plugin.start(options).message(), "cannot join engine"));
  first = {};
  classify(model);
}

static void isolation(const ebb::Engine &engine) {
  CHECK(engine.info()->helper_pid > 0 && engine.info()->providers.back() == "CPUExecutionProvider");
  ebb::ModelOptions options;
  options.providers = {{"absent", {{"device_id", "0"}}}, "cpu"};
  const auto step = *engine.load_file(folder + "/step.onnx", options);
  CHECK(step.info()->providers == std::vector<std::string>{"CPUExecutionProvider"});
  options.providers.pop_back();
  CHECK(engine.load_file(iris_path(), options).status() == EBB_UNSUPPORTED);

  const auto x = *engine.create_region<float>(2), y = *engine.create_region<float>(2);
  x[1] = 5;
  ebb::RunOptions run;
  run.outputs = {{"y", ebb::Buffer(y, {2})}};
  CHECK(step.run({{"x", ebb::Tensor(x, {2})}}, run) && y[0] == 1 && y[1] == 6);
  CHECK(engine.create_region<float>(SIZE_MAX / 2).status() == EBB_OUT_OF_MEMORY);

  CHECK(kill(pid_t(engine.info()->helper_pid), SIGKILL) == 0);
  CHECK(step.memory().status() == EBB_CRASHED && step.memory());
}

static void sources_and_cache(const ebb::Plugin &plugin, const ebb::Engine &engine) {
  static char bytes[64 * KIB];
  const int fd = open(iris_path(), O_RDONLY);
  const ssize_t size = read(fd, bytes, sizeof bytes);
  classify(*engine.load_bytes(bytes, size));
  ebb::ModelOptions options;
  options.cache_dir = "cache";
  for (const bool again : {false, true}) CHECK(engine.load_fd(fd, 0, 0, options)->info()->prepared || !again);
  close(fd);
  int entries = 0;
  for (int i = 0; i < 2; i++)
    plugin.visit_cache("cache", [&](const ebb_cache_entry &) { return ++entries > 0; }).value();
  CHECK_INT(entries, ==, 1);
}

static void snapshots(const ebb::Plugin &plugin, const ebb::EngineOptions &of_engine) {
  ebb::ModelOptions options;
  options.cache_dir = "snapshots";
  options.snapshot = true;
  CHECK(plugin.start_model(of_engine, "missing.onnx", options).status() == EBB_IO);
  const auto [engine, model] = *plugin.start_model(of_engine, iris_path(), options);
  CHECK(model.info()->snapshot && classify(model) &&
        !engine.load_file(folder + "/step.onnx")->info()->snapshot);
  CHECK(classify(plugin.start_model(of_engine, iris_path())->model));
}

SCENARIO(every_call) {
  folder = arguments[0];
  take_baseline();
  failures();
  destruction_orders();
  shutdown_and_unload();
  auto plugin = *ebb::Plugin::load();
  engines_and_models(plugin);
  shared_engines(plugin);
  ebb::EngineOptions options;
  for (const uint32_t mode : {EBB_IN_PROCESS, EBB_OWN_PROCESS}) {
    options.isolation = mode;
    values_and_tokens(*plugin.start(options));
    type_names(*plugin.start(options));
    bindings(*plugin.start(options));
    adapters_and_settings(*plugin.start(options));
    sources_and_cache(plugin, *plugin.start(options));
    snapshots(plugin, options);
  }
  isolation(*plugin.start(options));
  options.provider_libraries = {"./missing.so"};
  CHECK(strstr(plugin.start(options).message(), "missing.so"));
  plugin.unload().value();
  CHECK_BASELINE();
}
