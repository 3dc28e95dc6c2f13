// LoRA adapters and the runtime's own run settings.

#include "engine.hpp"

static const Floats ones({1, 4}, 1);

static ebb_adapter load_adapter(const std::string &name) {
  ebb_adapter adapter;
  OK(load_adapter_file, engine, generated(name, ".onnx_adapter").c_str(), &adapter);
  return adapter;
}

static ebb_run_options with(const ebb_adapter &adapter) {
  auto options = sized<ebb_run_options>();
  options.adapters = &adapter;
  options.adapter_count = 1;
  return options;
}

static bool gives(ebb_model model, const ebb_run_options &options, float y) {
  const ebb_result result = run(model, ones.as("x"), &options);
  const bool is_right = is_filled(tensor_of(result, "y"), 4, y);
  OK(release_result, result);
  return is_right;
}

static void check_adapters() {
  const ebb_model model = load(generated("adaptable"));
  const ebb_adapter first = load_adapter("adapter1");
  ebb_adapter second;
  {
    const std::string bytes = read_file(generated("adapter2", ".onnx_adapter"));
    OK(load_adapter_bytes, engine, bytes.data(), bytes.size(), &second);
  }
  helpers[0].start([&] {
    for (int i = 0; i < 200; i++) CHECK(gives(model, with(second), 17));
  });
  for (int i = 0; i < 200; i++)
    CHECK(gives(model, with(first), 9) && gives(model, sized<ebb_run_options>(), 1));
  helpers[0].finish();
}

ENGINE_CASE(each_run_has_its_own_adapter) {
  check_adapters();
  restart_on("1.20.1");
  check_adapters();
}

ENGINE_CASE(a_binding_keeps_its_adapter) {
  const ebb_model model = load(generated("adaptable"));
  const ebb_adapter adapter = load_adapter("adapter1");
  const ebb_run_options options = with(adapter);
  Floats y({1, 4}, 0);
  const ebb_binding binding = Bind{{ones.as("x")}, {y.into("y")}, EBB_BIND_BACKGROUND, {}, options}.to(model);
  OK(release_adapter, adapter);
  OK(submit, binding);
  OK(wait, binding);
  CHECK(is_filled(y.view(), 4, 9));
  const ebb_input input = ones.as("x");
  ebb_result result;
  FAILS(EBB_INVALID_HANDLE, "adapter", run, model, &input, 1, &options, &result);
}

ENGINE_CASE(a_bad_adapter_is_refused_and_the_engine_goes_on) {
  ebb_adapter adapter;
  FAILS(EBB_IO, "missing.onnx_adapter", load_adapter_file, engine, "missing.onnx_adapter", &adapter);
  FAILS(EBB_INVALID_MODEL, ".onnx_adapter", load_adapter_file, engine, iris_path(), &adapter);
  const std::string bytes = read_file(generated("adapter1", ".onnx_adapter"));
  for (size_t size = 1; size < bytes.size() - 16; size += 7) {
    FAILS(EBB_INVALID_MODEL, "", load_adapter_bytes, engine, bytes.data(), size, &adapter);
  }

  std::string longer = bytes;
  const int64_t shape[] = {4, 2};
  longer[bytes.find(std::string(reinterpret_cast<const char *>(shape), sizeof shape)) + 9] = 1;
  FAILS(EBB_INVALID_MODEL, "parameter \"a\" does not fit", load_adapter_bytes, engine, longer.data(),
        longer.size(), &adapter);

  adapter = load_adapter("adapter1");
  const ebb_run_options options = with(adapter);
  const ebb_input input = ones.as("x");
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "", run, load(generated("step")), &input, 1, &options, &result);
  FAILS(EBB_INVALID_ARGUMENT, "is also an input", run, load(generated("echo")), &input, 1, &options, &result);
  CHECK(gives(load(generated("adaptable")), options, 9));
}

ENGINE_CASE(a_setting_reaches_the_runtime_for_one_run) {
  const ebb_model model = load(generated("adaptable"));
  const ebb_input input = ones.as("x");
  ebb_pair setting{"memory.enable_memory_arena_shrinkage", "no such device"};
  auto options = sized<ebb_run_options>();
  options.settings = &setting;
  options.setting_count = 1;
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "no such device", run, model, &input, 1, &options, &result);
  CHECK(gives(model, sized<ebb_run_options>(), 1));
  setting = {"disable_synchronize_execution_providers", "1"};
  CHECK(gives(model, options, 1));
  setting.value = nullptr;
  FAILS(EBB_INVALID_ARGUMENT, "setting", run, model, &input, 1, &options, &result);
}
