// A model that is loaded twice in an engine.

#include "engine.hpp"

constexpr long HEAVY = 16 * MIB;

// How many copies of "heavy" the engine holds.
static long copies() { return memory_of(engine).live_bytes / HEAVY; }

ENGINE_CASE(the_same_model_is_loaded_once_from_any_source) {
  const std::string bytes = read_file(generated("heavy1"));
  write_file("copy.onnx", bytes);
  ebb_model models[4] = {load("copy.onnx"), load("copy.onnx")};
  OK(load_bytes, engine, bytes.data(), bytes.size(), nullptr, &models[2]);
  const int fd = open("copy.onnx", O_RDONLY);
  OK(load_fd, engine, fd, 0, 0, nullptr, &models[3]);
  close(fd);
  for (const ebb_model model : models) {
    CHECK_INT(copies(), ==, 1);
    check_heavy(model, 1);
    OK(release_model, model);
    FAILS(EBB_INVALID_HANDLE, "", release_model, model);
  }
  CHECK_INT(copies(), ==, 0);
  CHECK_INT(memory_of(engine).threads, ==, 0);
}

ENGINE_CASE(other_options_make_another_model) {
  auto basic = sized<ebb_model_options>(), with_setting = basic, profiled = basic;
  basic.optimization = EBB_OPTIMIZE_BASIC;
  const ebb_pair setting{"ebb.instance", "second"};
  with_setting.settings = &setting;
  with_setting.setting_count = 1;
  profiled.profile_prefix = "profile";
  long expected = 0;
  // Each profile has its own file.
  for (const auto &options : {sized<ebb_model_options>(), basic, with_setting, profiled, profiled}) {
    load(generated("heavy1"), options);
    CHECK_INT(copies(), ==, ++expected);
  }
}

ENGINE_CASE(a_file_that_was_rewritten_is_loaded_anew) {
  write_file("model.onnx", read_file(generated("heavy1")));
  struct stat before;
  CHECK(stat("model.onnx", &before) == 0);
  const ebb_model old_one = load("model.onnx");
  write_file("model.onnx", read_file(generated("heavy2")));
  const timespec times[] = {before.st_atim, before.st_mtim};
  CHECK(utimensat(AT_FDCWD, "model.onnx", times, 0) == 0);
  check_heavy(load("model.onnx"), 2);
  check_heavy(old_one, 1);
}

ENGINE_CASE(the_same_graph_with_other_external_data_is_another_model) {
  CHECK(read_file(generated("external1/model")) == read_file(generated("external2/model")));
  check_heavy(load(generated("external1/model")), 1);
  check_heavy(load(generated("external2/model")), 2);
  check_heavy(load(generated("external1/model")), 1);
  CHECK_INT(copies(), ==, 2);
}

ENGINE_CASE(each_handle_of_a_seeded_model_draws_the_same_numbers) {
  const auto draw = [](ebb_model model) {
    return *static_cast<const float *>(tensor_of(run(model, Floats({1}, 0).as("x")), "y").data);
  };
  const ebb_model first = load(generated("seeded")), second = load(generated("seeded"));
  const float one = draw(first), two = draw(first);
  CHECK(one != two && draw(second) == one && draw(second) == two);
}

ENGINE_CASE(each_handle_is_charged_the_weights_and_its_own_results) {
  const ebb_model first = load(generated("heavy1")), second = load(generated("heavy1"));
  CHECK_INT(memory_of(first).weights_bytes, >=, HEAVY);
  CHECK_INT(memory_of(second).weights_bytes, ==, memory_of(first).weights_bytes);
  run(second, Floats({1, 1024}, 1).as("x"));
  CHECK_INT(memory_of(first).result_bytes, ==, 0);
  CHECK_INT(memory_of(second).result_bytes, >=, 4096);
  OK(release_model, first);
  CHECK_INT(memory_of(second).weights_bytes, >=, HEAVY);
}

ENGINE_CASE(one_handle_at_its_limit_does_not_stop_another) {
  auto options = sized<ebb_model_options>();
  options.memory_limit = 32 * MIB;
  const ebb_model first = load(generated("fill"), options), second = load(generated("fill"), options);
  const Integers shape({1}, 20 * MIB / sizeof(float));
  const ebb_input input = shape.as("shape");
  ebb_result result;
  for (const ebb_model model : {first, second}) {
    run(model, input);
    FAILS(EBB_OUT_OF_MEMORY, "limit", run, model, &input, 1, nullptr, &result);
  }
}

ENGINE_CASE(loads_that_race_make_one_model) {
  for (Helper &helper : helpers) helper.start([] { check_heavy(load(generated("heavy1")), 1); });
  for (Helper &helper : helpers) helper.finish();
  CHECK_INT(copies(), ==, 1);
  CHECK_INT(memory_of(engine).peak_bytes, <, 2 * HEAVY);
}

ENGINE_CASE(a_second_load_reports_that_it_is_ready_and_heeds_its_token) {
  load(generated("heavy1"));
  uint32_t stage = 0;
  auto options = sized<ebb_model_options>();
  options.progress = [](void *last, const ebb_progress *event) {
    *static_cast<uint32_t *>(last) = event->stage;
  };
  options.progress_user = &stage;
  options.token = new_token();
  load(generated("heavy1"), options);
  CHECK_INT(stage, ==, EBB_STAGE_READY);
  OK(cancel, options.token);
  ebb_model model;
  FAILS(EBB_CANCELLED, "", load_file, engine, generated("heavy1").c_str(), &options, &model);
}
