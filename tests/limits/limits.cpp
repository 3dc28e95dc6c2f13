// Memory limits, allocations that fail, and a system that refuses threads.

#include <dlfcn.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstdarg>

#include "engine.hpp"

static void refuse_a_large_batch(ebb_model model) {
  ebb_error error;
  CHECK_INT(run_batch(model, 256, 128, &error), ==, EBB_OUT_OF_MEMORY);
  printf("peak RSS %ld MiB: %s\n", peak_rss() / MIB, error.message);
  // The limit, the use and the request.
  CHECK(has(error.message, "256") && has(error.message, "limit") && has(error.message, "use"));
  CHECK_INT(peak_rss(), <, 320 * MIB);
  CHECK_INT(memory_of(model).scratch_bytes, <, MIB);
  check_minilm(model);
}

ENGINE_CASE(engine_limit) {
  auto options = engine_options();
  options.memory_limit = 256 * MIB;
  restart(options);
  CHECK_INT(memory_of(engine).limit_bytes, ==, 256 * MIB);
  refuse_a_large_batch(load(model_path("minilm")));
}

ENGINE_CASE(model_limit) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 256 * MIB;
  const ebb_model model = load(model_path("minilm"), options);
  CHECK_INT(memory_of(model).limit_bytes, ==, 256 * MIB);
  refuse_a_large_batch(model);
}

ENGINE_CASE(held_results_count_against_their_own_model) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 24 * MIB;
  const ebb_model capped = load(generated("fill"), options), free = load(generated("fill"));
  const Integers sixteen_mib({1}, 4 * MIB);
  const ebb_input input = sixteen_mib.as("shape");
  ebb_result held = run(capped, input), refused;
  FAILS(EBB_OUT_OF_MEMORY, "limit", run, capped, &input, 1, nullptr, &refused);
  for (int i = 0; i < 3; i++) run(free, input);
  OK(release_result, held);
  run(capped, input);
}

ENGINE_CASE(a_model_or_value_over_the_limit_is_refused_before_it_is_read) {
  auto options = engine_options();
  options.memory_limit = 32 * MIB;
  restart(options);
  const long before = peak_rss();
  ebb_model model;
  FAILS(EBB_OUT_OF_MEMORY, "limit", load_file, engine, model_path("kokoro"), nullptr, &model);
  CHECK_INT(peak_rss() - before, <, 64 * MIB);
  const Floats big({10 * MIB}, 1);
  const ebb_tensor view = big.view();
  ebb_value value;
  FAILS(EBB_OUT_OF_MEMORY, "limit", create_tensor, engine, &view, &value);
  check_iris(load(iris_path()));
}

ENGINE_CASE(a_100_gb_tensor_is_refused_with_default_options) {
  restart(sized<ebb_engine_options>());
  // More on a machine that has 100 GB.
  const int64_t count = std::max<int64_t>(25e9, memory_of(engine).limit_bytes / 2);
  ebb_model model = load(generated("fill"));
  ebb_result result;
  for (const Integers &shape : {Integers({1}, count), Integers({2}, int64_t{1} << 30)}) {
    const ebb_input input = shape.as("shape");
    FAILS(EBB_OUT_OF_MEMORY, "limit", run, model, &input, 1, nullptr, &result);
  }
  CHECK(is_filled(tensor_of(run(model, Integers({1}, 3).as("shape")), "y"), 3, 1));

  // Here the size is a constant, which the optimizer may try to fold during the load.
  if (count == 25e9) {
    ebb_status status = ebb->load_file(engine, generated("fill_100_gb").c_str(), nullptr, &model, nullptr);
    if (status == EBB_OK) status = ebb->run(model, nullptr, 0, nullptr, &result, nullptr);
    CHECK_INT(status, ==, EBB_OUT_OF_MEMORY);
  }
  CHECK_INT(peak_rss(), <, 128 * MIB);
}

