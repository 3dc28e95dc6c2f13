// Libraries of custom operators. Each scenario's first argument is such a library.

#include <dlfcn.h>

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

// For the libraries that import them.
extern "C" int from_elsewhere() { return 1000; }
extern "C" int from_hook() { return 2000; }

static ebb_status try_to_load(ebb_engine into, const char *library, ebb_model *model, ebb_error *error) {
  auto options = sized<ebb_model_options>();
  options.operator_libraries = &library;
  options.operator_library_count = 1;
  return ebb->load_file(into, generated("custom").c_str(), &options, model, error);
}

static ebb_model load_counter(ebb_engine into, const char *library = arguments[0]) {
  ebb_model model;
  ebb_error error;
  if (try_to_load(into, library, &model, &error) != EBB_OK) FAIL("%s", error.message);
  return model;
}

static void check_refused(ebb_engine into, const char *library, ebb_status status, const char *text) {
  ebb_model model;
  ebb_error error;
  CHECK_INT(try_to_load(into, library, &model, &error), ==, status);
  if (!has(error.message, text)) FAIL("%s", error.message);
}

static int count(ebb_model model) {
  return *static_cast<const float *>(tensor_of(run(model, Floats({1}, 0).as("x")), "y").data);
}

ENGINE_SCENARIO(is_each_engines_own) {
  for (int cycle = 0; cycle < 2; cycle++, restart()) {
    const size_t modules_before = engine_info_of(engine).module_count;
    const ebb_engine other = start_engine(2);
    const ebb_model first = load_counter(engine), second = load_counter(engine), apart = load_counter(other);
    CHECK(count(first) == 1 && count(second) == 2 && count(apart) == 1);
    CHECK_INT(memory_of(first).live_bytes, >, 16 * MIB);
    CHECK(dlopen(arguments[0], RTLD_LAZY | RTLD_NOLOAD) == nullptr);
    const ebb_engine_info info = engine_info_of(engine);
    CHECK(info.module_count == modules_before + 1 && has(info.modules[modules_before].path, "libcounter"));

    const Floats nothing({0}, 0);
    const ebb_input input = nothing.as("x");
    ebb_result result;
    FAILS(EBB_RUN_FAILED, "nothing to count", run, apart, &input, 1, nullptr, &result);
    OK(shutdown, other);
    CHECK_INT(count(first), ==, 3);
  }
}

ENGINE_SCENARIO(goes_with_an_engine_that_has_a_pool) {
  restart(sharing("all"));
  check_heavy(load(generated("heavy1")), 1);
  CHECK_INT(count(load_counter(engine)), ==, 1);
}

ENGINE_SCENARIO(counts_against_the_limit) {
  auto options = engine_options();
  options.memory_limit = 20 * MIB;
  restart(options);
  const Floats one({1}, 0);
  const ebb_input input = one.as("x");
  ebb_result result;
  FAILS(EBB_OUT_OF_MEMORY, "limit", run, load_counter(engine), &input, 1, nullptr, &result);
}

ENGINE_SCENARIO(is_linked_anew_when_its_file_is_replaced) {
  const std::string library = read_file(arguments[0]);
  for (int version = 0; version < 2; version++) {
    write_file("new.so", library);
    CHECK(rename("new.so", "operators.so") == 0);
    CHECK_INT(count(load_counter(engine, "./operators.so")), ==, 1);
  }
}

ENGINE_SCENARIO(fails_to_register) {
  putenv(const_cast<char *>("EBB_OPERATORS_FAIL=1"));
  // A helper has the environment of the engine's start.
  if (isolated()) restart();
  check_refused(engine, arguments[0], EBB_INVALID_ARGUMENT, "no licence");
}

ENGINE_CASE(a_library_without_operators_is_refused_and_holds_nothing_back) {
  for (const char *library : {"libm.so.6", ""}) {
    check_refused(engine, library, EBB_INVALID_ARGUMENT, "operator library");
  }
}

// The second argument is its first count.
ENGINE_SCENARIO(works_and_unloads) { CHECK_INT(count(load_counter(engine)), ==, atoi(arguments[1])); }

ENGINE_SCENARIO(survives_a_timeout_inside_its_kernel) {
  const ebb_model model = load_counter(engine);
  const Floats one({1}, 0);
  const ebb_input input = one.as("x");
  auto options = sized<ebb_run_options>();
  options.timeout_ms = 30;
  ebb_result result;
  FAILS(EBB_TIMED_OUT, "", run, model, &input, 1, &options, &result);
  CHECK_INT(count(model), >, 0);
  // One that the system linker has loaded never goes.
  _exit(0);
}

// No baseline after this, but at the exit the library's destructors must find the runtime.
[[noreturn]] static void check_that_the_runtime_stays(const char *warning) {
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK(has(logged, warning));
  CHECK(count_mappings("libcounter") > 0 && count_mappings("libonnxruntime") > 0);
  exit(0);
}

// The other arguments are its first count, and why it cannot be linked privately.
ENGINE_SCENARIO(is_left_to_the_system) {
  const ebb_model model = load_counter(engine);
  CHECK_INT(count(model), ==, atoi(arguments[1]));
  CHECK_INT(count(load_counter(engine)), >, atoi(arguments[1]));
  const ebb_engine other = start_engine(1);
  check_refused(other, arguments[0], EBB_UNSUPPORTED, "another engine");
  check_refused(other, arguments[0], EBB_UNSUPPORTED, arguments[2]);
  OK(shutdown, other);
  pid_t child;
  if (forked(&child)) {
    FAILS(EBB_FORKED, "fork", trim, engine);
    _exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
  check_that_the_runtime_stays("-fno-gnu-unique");
}

ENGINE_SCENARIO(shares_its_state_with_a_host_that_has_opened_it) {
  *static_cast<int *>(dlsym(dlopen(arguments[0], RTLD_NOW), "runs")) = 41;
  CHECK_INT(count(load_counter(engine)), ==, 42);
  check_that_the_runtime_stays("is still loaded");
}

ENGINE_SCENARIO(passes_from_engine_to_engine) {
  const ebb_engine other = start_engine(1);
  for (const ebb_engine user : {other, engine}) {
    const ebb_model model = load_counter(user);
    CHECK(is_filled(tensor_of(run(model, Floats({5}, 2).as("x")), "y"), 5, 6));
    check_refused(user.id == engine.id ? other : engine, arguments[0], EBB_UNSUPPORTED, "dlopen");
    OK(release_model, model);
  }
  OK(shutdown, other);
}

ENGINE_SCENARIO(leaves_a_thread) {
  count(load_counter(engine));
  check_that_the_runtime_stays("a thread of an operator library");
}
