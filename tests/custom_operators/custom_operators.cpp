// Libraries of custom operators, which the system linker loads. Each scenario's argument is such a library.

#include "engine.hpp"

ENGINE_SCENARIO(triple) {
  const std::string path = generated("custom");
  const char *library = "missing.so";
  ebb_model model;
  FAILS(EBB_INVALID_MODEL, "Triple", load_file, engine, path.c_str(), nullptr, &model);
  auto options = sized<ebb_model_options>();
  options.operator_libraries = &library;
  options.operator_library_count = 1;
  ebb_error error;
  CHECK(ebb->load_file(engine, path.c_str(), &options, &model, &error) != EBB_OK &&
        has(error.message, library));

  library = arguments[0];
  for (const char *cache : {static_cast<const char *>(nullptr), "cache", "cache"}) {
    options.cache_dir = cache;
    OK(release_model, load(path, options));
    model = load(path, options);
    CHECK(is_filled(tensor_of(run(model, Floats({5}, 2).as("x")), "y"), 5, 6));
    const Floats nothing({0}, 0);
    const ebb_input input = nothing.as("x");
    ebb_result result;
    FAILS(EBB_RUN_FAILED, "nothing to triple", run, model, &input, 1, nullptr, &result);
    CHECK_INT(count_mappings("libtriple"), >, 0);
    restart();
    CHECK_INT(count_mappings("libtriple"), ==, 0);
  }
}

static void use_library(const char *library) {
  auto options = sized<ebb_model_options>();
  options.operator_libraries = &library;
  options.operator_library_count = 1;
  check_iris(load(iris_path(), options));
}

ENGINE_SCENARIO(keeps_its_runtime) {
  use_library(arguments[0]);
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK(has(logged, "libpinned") && has(logged, "-fno-gnu-unique"));
  CHECK(count_mappings("libpinned") > 0 && count_mappings("libonnxruntime") > 0);
  exit(0);  // No baseline here, but the library's destructors must find the runtime.
}

static void check_refused(const char *library, const char *text) {
  auto options = sized<ebb_model_options>();
  options.operator_libraries = &library;
  options.operator_library_count = 1;
  ebb_model model;
  FAILS(EBB_INVALID_ARGUMENT, text, load_file, engine, iris_path(), &options, &model);
}

ENGINE_SCENARIO(keeps_its_runtime_after_failing_to_register) {
  setenv("EBB_OPERATORS_FAIL", "1", 1);
  check_refused(arguments[0], "no licence");
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK_INT(count_mappings("libonnxruntime"), >, 0);
  exit(0);
}

ENGINE_CASE(a_library_without_operators_is_refused_and_holds_nothing_back) {
  for (const char *library : {"libm.so.6", ""}) check_refused(library, "operator library");
}

ENGINE_SCENARIO(unloads) {
  use_library(arguments[0]);
  restart();
  CHECK_INT(count_mappings("libpinned"), ==, 0);
}
