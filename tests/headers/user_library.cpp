// A library of a user's, such as a plugin of some application, with every part of the C++ headers in its
// code. It uses nothing else of the standard library, so any symbol that pins it comes from the header.

#include <ebb_on_demand.hpp>

struct Half {
  uint16_t bits;
};

template <>
inline constexpr int32_t ebb::dtype_of<Half> = EBB_FLOAT16;

static const float FLOWER[] = {6.1f, 2.8f, 4.7f, 1.2f};

// The flower's class. It is the only function that is run.
extern "C" int64_t classify(const char *path) {
  const auto model = *ebb::Plugin::load()->start()->load_file(path);
  const auto labels = *model.run({{"input", ebb::Tensor(FLOWER, {1, 4})}})->tensor("output_label");
  return labels.as<float>() ? -1 : labels.as<int64_t>().value()[0];
}

// Takes the addresses, so that no optimizer can leave its arguments out.
template <class... Values>
static void keep(const Values &...values) {
  for (const void *address : {static_cast<const void *>(&values)...})
    asm volatile("" : : "r"(address) : "memory");
}

template <class T>
static void use_tensors_of() {
  T array[2]{};
  const ebb::Tensor tensor(array, {2});
  auto elements = tensor.as<T>();
  keep(ebb::dtype_of<T>, ebb::Buffer(array, {2}).get(), tensor.get(), tensor.shape(), tensor.dtype());
  keep(tensor.data(), tensor.size_bytes(), elements.error(), elements.status(), elements.message());
  keep(elements->data(), elements->size(), elements->empty(), elements->begin(), elements->end(),
       (*elements)[0]);
}

void use_tensors() {
  use_tensors_of<bool>();
  use_tensors_of<uint8_t>();
  use_tensors_of<float>();
  use_tensors_of<double>();
  use_tensors_of<Half>();
  keep(ebb::dtype_of<ebb_bytes>, ebb::Tensor(std::vector<float>(4), {4}));
  keep(ebb::Tensor::of_strings({"a"}, {1}).strings());
}

void use_plugin(ebb::Plugin plugin, ebb::EngineOptions options) {
  options.log = [](const ebb_log_event &) {};
  keep(plugin.start(options), plugin.find_runtime(), plugin.api(), bool(plugin), ebb::EngineOptions(options));
  keep(plugin.visit_cache("cache", [](const ebb_cache_entry &) { return false; }));
  plugin.unload().value();
}

void use_engine(const ebb::Engine &engine, ebb::ModelOptions options, const ebb::Tensor &tensor) {
  options.progress = [](const ebb_progress &) {};
  options.token = *engine.create_token();
  keep(engine.load_fd(0, 0, 0, options), engine.load_bytes("", 0, options), ebb::ModelOptions(options));
  keep(engine.create_sequence({*engine.create_map(tensor, tensor), *engine.create_tensor(tensor)}));
  keep(engine.info(), engine.memory(), engine.reset_peak(), engine.trim(), engine.get(), engine.shutdown());
  keep(options.token.cancel(), engine.load_adapter_file(""), engine.load_adapter_bytes("", 0));
}

void use_model(const ebb::Model &model, ebb::RunOptions options, const ebb::Value &state) {
  options.outputs = {"y", {"z", ebb::Buffer()}};
  options.timeout = std::chrono::milliseconds(1);
  const auto value = *model.run({{"state", state}}, options)->value("y");
  keep(value.info(), value.tensor(), value.element(0));
  keep(ebb::ModelInfo(*model.info()), model.memory(), model.reset_peak(), model.end_profiling());
}

void use_binding(const ebb::Model &model, ebb::BindOptions options, const ebb::Tensor &tensor) {
  options.feedback = {{"y", "x"}};
  const ebb::Binding binding = *model.bind({{"x", tensor}}, options);
  keep(binding.run(), binding.submit(), binding.poll(), binding.wait(), binding.descriptor());
  keep(binding.result(), binding.rebind({{"x", tensor}}, {"y"}), ebb::BindOptions(options));
}

void use_on_demand(const ebb::OnDemandOptions &options) {
  const ebb::OnDemand model = *ebb::OnDemand::create("", options);
  keep(model.get(), model.run({}), model.swap(""), model.unload_if_idle(), model.is_loaded());
  keep(model.load_count(), model.path(), bool(model));
}
