// Execution providers: OpenVINO's, which is built into its runtime, and that of device.c, which is a plugin
// library.

#include "isolation.hpp"

struct Providers {
  std::vector<ebb_provider> list;
  ebb_model_options raw = sized<ebb_model_options>();

  const ebb_model_options *options() {
    raw.providers = list.data();
    raw.provider_count = list.size();
    return &raw;
  }
  ebb_model load(const std::string &path) { return ::load(path, *options()); }
  void fail_to_load(const std::string &path, ebb_status status, const char *text) {
    ebb_model model;
    FAILS(status, text, load_file, engine, path.c_str(), options(), &model);
  }
};

static const ebb_provider CPU{"cpu", nullptr, 0}, CUDA{"cuda", nullptr, 0}, MOCK{"mock", nullptr, 0};

template <class Info>
static std::string providers_in(const Info &info) {
  std::string names;
  for (size_t i = 0; i < info.provider_count; i++) names = names + (i ? " " : "") + info.providers[i];
  return names;
}

static void restart_with_openvino(ebb_engine_options options = engine_options()) {
  const std::string runtime =
      required_env("EBB_FIXTURES") + std::string("/openvino-1.24.1/libonnxruntime.so.1.24.1");
  options.runtime_path = runtime.c_str();
  restart(options);
}

ENGINE_CASE(openvino_runs_minilm_also_after_a_crash) {
  restart_with_openvino();
  CHECK(providers_in(engine_info_of(engine)) == "OpenVINOExecutionProvider CPUExecutionProvider");
  // By default it computes in bfloat16 on a processor that has that.
  const ebb_pair options[] = {{"device_type", "CPU"},
                              {"load_config", R"({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})"}};
  const ebb_model model = Providers{{{"openvino", options, COUNT(options)}}}.load(model_path("minilm"));
  CHECK(providers_in(info_of(model)) == "OpenVINOExecutionProvider");
  check_minilm(model);
  CHECK_INT(count_mappings("libopenvino_intel_cpu_plugin"), >, 0);
  replace_helper();
  check_minilm(model);
  check_both_models(engine);
  // What OpenVINO keeps of a model that had no limit does not count against one that has.
  OK(release_model, model);
  auto limited = sized<ebb_model_options>();
  limited.memory_limit = 16 * MIB;
  check_iris(load(iris_path(), limited));

  const ebb_pair absent{"device_type", "TIDE"};
  Providers{{{"OpenVINOExecutionProvider", &absent, 1}}}.fail_to_load(model_path("minilm"), EBB_UNSUPPORTED,
                                                                      "cannot run");
}

ENGINE_CASE(a_limit_holds_for_what_a_provider_takes) {
  auto options = engine_options();
  options.memory_limit = 64 * MIB;
  restart_with_openvino(options);
  const ebb_pair on_cpu{"device_type", "CPU"};
  Providers{{{"openvino", &on_cpu, 1}}}.fail_to_load(model_path("minilm"), EBB_OUT_OF_MEMORY, "limit");
  check_iris(load(iris_path()));
}

ENGINE_CASE(the_cpu_stands_in_only_if_it_is_listed_and_never_silently) {
  Providers{{CUDA}}.fail_to_load(iris_path(), EBB_UNSUPPORTED, "has only");
  Providers{{CPU, CUDA}}.fail_to_load(iris_path(), EBB_INVALID_ARGUMENT, "last");
  Providers{{{nullptr, nullptr, 0}}}.fail_to_load(iris_path(), EBB_INVALID_ARGUMENT, "name");
  check_iris(Providers{{CPU}}.load(iris_path()));
  CHECK(logged.empty());
  const ebb_model model = Providers{{CUDA, CPU}}.load(iris_path());
  CHECK(has(logged, "without provider \"cuda\"") && providers_in(info_of(model)) == "CPUExecutionProvider");
  check_iris(model);
}

