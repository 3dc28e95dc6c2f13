// Each option of an engine and of a model has its effect, and a bad value is refused.

#include <sched.h>
#include <sys/resource.h>

#include "engine.hpp"

static std::vector<int> workers() {
  std::vector<int> ids;
  const std::string tasks = runtime_file("task/");
  for (const std::string &id : list_folder(tasks)) {
    if (read_file(tasks + id + "/comm") == "ebb-worker\n") ids.push_back(std::stoi(id));
  }
  return ids;
}

static cpu_set_t cpus_of(int thread) {
  cpu_set_t set;
  CHECK(sched_getaffinity(thread, sizeof set, &set) == 0);
  return set;
}

static uint32_t last_cpu() {
  const cpu_set_t allowed = cpus_of(0);
  uint32_t cpu = CPU_SETSIZE - 1;
  while (!CPU_ISSET(cpu, &allowed)) cpu--;
  return cpu;
}

ENGINE_CASE(thread_counts) {
  const long idle = take_snapshot().threads;
  auto options = sized<ebb_model_options>();
  long started = 0;
  for (uint32_t threads : {1, 0, 5}) {
    options.threads = threads;
    const ebb_model model = load(iris_path(), options);
    check_iris(model);
    const long own = (threads ? threads : 2) - 1;
    started += own;
    CHECK_INT(memory_of(model).threads, ==, own);
    CHECK_INT(memory_of(engine).threads, ==, started);
    CHECK_INT(take_snapshot().threads - idle, ==, started);
  }
}

ENGINE_CASE(default_threads_follow_affinity) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(last_cpu(), &one);
  for (Helper &helper : helpers) {
    helper.start([&] { CHECK(sched_setaffinity(0, sizeof one, &one) == 0); });
    helper.finish();
  }
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  restart(sized<ebb_engine_options>());
  auto info = sized<ebb_engine_info>();
  OK(engine_info, engine, &info);
  CHECK_INT(info.threads, ==, 1);
  check_iris(load(iris_path()));
  CHECK(workers().empty());
}

ENGINE_CASE(priority_and_affinity_of_workers) {
  const uint32_t cpu = last_cpu();
  const cpu_set_t own_cpus = cpus_of(0);
  const int own_nice = getpriority(PRIO_PROCESS, 0);
  auto options = engine_options();
  options.threads = 3;
  options.thread_nice = 4;
  options.cpus = &cpu;
  options.cpu_count = 1;
  restart(options);
  check_iris(load(iris_path()));
  // A worker may set itself up after the load returns.
  const auto ready = [&](int worker) {
    const cpu_set_t set = cpus_of(worker);
    return CPU_COUNT(&set) == 1 && CPU_ISSET(cpu, &set) &&
           getpriority(PRIO_PROCESS, worker) == std::min(own_nice + 4, 19);
  };
  for (int tries = 0;; tries++, sleep_ms(5)) {
    const std::vector<int> ids = workers();
    if (std::count_if(ids.begin(), ids.end(), ready) == 2) break;
    CHECK_INT(tries, <, 1000);
  }
  const cpu_set_t after = cpus_of(0);
  CHECK(CPU_EQUAL(&after, &own_cpus) && getpriority(PRIO_PROCESS, 0) == own_nice);
}

ENGINE_CASE(log_levels) {
  check_iris(load(iris_path()));
  if (!logged.empty()) FAIL("iris logged %s", logged.c_str());
  auto options = engine_options();
  options.log_level = EBB_LOG_INFO;
  restart(options);
  check_iris(load(iris_path()));
  CHECK(has(logged, "ebb: ") && has(logged, "onnxruntime: "));
}

// Runs a model whose input is x, and returns its profile, which names each operator that ran.
static std::string profile(const char *name, ebb_model_options options) {
  options.profile_prefix = "trace";
  const ebb_model model = load(generated(name), options);
  run(model, Floats({1}, 1).as("x"));
  char path[4096];
  FAILS(EBB_INVALID_ARGUMENT, "", end_profiling, model, path, 8);
  OK(end_profiling, model, path, sizeof path);
  CHECK(has(path, "trace") && has(path, ".json"));
  const std::string trace = read_file(path);
  CHECK(unlink(path) == 0 && has(trace, "\"Add\"") && has(trace, "model_run"));
  return trace;
}

ENGINE_CASE(optimization_levels_show_in_the_profile) {
  auto options = sized<ebb_model_options>();
  for (options.optimization = 0; options.optimization <= EBB_OPTIMIZE_ALL; options.optimization++) {
    CHECK_INT(has(profile("foldable", options), "\"Neg\""), ==, options.optimization == EBB_OPTIMIZE_NONE);
  }
  char path[4096];
  FAILS(EBB_INVALID_ARGUMENT, "profile_prefix", end_profiling, load(iris_path()), path, sizeof path);
}

ENGINE_CASE(settings_reach_the_runtime) {
  const ebb_pair setting{"optimization.disable_specified_optimizers", "ConstantFolding"};
  auto options = sized<ebb_model_options>();
  options.settings = &setting;
  options.setting_count = 1;
  CHECK(has(profile("foldable", options), "\"Neg\""));
}

ENGINE_CASE(free_dimensions) {
  const ebb_number batch{"batch", 3};
  auto options = sized<ebb_model_options>();
  options.dimensions = &batch;
  options.dimension_count = 1;
  const ebb_model model = load(generated("arithmetic"), options);
  CHECK_INT(info_of(model).inputs[0].value_type->shape[0], ==, 3);
  CHECK(is_filled(tensor_of(run(model, Floats({3, 4}, 1).as("x")), "sum"), 12, 2));
  const Floats two_rows({2, 4}, 1);
  const ebb_input input = two_rows.as("x");
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "3", run, model, &input, 1, nullptr, &result);
}

