// Runs a suite that tests/generate/suite.py wrote, loading each model in one way, and compares every bit.
//
//     suite run_suite FOLDER file|fd|bytes copy|map|prepared [THRESHOLD [STRIDE [FIRST]]]
//
// With a stride, it runs a sample: the case numbered FIRST, and every STRIDEth after it.
// EBB_TEST_VERBOSE=1 prints the name and the warnings of each case.

#include "inputs.hpp"

static bool same_bytes(const ebb_bytes &a, const ebb_bytes &b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static Failure compare(const ebb_tensor &got, const ebb_tensor &want) {
  if (got.dtype != want.dtype) return "the element type is " + std::to_string(got.dtype);
  if (!std::equal(got.shape, got.shape + got.rank, want.shape, want.shape + want.rank))
    return "the shape differs";
  if (got.size_bytes != want.size_bytes) return "the size is " + std::to_string(got.size_bytes);
  if (want.dtype == EBB_STRING) {
    const auto *a = static_cast<const ebb_bytes *>(got.data), *b = static_cast<const ebb_bytes *>(want.data);
    return std::equal(a, a + got.size_bytes / sizeof *a, b, same_bytes) ? "" : "the strings differ";
  }
  if (same_bytes({got.data, got.size_bytes}, {want.data, want.size_bytes})) return {};
  if (want.dtype != EBB_FLOAT32) return "the elements differ";
  const auto *a = static_cast<const float *>(got.data), *b = static_cast<const float *>(want.data);
  for (size_t i = 0; i < got.size_bytes / sizeof *a; i++) {
    if (memcmp(a + i, b + i, sizeof *a) == 0) continue;
    char text[100];
    snprintf(text, sizeof text, "element %zu is %.9g, not %.9g", i, a[i], b[i]);
    return text;
  }
  return {};
}

static Failure compare_and_release(ebb_value got, const Value &want) {
  auto info = sized<ebb_value_info>();
  TRY(value_info, got, &info);
  if (info.kind != want.kind) return "the kind is " + std::to_string(info.kind);
  if (info.count != want.parts.size()) return "the count is " + std::to_string(info.count);
  Failure failure;
  if (want.kind == EBB_KIND_TENSOR) {
    ebb_tensor tensor;
    TRY(value_tensor, got, &tensor);
    failure = compare(tensor, want.tensor);
  }
  for (size_t i = 0; i < info.count && failure.empty(); i++) {
    ebb_value part;
    TRY(value_element, got, i, &part);
    failure = compare_and_release(part, want.parts[i]);
  }
  OK(release_value, got);
  return failure;
}

// Inverts every byte of the values, so a second call restores them.
static void scramble(Named &values) {
  for (auto &[name, value] : values) {
    for (char &byte : value.storage) byte = ~byte;
  }
}

static Failure check(Case &test, ebb_model model) {
  std::vector<ebb_input> inputs;
  if (Failure failure = add_inputs(test, inputs); !failure.empty()) return failure;
  ebb_result result;
  TRY(run, model, inputs.data(), inputs.size(), nullptr, &result);
  // The outputs must need neither the inputs nor the model.
  for (const ebb_input &input : inputs) {
    if (input.value.id) OK(release_value, input.value);
  }
  scramble(test.inputs);
  OK(release_model, model);
  for (const auto &[name, want] : test.outputs) {
    ebb_value got;
    TRY(result_value, result, name, &got);
    if (Failure failure = compare_and_release(got, want); !failure.empty()) return name + (": " + failure);
  }
  scramble(test.inputs);
  OK(release_result, result);
  return {};
}

static Failure load_case(const Case &test, const std::string &source, ebb_model_options options,
                         ebb_model *model) {
  if (source == "file") {
    TRY(load_file, engine, test.path, &options, model);
    return {};
  }
  const std::string folder(test.path, strrchr(test.path, '/'));
  options.data_dir = folder.c_str();
  const int fd = open((arguments[0] + std::string("/bundle.bin")).c_str(), O_RDONLY);
  ebb_error error;
  if (source == "fd") {
    ebb->load_fd(engine, fd, test.offset, test.length, &options, model, &error);
    CHECK_INT(lseek(fd, 0, SEEK_CUR), ==, 0);
  } else {
    const size_t size = test.offset + test.length;
    char *bundle = static_cast<char *>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0));
    CHECK(bundle != MAP_FAILED);
    ebb->load_bytes(engine, bundle + test.offset, test.length, &options, model, &error);
    munmap(bundle, size);
  }
  close(fd);
  return error.message;
}

