// Loading: what each mode does with the file, progress and cancel, and models that must be refused.

#include "engine.hpp"

static ebb_model_options in_mode(uint32_t weights) {
  auto options = sized<ebb_model_options>();
  options.weights = weights;
  return options;
}

static const uint32_t MODES[] = {EBB_WEIGHTS_COPY, EBB_WEIGHTS_MAP};

ENGINE_CASE(a_copied_model_survives_changes_to_its_files) {
  auto options = in_mode(EBB_WEIGHTS_COPY);
  // Packing the weights would copy them once more, and hide a mapping.
  const ebb_pair unpacked{"session.disable_prepacking", "1"};
  options.settings = &unpacked;
  options.setting_count = 1;
  write_file("inline.onnx", read_file(generated("heavy1")));
  write_file("model.onnx", read_file(generated("external1/model")));
  write_file("weights.bin", read_file(generated("external1/weights", ".bin")));
  ebb_model models[] = {load("inline.onnx", options), load("model.onnx", options), {}};
  const int fd = open("inline.onnx", O_RDONLY);
  OK(load_fd, engine, fd, 0, 0, &options, &models[2]);
  close(fd);
  CHECK_INT(count_mappings("inline.onnx") + count_mappings("weights.bin"), ==, 0);

  write_file("inline.onnx", read_file(generated("heavy2")));
  write_file("weights.bin", read_file(generated("external2/weights", ".bin")));
  for (ebb_model model : models) check_heavy(model, 1);
  for (const char *file : {"inline.onnx", "model.onnx", "weights.bin"}) CHECK(truncate(file, 0) == 0);
  for (ebb_model model : models) check_heavy(model, 1);
}

ENGINE_CASE(mapped_weights_stay_in_the_page_cache) {
  auto options = in_mode(EBB_WEIGHTS_MAP);
  const ebb_pair unpacked{"session.disable_prepacking", "1"};
  options.settings = &unpacked;
  options.setting_count = 1;
  check_iris(load(iris_path()));
  write_file("slice.bin", "odd" + read_file(generated("heavy1")));
  const long before = anonymous(), descriptors = take_snapshot().descriptors;
  ebb_model models[] = {load(generated("heavy1"), options), load(generated("external1/model"), options), {}};
  const int fd = open("slice.bin", O_RDONLY);
  OK(load_fd, engine, fd, 3, 0, &options, &models[2]);
  CHECK(close(fd) == 0 && unlink("slice.bin") == 0);
  for (ebb_model model : models) {
    check_heavy(model, 1);
    CHECK_INT(memory_of(model).mapped_bytes, >=, 16 * MIB);
  }
  CHECK_INT(anonymous() - before, <, 8 * MIB);
  for (ebb_model model : models) OK(release_model, model);
  CHECK_INT(count_mappings("heavy1") + count_mappings("weights.bin") + count_mappings("slice.bin"), ==, 0);
  CHECK_INT(take_snapshot().descriptors, ==, descriptors);
}

ENGINE_CASE(borrowed_bytes_add_no_second_copy) {
  const ebb_model from_file = load(model_path("minilm"));
  const std::string bytes = read_file(model_path("minilm"));
  ebb_model model;
  OK(load_bytes, engine, bytes.data(), bytes.size(), nullptr, &model);
  CHECK_INT(memory_of(model).peak_bytes, <=, memory_of(from_file).peak_bytes + MIB);
  CHECK_INT(memory_of(model).peak_bytes, <, bytes.size() * 3 / 2);
  check_minilm(model);
}

ENGINE_CASE(wrong_descriptors_and_regions) {
  const int fd = open(iris_path(), O_RDONLY);
  const uint64_t size = lseek(fd, 0, SEEK_END);
  ebb_model model;
  const std::pair<uint64_t, uint64_t> regions[] = {
      {0, size + 1}, {1, size}, {size + 1, 0}, {UINT64_MAX, 2}, {2, UINT64_MAX}};
  for (const auto &[offset, length] : regions)
    FAILS(EBB_INVALID_ARGUMENT, "", load_fd, engine, fd, offset, length, nullptr, &model);
  FAILS(EBB_INVALID_MODEL, "empty", load_fd, engine, fd, size, 0, nullptr, &model);
  OK(load_fd, engine, fd, 0, size, nullptr, &model);
  CHECK_INT(lseek(fd, 0, SEEK_CUR), ==, size);
  close(fd);
  check_iris(model);

  int ends[2];
  CHECK(pipe(ends) == 0);
  write_file("model.onnx", read_file(iris_path()));
  for (int wrong : {ends[0], ends[1], open(".", O_RDONLY), open("model.onnx", O_WRONLY), -1, 999}) {
    const ebb_status status = ebb->load_fd(engine, wrong, 0, 0, nullptr, &model, nullptr);
    CHECK(status == EBB_IO || status == EBB_INVALID_ARGUMENT);
    close(wrong);
  }
}