ENGINE_SCENARIO(in_process) {
  check_iris(Providers{{CPU}}.load(iris_path()));
  Providers{{CUDA, CPU}}.fail_to_load(iris_path(), EBB_UNSUPPORTED, "isolation = EBB_OWN_PROCESS");
  auto options = engine_options();
  const char *library = "libprovider.so";
  options.provider_libraries = &library;
  options.provider_library_count = 1;
  ebb_engine refused;
  FAILS(EBB_UNSUPPORTED, "isolation = EBB_OWN_PROCESS", start, &options, &refused);
  restart_with_openvino();
  check_both_models(engine);
}

// For the scenarios whose arguments are the library of device.c and a runtime's version.
static void restart_with_mock() {
  auto options = engine_options();
  options.provider_libraries = arguments;
  options.provider_library_count = 1;
  restart_on(arguments[1], options);
}

ENGINE_SCENARIO(plugin_library) {
  restart_with_mock();
  CHECK(has(providers_in(engine_info_of(engine)), "MockExecutionProvider CPUExecutionProvider"));
  const Floats x({3}, 2);
  const ebb_pair gain{"gain", "10"}, dead{"gain", "0"}, first{"ebb.device", "0"}, second{"ebb.device", "1"};
  const ebb_model plain = Providers{{CUDA, {"mock", &first, 1}}}.load(generated("negate"));
  const ebb_model loud = Providers{{{"MOCK", &gain, 1}, CPU}}.load(generated("negate"));
  CHECK(providers_in(info_of(plain)) == "MockExecutionProvider" &&
        providers_in(info_of(loud)) == "MockExecutionProvider");
  for (int round = 0; round < 2; round++, replace_helper()) {
    CHECK(is_filled(tensor_of(run(plain, x.as("x")), "y"), 3, -2));
    CHECK(is_filled(tensor_of(run(loud, x.as("x")), "y"), 3, -20));
  }
  Providers{{{"mock", &second, 1}}}.fail_to_load(generated("negate"), EBB_INVALID_ARGUMENT, "1 devices");
  Providers{{{"mock", &dead, 1}}}.fail_to_load(generated("negate"), EBB_RUNTIME_UNAVAILABLE,
                                               "does not start");
  logged.clear();
  CHECK(is_filled(
      tensor_of(run(Providers{{{"mock", &dead, 1}, CPU}}.load(generated("negate")), x.as("x")), "y"), 3, -2));
  CHECK(has(logged, "does not start"));

  logged.clear();
  Providers{{MOCK}}.fail_to_load(generated("negate_and_step"), EBB_UNSUPPORTED,
                                 "end the providers with \"cpu\"");
  const ebb_model split = Providers{{MOCK, CPU}}.load(generated("negate_and_step"));
  CHECK(providers_in(info_of(split)) == "MockExecutionProvider CPUExecutionProvider" && has(logged, "alone"));
  CHECK(is_filled(tensor_of(run(split, x.as("x")), "y"), 3, -1));
}

ENGINE_SCENARIO(state_on_a_device) {
  restart_with_mock();
  const ebb_pair gain{"gain", "2"};
  const ebb_model model = Providers{{{"mock", &gain, 1}}}.load(generated("negate"));
  const Floats x({3}, 1);
  const ebb_binding binding = Bind{{x.as("x")}, {}, 0, {{"y", "x"}}}.to(model);
  for (int step = 0; step < 10; step++) OK(run_bound, binding);
  const ebb_result result = result_of(binding);
  CHECK(read_file("copies") == "T");
  CHECK(is_filled(tensor_of(result, "y"), 3, 1024) && read_file("copies") == "TF");

  OK(run_bound, binding);
  const ebb_input on_device{"x", {}, value_of(result_of(binding), "y")};
  CHECK(is_filled(tensor_of(run(model, on_device), "y"), 3, 4096) && read_file("copies") == "TFF");
  CHECK(is_filled(tensor_of(run(load(generated("step")), on_device), "y"), 3, -2047));
  CHECK(is_filled(tensor_of(run(load(generated("echo")), on_device), "x"), 3, -2048));
  ebb_value sequence;
  OK(create_sequence, engine, 0, &on_device.value, 1, &sequence);
  read_all(sequence);
}