ENGINE_CASE(one_large_tensor_is_refused_before_it_is_made) {
  auto options = engine_options();
  options.memory_limit = 16 * MIB;
  const Integers shape({1}, 100 * MIB);
  const ebb_input input = shape.as("shape");
  for (const char *version : {"1.20.1", "1.32.0"}) {
    restart_on(version, options);
    ebb_model model;
    ebb_result result;
    // The 400 MiB are an output, then a value between two nodes, then one that the optimizer may fold.
    FAILS(EBB_OUT_OF_MEMORY, "limit", run, load(generated("fill")), &input, 1, nullptr, &result);
    FAILS(EBB_OUT_OF_MEMORY, "limit", run, load(generated("fill_and_sum")), &input, 1, nullptr, &result);
    ebb_status status = ebb->load_file(engine, generated("fill_400_mib").c_str(), nullptr, &model, nullptr);
    if (status == EBB_OK) status = ebb->run(model, nullptr, 0, nullptr, &result, nullptr);
    CHECK_INT(status, ==, EBB_OUT_OF_MEMORY);
    CHECK_INT(memory_of(engine).peak_bytes, <=, 18 * MIB);
    CHECK_INT(peak_rss(), <, 96 * MIB);
  }
}

// Iris or quantized MiniLM, whose answers under pressure must be the ones it gives at ease.
struct Subject {
  std::string path;
  std::string answer;

  explicit Subject(std::string model) : path(std::move(model)) { CHECK_INT(use(load(path)), ==, EBB_OK); }

  ebb_status use(ebb_model model) {
    const bool iris = path == iris_path();
    const ebb_input flowers = iris_input();
    ebb_result result;
    const ebb_status status = iris ? ebb->run(model, &flowers, 1, nullptr, &result, nullptr)
                                   : run_batch(model, 2, 64, nullptr, &result);
    if (status != EBB_OK) return status;
    const ebb_tensor output = tensor_of(result, iris ? "output_label" : "last_hidden_state");
    // A short digest, because the baseline is checked while this is held.
    const std::string got = std::to_string(
        std::hash<std::string_view>{}({static_cast<const char *>(output.data), output.size_bytes}));
    if (answer.empty()) answer = got;
    CHECK(got == answer);
    OK(release_result, result);
    return status;
  }

  // Leaves `model` zero if the load is what failed.
  bool works(const ebb_model_options &options, ebb_model *model) {
    ebb_error error;
    ebb_status status = ebb->load_file(engine, path.c_str(), &options, model, &error);
    if (status == EBB_OK) status = use(*model);
    if (status != EBB_OK && status != EBB_OUT_OF_MEMORY) FAIL("status %d: %s", status, error.message);
    return status == EBB_OK;
  }
};

// Raises the limit until the model loads and runs, each time in a new cycle, and prints how far peak_bytes
// passed it. For a model's limit that is the engine's peak less its use before the load.
static void sweep(const std::string &path, uint32_t threads, uint64_t step_from) {
  Subject subject(path);
  for (const bool per_model : {false, true}) {
    long refusals = 0, worst = 0, worst_limit = 0;
    for (uint64_t limit = 1;; refusals++) {
      CHECK_INT(limit, <, 256 * MIB);
      auto options = engine_options();
      options.threads = threads;
      auto model_options = sized<ebb_model_options>();
      (per_model ? model_options.memory_limit : options.memory_limit) = limit;
      end_cycle();
      plugin = open_plugin();
      const ebb_status started = ebb->start(&options, &engine, nullptr);
      if (started == EBB_OK) {
        const long before = per_model ? memory_of(engine).live_bytes : 0;
        OK(reset_engine_peak, engine);
        ebb_model model;
        const bool works = subject.works(model_options, &model);
        const long over = long(memory_of(engine).peak_bytes) - before - long(limit);
        if (over > worst) {
          worst = over;
          worst_limit = limit;
        }
        if (works) break;
        if (per_model) check_iris(load(iris_path()));
      } else {
        CHECK_INT(started, ==, EBB_OUT_OF_MEMORY);
        close_plugin(plugin);
        CHECK_BASELINE();
        begin_cycle();
      }
      limit = std::max(step_from, exhaustive() ? limit + limit / 20 : limit + limit * 2 / 3);
    }
    printf("%u threads, %s limit: %ld refusals, largest overshoot %ld KiB at %ld KiB\n", threads,
           per_model ? "model" : "engine", refusals, worst / KIB, worst_limit / KIB);
    CHECK_INT(refusals, >, 0);
    CHECK_INT(worst, <=, 4 * MIB);
  }
}

ENGINE_CASE(sweep_the_limit_on_iris) {
  for (const uint32_t threads : {1, 2, 4}) sweep(iris_path(), threads, exhaustive() ? 4 * KIB : 64 * KIB);
}

