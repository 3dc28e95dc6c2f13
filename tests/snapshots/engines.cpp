// An engine from a snapshot is an ordinary one.

#include <csignal>

#include "snapshots.hpp"

ENGINE_CASE(cycles_leave_nothing) {
  for (int cycle = 0; cycle < (isolated() ? 10 : 300); cycle++) {
    end_cycle();
    plugin = open_plugin();
    const Woken iris = start_with(iris_path(), snapshotted(), engine_options());
    CHECK_INT(iris.way, ==, cycle == 0 ? MADE : RESTORED);
    check_iris(iris.model);
  }
}

ENGINE_CASE(it_is_off_by_default) {
  check_iris(wake(WITHOUT, iris_path(), "", cached()));
  CHECK(!has(logged, "snapshot") && snapshots().empty());
  ebb_engine other;
  ebb_model model;
  OK(start_model, nullptr, iris_path(), nullptr, &other, &model);
  check_iris(model);
  OK(shutdown, other);

  CHECK(!info_of(load(iris_path(), snapshotted())).snapshot);
  CHECK(has(logged, "brings its own engine") && snapshots().empty());
}

ENGINE_CASE(a_failure_gives_neither_handle) {
  ebb_engine other{1};
  ebb_model model{1};
  auto options = snapshotted();
  const std::string invalid = generated("malformed/short_data");
  for (options.snapshot = 0; options.snapshot < 2; options.snapshot++) {
    FAILS(EBB_IO, "missing.onnx", start_model, nullptr, "missing.onnx", &options, &other, &model);
    FAILS(EBB_INVALID_MODEL, "short_data", start_model, nullptr, invalid.c_str(), &options, &other, &model);
    CHECK(other.id == 0 && model.id == 0);
  }
  FAILS(EBB_INVALID_ARGUMENT, "snapshot is 2", start_model, nullptr, iris_path(), &options, &other, &model);
  options = snapshotted();
  FAILS(EBB_INVALID_ARGUMENT, "path", start_model, nullptr, nullptr, &options, &other, &model);
  FAILS(EBB_INVALID_ARGUMENT, "engine", start_model, nullptr, iris_path(), &options, nullptr, &model);
  FAILS(EBB_INVALID_ARGUMENT, "model", start_model, nullptr, iris_path(), &options, &other, nullptr);
  options.token = new_token();
  FAILS(EBB_INVALID_ARGUMENT, "token", start_model, nullptr, iris_path(), &options, &other, &model);
  options = snapshotted();
  options.cache_dir = nullptr;
  FAILS(EBB_INVALID_ARGUMENT, "cache_dir", start_model, nullptr, iris_path(), &options, &other, &model);
  CHECK(snapshots().empty());
}

ENGINE_CASE(minilm_has_its_figures_workers_and_exceptions) {
  const ebb_memory prepared = memory_of(load(model_path("minilm"), cached()));
  const ebb_model model = restored(model_path("minilm"));
  const ebb_memory ready = memory_of(model);
  CHECK_INT(ready.mapped_bytes, ==, prepared.mapped_bytes);
  CHECK_INT(labs(long(ready.live_bytes - prepared.live_bytes)), <, prepared.live_bytes / 4);
  CHECK_INT(ready.threads, ==, 1);
  const ebb_model_info info = info_of(model);
  CHECK(info.prepared && info.input_count == MINILM_INPUTS && info.opset_count > 0);
  CHECK(has(engine_info_of(engine).modules[0].path, "libonnxruntime"));

  for (Helper &helper : helpers) {
    helper.start([=] {
      check_minilm_throws(model);
      check_minilm(model);
    });
  }
  for (Helper &helper : helpers) helper.finish();
  CHECK_INT(run_batch(model, 8, 128, nullptr), ==, EBB_OK);
  const long before_trim = anonymous();
  OK(trim, engine);
  CHECK_INT(anonymous(), <, before_trim - 8 * MIB);
  check_minilm(model);

  OK(release_model, model);
  const ebb_memory empty = memory_of(engine);
  CHECK(empty.mapped_bytes == 0 && empty.threads == 0 && count_mappings("weights.bin") == 0);
  check_both_models(engine);

  // Its 86 MiB of weights are only in the prepared entry.
  CHECK_INT(only_snapshot().size_bytes, <, 20 * MIB);
}

ENGINE_CASE(limits_are_those_of_each_start) {
  const std::string path = generated("fill");
  const Integers large({1}, 16 * MIB);
  const ebb_input input = large.as("shape");
  ebb_result result;
  run(restored(path), input);

  auto options = snapshotted();
  options.memory_limit = 8 * MIB;
  const ebb_model limited = wake(RESTORED, path, "", options);
  FAILS(EBB_OUT_OF_MEMORY, "limit", run, limited, &input, 1, nullptr, &result);
  run(limited, Integers({1}, 16).as("shape"));

  auto of_engine = engine_options();
  of_engine.memory_limit = 48 * MIB;
  const ebb_model in_limited = wake(RESTORED, path, "", snapshotted(), of_engine);
  FAILS(EBB_OUT_OF_MEMORY, "limit", run, in_limited, &input, 1, nullptr, &result);

  ebb_engine other;
  ebb_model model;
  OK(shutdown, engine);
  options.memory_limit = KIB;
  FAILS(EBB_OUT_OF_MEMORY, "limit", start_model, &of_engine, path.c_str(), &options, &other, &model);
  CHECK_INT(start_with(path, snapshotted(), engine_options()).way, ==, RESTORED);
}