static void run_cases() {
  size_t given = 0;
  while (arguments[given]) given++;
  CHECK(given >= 3);
  const std::string source = arguments[1], mode = arguments[2];
  const long stride = given > 4 ? atol(arguments[4]) : 1, first = given > 5 ? atol(arguments[5]) : 0;
  const ebb_pair threshold{"ebb.weights_threshold", given > 3 ? arguments[3] : "default"};
  auto options = sized<ebb_model_options>();
  options.threads = 1;  // As for the expected outputs: the split of a sum can change its last bit.
  options.weights = mode == "map" ? EBB_WEIGHTS_MAP : EBB_WEIGHTS_COPY;
  options.cache_dir = mode == "prepared" ? "cache" : nullptr;
  options.settings = &threshold;
  options.setting_count = strcmp(threshold.value, "default") != 0;

  const std::string cases = read_file(arguments[0] + std::string("/cases.bin"));
  long index = 0, passed = 0, failed = 0, prepared = 0;
  for (Reader reader{cases.data()}; reader.at < cases.data() + cases.size(); index++) {
    Case test(reader);
    if (index % stride != first) continue;
    if (getenv("EBB_TEST_VERBOSE")) fprintf(stderr, "%s\n", test.name);
    Failure failure;
    // The first load with a cache writes the entry, and the second reads it.
    for (int round = options.cache_dir ? 0 : 1; round < 2 && failure.empty(); round++) {
      ebb_model model;
      failure = load_case(test, source, options, &model);
      if (!failure.empty()) break;
      prepared += round == 1 && info_of(model).prepared;
      failure = check(test, model);
    }
    if (getenv("EBB_TEST_VERBOSE")) fputs(std::exchange(logged, {}).c_str(), stderr);
    if (!failure.empty()) fprintf(stderr, "%s: %s\n", test.name, failure.c_str());
    (failure.empty() ? passed : failed)++;
  }
  printf("%ld passed, %ld prepared\n", passed, prepared);
  CHECK_INT(failed, ==, 0);
}

ENGINE_SCENARIO(run_suite) { run_cases(); }

// StringNormalizer makes libc keep its locale archive and its gconv cache, once in a process's life.
ENGINE_SCENARIO(run_suite_with_locale) {
  const auto files = [] { return count_mappings("/locale/") + count_mappings("/gconv/"); };
  const auto cycle = [] {
    run_cases();
    OK(shutdown, engine);
    close_plugin(plugin);
  };
  end_cycle();
  const snapshot before = take_snapshot();
  begin_cycle();
  cycle();
  const snapshot after = take_snapshot();
  CHECK_INT(files(), <=, 2);
  CHECK_INT(after.mappings - before.mappings, <=, files());
  CHECK_INT(after.virtual_bytes - before.virtual_bytes, <=, 4 * MIB);
  CHECK_INT(after.anonymous_bytes - before.anonymous_bytes, <=, 256 * KIB);
  CHECK_INT(after.heap_bytes - before.heap_bytes, <=, 32 * KIB);
  CHECK(after.threads == before.threads && after.descriptors == before.descriptors &&
        after.keys == before.keys);
  take_baseline();
  begin_cycle();
  run_cases();
}
