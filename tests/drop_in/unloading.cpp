// Unloading, exiting and forking, with all that a client may have left behind.

#include <atomic>
#include <thread>

#include "client.hpp"

static void careless_cycle() {
  open_library();
  {
    Ort::Session session(leaked_env(), iris_path(), Ort::SessionOptions());
    run_iris(session);
  }
  close_library();
}

// Prints whether the process is at its baseline after the first cycle and after the last.
SCENARIO(cycles) {
  take_baseline();
  careless_cycle();
  printf("%d", at_baseline());
  for (int left = atoi(arguments[0]) - 1; left > 0; left--) careless_cycle();
  printf("%d", at_baseline());
}

static void count_line(void *lines, OrtLoggingLevel, const char *, const char *, const char *, const char *) {
  ++*static_cast<int *>(lines);
}

CLIENT(leaks_everything) {
  Ort::ThreadingOptions pools;
  pools.SetGlobalIntraOpNumThreads(3).SetGlobalInterOpNumThreads(2);
  Ort::Env env(pools), second_reference;
  Ort::SessionOptions own = with_threads(3), shared, parallel = with_threads(2);
  shared.DisablePerSessionThreads();
  parallel.SetExecutionMode(ORT_PARALLEL).SetInterOpNumThreads(2).EnableProfiling("profile");
  for (Ort::SessionOptions *options : {&own, &shared, &parallel}) {
    Ort::Session session(env, model_path("minilm"), *options);
    run_minilm(session);
    Ort::IoBinding(session).release();
    Ort::Allocator(session, cpu()).release();
    session.release();
    options->release();
  }
  const int64_t large = 50 * MIB;
  Ort::Value::CreateTensor<uint8_t>(Ort::AllocatorWithDefaultOptions(), &large, 1).release();
  CHECK(Ort::AllocatorWithDefaultOptions().Alloc(100));
  env.release();
  second_reference.release();
}

// By then the host's destructors have run, so its logger may be gone.
SCENARIO(nothing_is_logged_while_unloading) {
  static int lines;
  open_library();
  Ort::Env &env = leaked_env(ORT_LOGGING_LEVEL_VERBOSE, "test", count_line, &lines);
  Ort::Session(env, iris_path(), with_threads(2).SetLogSeverityLevel(0).EnableProfiling("profile").Clone())
      .release();
  CHECK_INT(std::exchange(lines, 0), >, 0);
  close_library();
  CHECK_INT(lines, ==, 0);
}

CLIENT(releasing_a_model_returns_its_memory) {
  Ort::Env env;
  const long before = take_snapshot().anonymous_bytes;
  for (int round = 0; round < 2; round++) {
    {
      Ort::Session session(env, model_path("minilm"), Ort::SessionOptions());
      run_minilm(session, MINILM_MAX_TOKENS);
      CHECK_INT(take_snapshot().anonymous_bytes - before, >, 80 * MIB);
    }
    const long left = take_snapshot().anonymous_bytes - before;
    printf("%ld KiB more than before the load\n", left / KIB);
    CHECK_INT(left, <=, 8 * MIB);
  }
}

static void shrink_after_a_run(Ort::Env &env, const Ort::SessionOptions &options) {
  Ort::Session session(env, small("fill_and_sum.onnx").c_str(), options);
  std::vector<int64_t> shape{10 << 20};
  const Ort::Value value = wrap(shape);
  const char *input = "shape", *output = "sum";
  const long before = take_snapshot().anonymous_bytes;
  Ort::RunOptions shrinking;
  shrinking.AddConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0");
  session.Run(Ort::RunOptions(), &input, &value, 1, &output, 1);
  CHECK_INT(take_snapshot().anonymous_bytes - before, >, 30 * MIB);
  session.Run(shrinking, &input, &value, 1, &output, 1);
  CHECK_INT(take_snapshot().anonymous_bytes - before, <, 4 * MIB);
}

CLIENT(a_run_can_ask_for_its_memory_back) {
  Ort::Env env;
  Ort::SessionOptions options = with_threads(1);
  shrink_after_a_run(env, options);
  env.CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg(0, 1, -1, -1));
  options.AddConfigEntry("session.use_env_allocators", "1");
  shrink_after_a_run(env, options);
}

static std::atomic<bool> is_in_constructor;

// constructor.c calls this from a constructor, and so with the system linker's lock.
extern "C" __attribute__((visibility("default"))) void in_constructor() {
  is_in_constructor = true;
  sleep_ms(200);
  base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
}

SCENARIO(starts_beside_a_constructor_that_starts_it_too) {
  alarm(120);
  library = dlopen(required_env("CLIENT_LIBRARY"), RTLD_NOW);
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  std::thread other([] { CHECK(dlopen(arguments[0], RTLD_NOW)); });
  while (!is_in_constructor) sleep_ms(1);
  const OrtApiBase *own = get_base();
  other.join();
  CHECK(own == base && own->GetApi(17));
  close_library();
  CHECK_INT(count_mappings(required_env("EBB_RUNTIME")), ==, 0);
}

// Its destructor runs at exit, after those of whatever is made later.
struct Statics {
  Ort::Env env;
  Ort::Session session{env, iris_path(), with_threads(2)};
  ~Statics() {
    run_iris(session);
    puts("ran at exit");
  }
};

SCENARIO(exits_with_statics_and_runs_under_way) {
  open_library();
  static Statics statics;
  auto *env = new Ort::Env;
  auto *session = new Ort::Session(*env, model_path("minilm"), with_threads(2));
  static std::atomic<int> runs;
  for (int i = 0; i < 2; i++) {
    std::thread([=] {
      for (;; runs++) run_minilm(*session);
    }).detach();
  }
  while (runs < 4) sleep_ms(1);
}

SCENARIO(unloads_in_an_exit_handler) {
  take_baseline();
  atexit([] {
    close_library();
    CHECK_BASELINE();
    puts("unloaded");
  });
  open_library();
  Ort::Session(leaked_env(), iris_path(), with_threads(2)).release();
}

// A daemon gets its table before it forks, and a server may load its models first too.
CLIENT(goes_on_in_a_forked_child) {
  Ort::Env env;
  Ort::Session alone(env, iris_path(), with_threads(1)), with_workers(env, iris_path(), with_threads(2));
  pid_t child;
  if (forked(&child)) {
    run_iris(alone);
    Ort::Session own(env, model_path("minilm"), with_threads(2));
    run_minilm(own);
    exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
  run_iris(with_workers);
}

// A worker that is still starting holds locks, and on a busy machine it starts late.
SCENARIO(forks_right_after_a_load) {
  open_library();
  Ort::Env &env = leaked_env();
  const std::string path = small("step.onnx");
  std::vector<Ort::Session> sessions;
  for (int round = 0; round < 40; round++) {
    sessions.emplace_back(env, path.c_str(), with_threads(8));
    pid_t child;
    if (forked(&child)) {
      alarm(20);
      Ort::Session own(env, path.c_str(), with_threads(2));
      _exit(run_xy(own, {1}) != 2);
    }
    CHECK_INT(outcome_of(child), ==, 0);
  }
}
