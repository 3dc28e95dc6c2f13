// One pool of workers for all of an engine's models, and the thread that keeps their time.

#include "engine.hpp"

static ebb_engine_options pooled(uint32_t threads) {
  auto options = engine_options();
  options.pool = EBB_POOL_PER_ENGINE;
  options.threads = threads;
  return options;
}

static void check_one_pool() {
  const long with_pool = take_snapshot().threads;
  const ebb_model minilm = load(model_path("minilm")), one = load(generated("heavy1"));
  const ebb_model two = load(generated("heavy2"));
  helpers[0].start([&] { check_minilm(minilm); });
  helpers[1].start([&] { check_heavy(one, 1); });
  check_heavy(two, 2);
  helpers[0].finish();
  helpers[1].finish();
  CHECK_INT(take_snapshot().threads, ==, with_pool);
  CHECK_INT(memory_of(engine).threads, ==, 3);
  CHECK_INT(memory_of(minilm).threads, ==, 0);
  CHECK(!has(logged, "cannot tell"));
}

ENGINE_CASE(one_pool_serves_every_model) {
  restart(pooled(4));
  check_one_pool();
  restart_on("1.20.1", pooled(4));
  check_one_pool();
}

ENGINE_CASE(a_model_that_asks_for_other_threads_has_its_own) {
  restart(pooled(2));
  auto options = sized<ebb_model_options>();
  options.threads = 3;
  const ebb_model model = load(generated("heavy1"), options);
  check_heavy(model, 1);
  CHECK_INT(memory_of(model).threads, ==, 2);
  OK(release_model, model);
  CHECK_INT(memory_of(engine).threads, ==, 1);
}

ENGINE_CASE(a_shared_engine_can_give_each_model_workers) {
  auto options = sharing("all");
  options.pool = EBB_POOL_PER_MODEL;
  restart(options);
  CHECK_INT(memory_of(load(generated("heavy1"))).threads, ==, 1);
  options.pool = 3;
  ebb_engine other;
  FAILS(EBB_INVALID_ARGUMENT, "pool", start, &options, &other);
}

ENGINE_CASE(a_limit_holds_for_a_model_on_the_pool) {
  restart(pooled(2));
  auto options = sized<ebb_model_options>();
  options.memory_limit = 128 * MIB;
  const ebb_model model = load(model_path("minilm"), options);
  ebb_error error;
  CHECK_INT(run_batch(model, 64, 256, &error), ==, EBB_OUT_OF_MEMORY);
  check_minilm(model);
}

// How often the thread of this name has gone to sleep.
static long sleeps_of(const std::string &name) {
  for (const std::string &task : list_folder("/proc/self/task")) {
    const std::string status = read_file("/proc/self/task/" + task + "/status"),
                      key = "\nvoluntary_ctxt_switches:";
    if (has(status, "Name:\t" + name + "\n")) return atol(status.c_str() + status.find(key) + key.size());
  }
  FAIL("no thread is called %s", name.c_str());
}

ENGINE_CASE(a_timeout_that_does_not_fire_wakes_no_thread) {
  const ebb_model model = load(generated("counter"));
  auto options = sized<ebb_run_options>();
  options.timeout_ms = 60'000;
  const Integers few({}, 3), endless({}, INT64_MAX);
  run(model, few.as("steps"), &options);
  while (sleeps_of("ebb-timer") == 0) sleep_ms(1);
  sleep_ms(200);
  const long before = sleeps_of("ebb-timer");
  for (int i = 0; i < 1000; i++) {
    options.timeout_ms = 60'000 - 10 * i;
    OK(release_result, run(model, few.as("steps"), &options));
  }
  CHECK_INT(sleeps_of("ebb-timer"), ==, before);

  options.timeout_ms = 10;
  const ebb_input input = endless.as("steps");
  ebb_result result;
  FAILS(EBB_TIMED_OUT, "", run, model, &input, 1, &options, &result);
  while (sleeps_of("ebb-timer") == before) sleep_ms(1);
}
