// What the memory reports say, checked against /proc, and that memory comes back while the engine lives.

#include "engine.hpp"

static double mib(long bytes) { return double(bytes) / MIB; }

ENGINE_CASE(live_bytes_match_the_kernel) {
  OK(trim, engine);
  const long before = anonymous(), idle = memory_of(engine).live_bytes;
  const ebb_model model = load(model_path("minilm"));
  check_minilm(model);
  OK(trim, engine);
  const long growth = anonymous() - before;
  const ebb_memory own = memory_of(model), whole = memory_of(engine);
  printf("live %.1f MiB, anonymous growth %.1f MiB\n", mib(own.live_bytes), mib(growth));
  CHECK_INT(labs(long(own.live_bytes) - growth), <=, growth / 10);
  CHECK_INT(labs(long(whole.live_bytes) - idle - growth), <=, growth / 10);
  CHECK_INT(own.weights_bytes, >=, 85 * MIB);
  CHECK(own.mapped_bytes == 0 && own.result_bytes == 0 && own.cached_bytes == 0 && whole.cached_bytes == 0);
  for (const ebb_memory &memory : {own, whole}) {
    CHECK(memory.live_bytes <= memory.committed_bytes && memory.committed_bytes <= memory.reserved_bytes);
  }
}

ENGINE_CASE(reserved_bytes_match_the_kernel) {
  end_cycle();
  const long before = take_snapshot().virtual_bytes;
  begin_cycle();
  auto mapped = sized<ebb_model_options>();
  mapped.weights = EBB_WEIGHTS_MAP;
  for (const char *path : {iris_path(), model_path("minilm")}) {
    load(path, mapped);
    const long growth = take_snapshot().virtual_bytes - before;
    CHECK_INT(labs(long(memory_of(engine).reserved_bytes) - growth), <=, growth / 10);
    if (path == iris_path()) CHECK_INT(growth, <, 96 * MIB);
  }
}

ENGINE_CASE(mapped_weights_are_counted_apart) {
  auto options = sized<ebb_model_options>();
  options.weights = EBB_WEIGHTS_MAP;
  const ebb_model model = load(model_path("minilm"), options);
  const ebb_memory memory = memory_of(model);
  CHECK_INT(memory.mapped_bytes, >=, 44 * MIB);  // At least the embeddings.
  CHECK_INT(memory.live_bytes, <, 60 * MIB);
  CHECK_INT(memory_of(engine).mapped_bytes, ==, memory.mapped_bytes);
  OK(release_model, model);
  CHECK_INT(memory_of(engine).mapped_bytes, ==, 0);
  CHECK_INT(count_mappings("minilm.onnx"), ==, 0);
}

ENGINE_CASE(results_are_counted_while_held) {
  const ebb_model model = load(generated("fill"));
  const ebb_result result = run(model, Integers({1}, 2 * MIB).as("shape"));
  const ebb_value value = value_of(result, "y");
  OK(release_result, result);
  for (const ebb_memory &memory : {memory_of(model), memory_of(engine)}) {
    CHECK(memory.result_bytes >= 8 * MIB && memory.result_bytes < 9 * MIB && memory.scratch_bytes < MIB);
  }
  OK(release_value, value);
  CHECK(memory_of(model).result_bytes == 0 && memory_of(engine).result_bytes == 0);

  CHECK(memory_of(model).peak_bytes >= 8 * MIB && memory_of(engine).peak_bytes >= 8 * MIB);
  OK(reset_model_peak, model);
  CHECK_INT(memory_of(model).peak_bytes, ==, memory_of(model).live_bytes);
  CHECK_INT(memory_of(engine).peak_bytes - memory_of(engine).live_bytes, >=, 7 * MIB);
  OK(reset_engine_peak, engine);
  CHECK_INT(memory_of(engine).peak_bytes - memory_of(engine).live_bytes, <, 4 * KIB);
}

ENGINE_CASE(more_than_tensors_is_counted) {
  CHECK_INT(memory_of(engine).weights_bytes, >, 100 * KIB);
  CHECK_INT(memory_of(load(iris_path())).weights_bytes, >, 4 * KIB);  // Its trees are attributes.
  const ebb_model model = load(generated("texts"));
  const std::string text(4 * MIB, 'x');
  const ebb_bytes element{text.data(), text.size()};
  const ebb_result result = run(model, {"x", {EBB_STRING, 0, nullptr, &element, sizeof element}, {}});
  CHECK_INT(memory_of(model).result_bytes, >=, 4 * MIB);
  OK(release_result, result);
  CHECK_INT(memory_of(model).live_bytes, <, 2 * MIB);
}