ENGINE_CASE(sweep_the_limit_on_minilm) {
  for (const uint32_t threads : {1, 2, 4}) {
    if (exhaustive() || threads == 4)
      sweep(model_path("minilm_q"), threads, exhaustive() ? 256 * KIB : 2 * MIB);
  }
}

// Fails the first refusable allocation, then a later one, until a load and a run need fewer than that.
static void fail_in_turn(const std::string &path, long stride) {
  Subject subject(path);
  long in_loads = 0, in_runs = 0;
  for (long nth = 1, passes = 0; passes < 2; nth += stride) {
    CHECK_INT(nth, <, 10000);
    passes = 0;
    for (const bool lasting : {false, true}) {
      const std::string which = std::to_string(nth) + (lasting ? "+" : "");
      const ebb_pair setting{"ebb.fail_allocation", which.c_str()};
      auto options = sized<ebb_model_options>();
      options.settings = &setting;
      options.setting_count = 1;
      restart();
      ebb_model model;
      if (subject.works(options, &model)) {
        passes++;
      } else if (model.id) {
        in_runs++;
        CHECK_INT(subject.use(model), ==, lasting ? EBB_OUT_OF_MEMORY : EBB_OK);
      } else {
        in_loads++;
        check_iris(load(iris_path()));
      }
    }
  }
  printf("%ld refusals in loads, %ld in runs\n", in_loads, in_runs);
  CHECK_INT(in_runs, >, 0);
}

ENGINE_CASE(fail_each_allocation_of_iris) { fail_in_turn(iris_path(), 1); }
ENGINE_CASE(fail_each_allocation_of_minilm) { fail_in_turn(model_path("minilm_q"), exhaustive() ? 1 : 67); }

// Without a limit, workers would pack these weights, and could not report a refusal.
// Each limit has a process.
CASE(a_load_that_runs_out_of_address_space_says_so) {
  int refusals = 0;
  for (long limit = 380 * MIB; limit < 520 * MIB; limit += exhaustive() ? 2 * MIB : 20 * MIB) {
    pid_t child;
    if (forked(&child)) {
      const rlimit address_space{rlim_t(limit), rlim_t(limit)};
      CHECK(setrlimit(RLIMIT_AS, &address_space) == 0);
      open_plugin();
      auto options = sized<ebb_model_options>();
      options.weights = EBB_WEIGHTS_MAP;
      ebb_model model;
      _exit(ebb->load_file(start_engine(4), model_path("kokoro"), &options, &model, nullptr));
    }
    const int status = outcome_of(child);
    if (status != EBB_OK && status != EBB_OUT_OF_MEMORY) FAIL("status %d at %ld MiB", status, limit / MIB);
    refusals += status == EBB_OUT_OF_MEMORY;
  }
  CHECK_INT(refusals, >, 0);
}

static std::atomic<int> threads_allowed{1000};

extern "C" int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                              void *argument) {
  static const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return threads_allowed-- > 0 ? real(thread, attributes, start, argument) : EAGAIN;
}

ENGINE_CASE(refused_threads_mean_fewer_threads) {
  auto options = sized<ebb_model_options>();
  options.threads = 4;
  for (const int allowed : {0, 1}) {
    threads_allowed = allowed;
    logged.clear();
    const ebb_model model = load(model_path("minilm"), options);
    check_minilm(model);
    CHECK_INT(memory_of(model).threads, <=, allowed);
    CHECK(has(logged, "thread"));
    OK(release_model, model);
  }
}

static bool in_mock_cgroup;

extern "C" int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
  va_end(rest);
  return openat(AT_FDCWD, in_mock_cgroup && strcmp(path, "/proc/self/cgroup") == 0 ? "cgroup" : path, flags,
                mode);
}

// Making a real cgroup needs privilege, so the process is told that its cgroup is the working folder.
ENGINE_CASE(defaults_follow_the_cgroup) {
  char folder[4096];
  write_file("cgroup", "0::/../../.." + std::string(getcwd(folder, sizeof folder)) + "\n");
  write_file("cgroup.controllers", "cpu memory\n");
  write_file("cpu.max", "100000 100000\n");
  write_file("memory.max", std::to_string(300 * MIB) + "\n");
  in_mock_cgroup = true;
  restart(sized<ebb_engine_options>());
  CHECK_INT(memory_of(engine).limit_bytes, ==, 300 * MIB);
  CHECK_INT(memory_of(load(iris_path())).threads, ==, 0);
}