// Applies assignments to default options, which must then be refused with a message that has `text`.
#define REFUSED_AT_START(text, ...)                             \
  do {                                                          \
    auto options = sized<ebb_engine_options>();                 \
    __VA_ARGS__;                                                \
    ebb_engine other;                                           \
    FAILS(EBB_INVALID_ARGUMENT, text, start, &options, &other); \
  } while (0)

#define REFUSED_AT_LOAD(text, ...)                                                       \
  do {                                                                                   \
    auto options = sized<ebb_model_options>();                                           \
    __VA_ARGS__;                                                                         \
    ebb_model model;                                                                     \
    FAILS(EBB_INVALID_ARGUMENT, text, load_file, engine, iris_path(), &options, &model); \
  } while (0)

ENGINE_CASE(bad_options) {
  const uint32_t no_such_cpu = 1000000;
  REFUSED_AT_START("threads", options.threads = 1025);
  REFUSED_AT_START("thread_nice", options.thread_nice = 20);
  REFUSED_AT_START("thread_nice", options.thread_nice = -21);
  REFUSED_AT_START("cpus", options.cpu_count = 1);
  REFUSED_AT_START("1000000", options.cpus = &no_such_cpu; options.cpu_count = 1);

  REFUSED_AT_LOAD("weights", options.weights = 2);
  REFUSED_AT_LOAD("threads", options.threads = 1025);
  REFUSED_AT_LOAD("optimization", options.optimization = 5);
  REFUSED_AT_LOAD("dimensions", options.dimension_count = 1);
  REFUSED_AT_LOAD("settings", options.setting_count = 1);
  REFUSED_AT_LOAD("operator_libraries", options.operator_library_count = 1);
  for (const ebb_number &size : {ebb_number{"n", -2}, ebb_number{nullptr, 1}}) {
    REFUSED_AT_LOAD("", options.dimensions = &size; options.dimension_count = 1);
  }
  for (const ebb_pair &pair : {ebb_pair{"ebb.weights_threshold", "big"}, {"ebb.fail_allocation", "+"}}) {
    REFUSED_AT_LOAD(pair.key, options.settings = &pair; options.setting_count = 1);
  }
  const ebb_pair unknown{"ebb.unheard_of", "1"};
  auto newer = sized<ebb_model_options>();
  newer.settings = &unknown;
  newer.setting_count = 1;
  ebb_model model;
  FAILS(EBB_UNSUPPORTED, unknown.key, load_file, engine, iris_path(), &newer, &model);
  check_iris(load(iris_path()));
}

ENGINE_CASE(a_size_that_fixes_no_dimension_gets_a_warning) {
  auto options = sized<ebb_model_options>();
  options.dimension_count = 1;
  const auto warning = [&](const char *name, const char *suffix = ".onnx") {
    const ebb_number size{name, 3};
    options.dimensions = &size;
    logged.clear();
    load(generated("arithmetic", suffix), options);
    return logged;
  };
  CHECK(has(warning("rows", ".ort"), "the model has \"batch\""));
  CHECK(has(warning("batch", ".ort"), "\"batch\" is ignored"));
  for (const char *cache : {(const char *)nullptr, "cache", "cache"}) {
    options.cache_dir = cache;
    CHECK(has(warning("batchsize"), "\"batchsize\" is ignored") && has(logged, "the model has \"batch\""));
    CHECK(warning("batch").empty());
  }
}

ENGINE_CASE(a_setting_gives_the_folder_of_external_data) {
  const std::string path = generated("external1/model"), bytes = read_file(path),
                    other = generated("external2", "");
  const ebb_pair setting{"session.model_external_initializers_file_folder_path", other.c_str()};
  auto options = sized<ebb_model_options>();
  options.settings = &setting;
  options.setting_count = 1;
  for (const std::string version : {"1.22.1", "1.28.0", "1.32.0"}) {
    restart_on(version);
    // Plain 1.22 heeds it only for bytes.
    check_heavy(load(path, options), version == "1.22.1" ? 1 : 2);
    ebb_model model;
    OK(load_bytes, engine, bytes.data(), bytes.size(), &options, &model);
    check_heavy(model, 2);
  }
}

ENGINE_CASE(a_setting_saves_an_optimized_model_that_loads) {
  const ebb_pair settings[] = {{"session.optimized_model_filepath", "saved.onnx"},
                               {"session.optimized_model_external_initializers_file_name", "saved.bin"}};
  auto options = sized<ebb_model_options>();
  options.settings = settings;
  options.cache_dir = "cache";
  // Without the second setting, the saved model goes on referring to the original's external data.
  CHECK(mkdir("data", 0755) == 0);
  write_file("data/w.bin", read_file(generated("stored/data/w", ".bin")));
  for (const std::string version : {"1.20.1", "1.28.0", "1.32.0"}) {
    restart_on(version);
    for (options.setting_count = 1; options.setting_count <= 2; options.setting_count++) {
      for (const char *name : {"stored/inline", "stored/below"}) {
        load(generated(name), options);
        CHECK(is_filled(tensor_of(run(load("saved.onnx"), Floats({1, 1024}, 1).as("x")), "y"), 1024, 4));
        CHECK(unlink("saved.onnx") == 0);
      }
    }
  }
}