ENGINE_CASE(runs_can_be_stopped) {
  const ebb_model model = restored(generated("counter"));
  const Integers endless({}, 1L << 60);
  const ebb_input input = endless.as("steps");
  ebb_result result;
  auto options = sized<ebb_run_options>();
  options.timeout_ms = 20;
  FAILS(EBB_TIMED_OUT, "", run, model, &input, 1, &options, &result);
  options.timeout_ms = 0;
  options.token = new_token();
  helpers[0].start([&] { FAILS(EBB_CANCELLED, "", run, model, &input, 1, &options, &result); });
  sleep_ms(20);
  OK(cancel, options.token);
  helpers[0].finish();
  CHECK_INT(*static_cast<const int64_t *>(tensor_of(run(model, Integers({}, 5).as("steps")), "count").data),
            ==, 5);
}

ENGINE_CASE(a_shared_engine_has_its_pool_and_one_copy_of_the_model) {
  const std::string path = generated("heavy1");
  const ebb_model first = restored(path, snapshotted(), sharing("tide"));
  const ebb_engine host = engine;
  const ebb_memory alone = memory_of(host);
  const Woken joined = start_with(path, snapshotted(), sharing("tide"));
  CHECK(memory_of(engine).mapped_bytes == alone.mapped_bytes && memory_of(engine).threads == 1);
  check_heavy(first, 1);
  OK(shutdown, host);
  check_heavy(joined.model, 1);
  check_heavy(load(generated("heavy2")), 2);
}

ENGINE_CASE(snapshots_of_two_models_live_side_by_side) {
  const ebb_model one = restored(generated("heavy1"));
  const ebb_engine first = engine;
  const Woken two = start_with(generated("heavy2"), snapshotted(), engine_options());
  CHECK_INT(two.way, ==, MADE);
  check_heavy(one, 1);
  OK(shutdown, first);
  check_heavy(two.model, 2);
}

ENGINE_CASE(random_numbers_are_as_after_an_ordinary_start) {
  const ebb_model ordinary = load(generated("seeded"));
  const std::string first = draw(ordinary), second = draw(ordinary);
  const ebb_model seeded = restored(generated("seeded"));
  CHECK(first != second && draw(seeded) == first && draw(seeded) == second);

  for (const char *version : {"1.20.1", "1.32.0"}) {
    const std::string runtime = runtime_of(version);
    auto of_engine = engine_options();
    of_engine.runtime_path = runtime.c_str();
    wake(MADE, iris_path(), "", snapshotted(), of_engine);
    const std::string drawn = draw(load(generated("unseeded")));
    wake(RESTORED, iris_path(), "", snapshotted(), of_engine);
    CHECK(draw(load(generated("unseeded"))) != drawn);
  }
}

ENGINE_CASE(a_helper_that_dies_is_replaced) {
  auto of_engine = engine_options();
  of_engine.isolation = EBB_OWN_PROCESS;
  wake(MADE, iris_path());
  const ebb_model model = wake(RESTORED, iris_path(), "", snapshotted(), of_engine);
  CHECK(kill(engine_info_of(engine).helper_pid, SIGKILL) == 0);
  FAILS(EBB_CRASHED, "SIGKILL", trim, engine);
  check_iris(model);
}

ENGINE_CASE(progress_never_goes_back_and_ends_once) {
  static std::vector<uint32_t> stages;
  auto options = snapshotted();
  options.progress = [](void *, const ebb_progress *event) { stages.push_back(event->stage); };
  for (const Way way : {MADE, RESTORED}) {
    wake(way, generated("heavy1"), "", options);
    CHECK(std::is_sorted(stages.begin(), stages.end()));
    CHECK_INT(std::count(stages.begin(), stages.end(), EBB_STAGE_READY), ==, 1);
    CHECK((stages.size() == 1) == (way == RESTORED));
    stages.clear();
  }
}

// These settings have the runtime use threads of its own as it loads, or for the nodes of a run.
ENGINE_CASE(threads_that_a_load_would_wait_for_do_not_hang_it) {
  const ebb_pair settings[] = {{"session.prepack.enable_parallel", "1"},
                               {"session.intra_op.allow_spinning", "0"}};
  for (const ebb_pair &setting : settings) {
    auto options = snapshotted();
    options.settings = &setting;
    options.setting_count = 1;
    OK(shutdown, engine);
    check_heavy(start_with(generated("heavy1"), options, engine_options()).model, 1);
  }
}
