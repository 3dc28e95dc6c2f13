// Runs a suite's cases from snapshots, each made in one process and restored in another. The answers must
// have the very bits of an ordinary load's on the same runtime.
//
//     restored each_case FOLDER STRIDE FIRST

#include <spawn.h>

#include <filesystem>

#include "../snapshots/snapshots.hpp"
#include "inputs.hpp"

// How the process for one case ends. A check that fails gives 1.
enum Outcome { SAME = 0, UNSUPPORTED = 10, WITHOUT_SNAPSHOT };

static void append(ebb_value value, std::string &bytes) {
  auto info = sized<ebb_value_info>();
  OK(value_info, value, &info);
  bytes += std::to_string(info.kind) + " " + std::to_string(info.count) + " ";
  if (info.kind == EBB_KIND_TENSOR) {
    ebb_tensor tensor;
    OK(value_tensor, value, &tensor);
    bytes += std::to_string(tensor.dtype) + " ";
    for (uint32_t i = 0; i < tensor.rank; i++) bytes += std::to_string(tensor.shape[i]) + " ";
    const ebb_bytes whole{tensor.data, tensor.size_bytes};
    const auto *parts = tensor.dtype == EBB_STRING ? static_cast<const ebb_bytes *>(tensor.data) : &whole;
    for (size_t i = 0; i < (parts == &whole ? 1 : tensor.size_bytes / sizeof whole); i++) {
      bytes.append(static_cast<const char *>(parts[i].data), parts[i].size).append(" ");
    }
  }
  for (size_t i = 0; i < info.count; i++) {
    ebb_value part;
    OK(value_element, value, i, &part);
    append(part, bytes);
  }
}

// All outputs, or why there are none.
static std::string answer(const Case &test, ebb_model model) {
  std::vector<ebb_input> inputs;
  if (Failure failure = add_inputs(test, inputs); !failure.empty()) return failure;
  ebb_result result;
  TRY(run, model, inputs.data(), inputs.size(), nullptr, &result);
  std::string bytes;
  for (const auto &output : test.outputs) append(value_of(result, output.first), bytes);
  return bytes;
}

static const char *map_cases(size_t *size) {
  const int fd = open((arguments[0] + std::string("/cases.bin")).c_str(), O_RDONLY);
  *size = lseek(fd, 0, SEEK_END);
  void *const cases = mmap(nullptr, *size, PROT_READ, MAP_PRIVATE, fd, 0);
  CHECK(cases != MAP_FAILED && close(fd) == 0);
  return static_cast<const char *>(cases);
}

// Arguments: the suite, where the case is in it, and "make" or "restore".
SCENARIO(one_case) {
  size_t size;
  Reader reader{map_cases(&size) + atol(arguments[1])};
  const Case test(reader);
  const bool makes = strcmp(arguments[2], "make") == 0;
  plugin = open_plugin();
  if (makes) {
    ebb_model ordinary;
    engine = start(engine_options());
    if (ebb->load_file(engine, test.path, nullptr, &ordinary, nullptr) != EBB_OK) _exit(UNSUPPORTED);
    write_file("expected", answer(test, ordinary));
    OK(shutdown, engine);
  }
  const Woken woken = start_with(test.path, snapshotted(), engine_options());
  if (answer(test, woken.model) != read_file("expected")) FAIL("%s gives another answer", test.name);
  if (woken.way == WITHOUT && makes) {
    const size_t reason = logged.find("starting without");
    printf("%s: %s\n", test.name, logged.substr(reason, logged.find('\n', reason) - reason).c_str());
    _exit(WITHOUT_SNAPSHOT);
  }
  CHECK_INT(woken.way, ==, makes ? MADE : RESTORED);
  OK(shutdown, engine);
}

// A new program has libc and the plugin at other addresses, which the child of a fork would not.
static int in_new_process(size_t place, const char *step) {
  const std::string offset = std::to_string(place);
  const char *const words[] = {"restored", "one_case", arguments[0], offset.c_str(), step, nullptr};
  pid_t child;
  CHECK(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, const_cast<char **>(words), environ) == 0);
  return outcome_of(child);
}

SCENARIO(each_case) {
  size_t size;
  const char *const cases = map_cases(&size);
  const long stride = atol(arguments[1]), first = atol(arguments[2]);
  long index = 0, same = 0, without = 0;
  for (Reader reader{cases}; reader.at < cases + size; index++) {
    const size_t place = reader.at - cases;
    const Case test(reader);
    if (index % stride != first) continue;
    int outcome = in_new_process(place, "make");
    if (outcome == SAME) outcome = in_new_process(place, "restore");
    if (outcome != SAME && outcome != UNSUPPORTED && outcome != WITHOUT_SNAPSHOT)
      FAIL("%s: %d", test.name, outcome);
    same += outcome == SAME;
    without += outcome == WITHOUT_SNAPSHOT;
    std::filesystem::remove_all("cache");
  }
  printf("%ld restored, %ld without\n", same, without);
}