ENGINE_CASE(external_data_must_be_inside_the_folder) {
  const std::string jail = generated("jail", "");
  for (const uint32_t mode : MODES) {
    for (const std::string &name : list_folder(jail)) {
      if (!has(name, ".onnx")) continue;
      auto options = in_mode(mode);
      const std::string path = jail + "/" + name, bytes = read_file(path);
      ebb_model model;
      ebb_error errors[2];
      ebb->load_file(engine, path.c_str(), &options, &model, &errors[0]);
      options.data_dir = jail.c_str();
      ebb->load_bytes(engine, bytes.data(), bytes.size(), &options, &model, &errors[1]);
      const ebb_status expected = name == "inside.onnx"    ? EBB_OK
                                  : name == "missing.onnx" ? EBB_IO
                                                           : EBB_INVALID_MODEL;
      for (const ebb_error &error : errors) {
        if (error.status != expected)
          FAIL("%s gave status %d: %s", name.c_str(), error.status, error.message);
      }
    }
  }
  // Bytes have no folder, not even the current one.
  write_file("inside.bin", std::string(4096, 0));
  const std::string bytes = read_file(generated("jail/inside"));
  ebb_model model;
  ebb_error error;
  CHECK(ebb->load_bytes(engine, bytes.data(), bytes.size(), nullptr, &model, &error) != EBB_OK);
  CHECK(has(error.message, "data_dir"));
}

static const char *const VERSIONS[] = {"1.20.1", "1.22.1", "1.28.0", "1.32.0"};

// Loads one of small.py's `stored` models in each way. It adds its weight to x.
static void check_weight(const std::string &name, float weight) {
  printf("%s\n", name.c_str());
  auto prepared = in_mode(EBB_WEIGHTS_MAP);
  prepared.cache_dir = "cache";
  for (const auto &options : {in_mode(EBB_WEIGHTS_COPY), in_mode(EBB_WEIGHTS_MAP), prepared}) {
    const ebb_model model = load(generated("stored/" + name), options);
    CHECK(is_filled(tensor_of(run(model, Floats({1, 1024}, 1).as("x")), "y"), 1024, 1 + weight));
    OK(release_model, model);
  }
}

// The answers are those of each plain runtime.
ENGINE_CASE(oddly_stored_weights_load_as_on_each_plain_runtime) {
  for (const std::string version : VERSIONS) {
    restart_on(version);
    for (const char *name :
         {"empty", "empty_constant", "unused", "unused_constant", "unused_before_ir_4", "link/below"})
      check_weight(name, 3);
    const bool takes_the_last = version < "1.28";
    check_weight("twice", takes_the_last ? 20 : 10);
    check_weight("twice_with_constant", takes_the_last ? 20 : 10);
    check_weight("twice_with_external", takes_the_last ? 3 : 10);
    check_weight("twice_and_small", 20);
    for (const char *name : {"stored/absent_in_subgraph", "stored/absent_input"}) {
      ebb_model model;
      FAILS(EBB_IO, "absent.bin", load_file, engine, generated(name).c_str(), nullptr, &model);
    }
  }
}

ENGINE_CASE(any_rank_is_told_from_a_scalar_on_each_runtime) {
  for (const std::string version : VERSIONS) {
    restart_on(version);
    for (const char *suffix : {".onnx", ".ort"}) {
      const ebb_model_info info = info_of(load(generated("ranks", suffix)));
      CHECK(info.input_count == 4 && info.output_count == 4);
      for (const ebb_port *ports : {info.inputs, info.outputs}) {
        CHECK_INT(ports[0].value_type->rank, ==, 0);
        CHECK_INT(ports[1].value_type->rank, ==, -1);
        CHECK_INT(ports[2].value_type->element->rank, ==, 0);
        CHECK_INT(ports[3].value_type->element->rank, ==, -1);
      }
    }
  }
}

ENGINE_CASE(malformed_models) {
  for (const std::string &name : list_folder(generated("malformed", ""))) {
    for (const uint32_t mode : MODES) {
      const auto options = in_mode(mode);
      ebb_model model;
      ebb_error error;
      ebb->load_file(engine, generated("malformed/" + name, "").c_str(), &options, &model, &error);
      if (mode == EBB_WEIGHTS_COPY) printf("%s: %s\n", name.c_str(), error.message);
      CHECK_INT(error.status, ==, EBB_INVALID_MODEL);
      CHECK_INT(memory_of(engine).peak_bytes, <, 32 * MIB);
    }
  }
  check_iris(load(iris_path()));
}