ENGINE_CASE(two_running_models_are_each_charged_their_own) {
  const ebb_model big = load(model_path("minilm_q")), small = load(iris_path());
  const auto growth = [](ebb_model model, auto work) {
    OK(reset_model_peak, model);
    const long live = memory_of(model).live_bytes;
    work();
    return long(memory_of(model).peak_bytes) - live;
  };
  const auto batch = [&] { CHECK_INT(run_batch(big, 8, 128, nullptr), ==, EBB_OK); };
  const long big_alone = growth(big, batch), small_alone = growth(small, [&] { check_iris(small); });
  const uint64_t weights = memory_of(big).weights_bytes;

  std::atomic<long> big_together{0};
  uint64_t scratch = 0;
  helpers[0].start([&] { big_together = growth(big, batch); });
  const long small_together = growth(small, [&] {
    for (; big_together == 0; sleep_ms(1)) {
      check_iris(small);
      scratch = std::max(scratch, memory_of(big).scratch_bytes);
    }
  });
  helpers[0].finish();
  CHECK_INT(big_alone, >, 8 * MIB);
  CHECK_INT(labs(big_together - big_alone), <=, big_alone / 10);
  CHECK_INT(small_together, <=, small_alone + 64 * KIB);
  CHECK_INT(scratch, >, MIB);
  CHECK_INT(memory_of(big).weights_bytes, ==, weights);
  CHECK_INT(memory_of(engine).live_bytes, >=, memory_of(big).live_bytes + memory_of(small).live_bytes);
}

ENGINE_CASE(releasing_a_model_returns_its_memory_at_once) {
  const snapshot idle = take_snapshot();
  snapshot eleventh{}, now{};
  const int rounds = exhaustive() ? 200 : 20;
  for (int round = 1; round <= rounds; round++) {
    const ebb_model model = load(model_path("minilm"));
    check_minilm(model);
    OK(release_model, model);
    now = take_snapshot();
    CHECK_INT(now.anonymous_bytes - idle.anonymous_bytes, <=, 8 * MIB);
    if (round == 11) eleventh = now;
  }
  printf("anonymous %+.2f MiB after 11, %+.2f MiB after %d; virtual %+.2f MiB between them\n",
         mib(eleventh.anonymous_bytes - idle.anonymous_bytes),
         mib(now.anonymous_bytes - idle.anonymous_bytes), rounds,
         mib(now.virtual_bytes - eleventh.virtual_bytes));
  CHECK_INT(now.anonymous_bytes - eleventh.anonymous_bytes, <=, MIB);
  CHECK_INT(now.virtual_bytes - eleventh.virtual_bytes, <=, 0);
  CHECK_INT(memory_of(engine).threads, ==, 0);
}

ENGINE_CASE(releasing_one_model_harms_neither_its_results_nor_another) {
  // With the same options the two would be one.
  auto options = sized<ebb_model_options>();
  options.threads = 1;
  const ebb_model a = load(model_path("minilm")), b = load(model_path("minilm"), options);
  ebb_input inputs[MINILM_INPUTS];
  minilm_inputs(inputs, MINILM_TOKENS);
  ebb_result result;
  OK(run, a, inputs, MINILM_INPUTS, nullptr, &result);
  const long before = anonymous();
  OK(release_model, a);
  CHECK_INT(before - anonymous(), >=, 80 * MIB);
  check_minilm(b);
  check_minilm_result(result);
}

ENGINE_CASE(trim_undoes_a_large_batch) {
  const ebb_model model = load(model_path("minilm"));
  check_minilm(model);
  OK(trim, engine);
  const long before = anonymous();
  CHECK_INT(run_batch(model, 64, 128, nullptr), ==, EBB_OK);
  const long kept = anonymous() - before, cached = memory_of(engine).cached_bytes;
  CHECK_INT(memory_of(model).peak_bytes - memory_of(model).live_bytes, >, 64 * MIB);
  OK(trim, engine);
  printf("%+.1f MiB after the batch (%.1f cached), %+.1f MiB after trim\n", mib(kept), mib(cached),
         mib(anonymous() - before));
  CHECK_INT(anonymous() - before, <=, 4 * MIB);
  CHECK_INT(memory_of(engine).cached_bytes, ==, 0);
  check_minilm(model);
}

ENGINE_CASE(varying_shapes_stay_bounded_by_the_largest) {
  auto options = sized<ebb_model_options>();
  options.threads = 1;  // Tiny runs on two threads crawl when other tests keep the cores busy.
  const ebb_model model = load(model_path("minilm_q"), options);
  OK(trim, engine);
  OK(reset_model_peak, model);
  const int rows = 4, tokens = 64;
  CHECK_INT(run_batch(model, rows, tokens, nullptr), ==, EBB_OK);
  const long largest = anonymous(), peak = memory_of(model).peak_bytes;
  long most = 0;
  Random random{5};
  for (int i = 0; i < 1000; i++) {
    // Mostly small, for the test's speed.
    const bool any = i % 20 == 0;
    CHECK_INT(run_batch(model, 1 + random.below(any ? rows : 2), 1 + random.below(any ? tokens : 8), nullptr),
              ==, EBB_OK);
    if (any) most = std::max(most, anonymous());
  }
  printf("at most %+.1f MiB above the largest run alone\n", mib(most - largest));
  CHECK_INT(memory_of(model).peak_bytes, <=, peak + MIB);
  // For each process: a helper's results are copied into the host's heap.
  CHECK_INT(most, <=, largest + (1 + isolated()) * 4 * MIB);
}