ENGINE_CASE(truncated_models) {
  const int fd = open(generated("heavy1").c_str(), O_RDONLY);
  const uint64_t size = lseek(fd, 0, SEEK_END);
  Random random{6};
  for (uint64_t i = 1; i < 300; i++) {
    const auto options = in_mode(MODES[i % 2]);
    const uint64_t length = i < 100 ? i : i < 200 ? size - i + 99 : 1 + random.below(size - 1);
    ebb_model model;
    FAILS(EBB_INVALID_MODEL, "", load_fd, engine, fd, 0, length, &options, &model);
  }
  close(fd);
}

struct Watcher {
  pthread_t thread = pthread_self();
  std::vector<ebb_progress> events;
  ebb_token token = new_token();
  size_t cancel_at = SIZE_MAX;

  ebb_status load(const std::string &path, ebb_model_options options, ebb_model *model) {
    options.token = token;
    options.progress_user = this;
    options.progress = [](void *user, const ebb_progress *event) {
      static_cast<Watcher *>(user)->see(*event);
    };
    return ebb->load_file(engine, path.c_str(), &options, model, nullptr);
  }

  void see(const ebb_progress &event) {
    CHECK(pthread_equal(thread, pthread_self()) && event.struct_size == sizeof event);
    CHECK(event.stage >= EBB_STAGE_SCAN && event.stage <= EBB_STAGE_READY &&
          event.done_bytes <= event.total_bytes);
    if (!events.empty()) {
      const ebb_progress &last = events.back();
      CHECK(event.stage > last.stage || (event.stage == last.stage && event.done_bytes >= last.done_bytes));
    }
    FAILS(EBB_BUSY, "", trim, engine);
    if (events.size() == cancel_at) OK(cancel, token);
    events.push_back(event);
  }

  long count(uint32_t stage) const {
    return std::count_if(events.begin(), events.end(),
                         [&](const ebb_progress &event) { return event.stage == stage; });
  }
};

ENGINE_CASE(progress) {
  auto options = in_mode(EBB_WEIGHTS_COPY);
  enum Round { UNCACHED, WRITING, READING };
  for (const Round round : {UNCACHED, WRITING, READING}) {
    options.cache_dir = round == UNCACHED ? nullptr : "cache";
    Watcher watcher;
    ebb_model model;
    CHECK_INT(watcher.load(model_path("minilm"), options, &model), ==, EBB_OK);
    CHECK(watcher.count(EBB_STAGE_READY) == 1 && watcher.events.back().stage == EBB_STAGE_READY);
    CHECK_INT(watcher.count(EBB_STAGE_PREPARE) > 0, ==, round == WRITING);
    if (round == UNCACHED) CHECK(watcher.count(EBB_STAGE_SCAN) > 0 && watcher.count(EBB_STAGE_LOAD) > 2);
    OK(release_model, model);
  }
}

ENGINE_CASE(cancel_at_each_step_of_a_load) {
  check_iris(load(iris_path()));
  const long live = memory_of(engine).live_bytes;
  enum Way { COPIED, MAPPED, PREPARED };
  for (const Way way : {COPIED, MAPPED, PREPARED}) {
    auto options = in_mode(way == MAPPED ? EBB_WEIGHTS_MAP : EBB_WEIGHTS_COPY);
    for (size_t step = 0;; step++) {
      const std::string cache = "cache" + std::to_string(step);
      options.cache_dir = way == PREPARED ? cache.c_str() : nullptr;
      Watcher watcher;
      watcher.cancel_at = step;
      ebb_model model;
      const ebb_status status = watcher.load(generated("heavy1"), options, &model);
      if (watcher.count(EBB_STAGE_READY)) {  // Only a cancel from the very last event comes too late.
        CHECK(status == EBB_OK && step > 0 && step + 1 == watcher.events.size());
        check_heavy(model, 1);
        OK(release_model, model);
        break;
      }
      CHECK(status == EBB_CANCELLED && model.id == 0);
      CHECK(memory_of(engine).mapped_bytes == 0 && long(memory_of(engine).live_bytes) < live + MIB);
      for (const std::string &name : list_folder(cache)) CHECK(!has(name, ".tmp"));
    }
  }
}

ENGINE_CASE(cancel_a_load_from_another_thread) {
  auto options = in_mode(EBB_WEIGHTS_MAP);
  options.token = new_token();
  options.progress = [](void *token, const ebb_progress *event) {
    static bool asked;
    if (event->stage != EBB_STAGE_LOAD || std::exchange(asked, true)) return;
    helpers[0].start([token] {
      sleep_ms(50);  // Into the optimizer, which takes a second over Piper.
      OK(cancel, *static_cast<ebb_token *>(token));
    });
  };
  options.progress_user = &options.token;
  ebb_model model;
  FAILS(EBB_CANCELLED, "", load_file, engine, model_path("piper"), &options, &model);
  helpers[0].finish();
  FAILS(EBB_CANCELLED, "", load_file, engine, iris_path(), &options, &model);
  check_iris(load(iris_path()));
}
