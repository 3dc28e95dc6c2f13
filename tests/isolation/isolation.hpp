// What the cases of this folder share. Every engine that they start is isolated.

#ifndef EBB_TEST_ISOLATION_HPP
#define EBB_TEST_ISOLATION_HPP

#include <csignal>

#include "engine.hpp"

inline pid_t helper_of(ebb_engine whole) { return engine_info_of(whole).helper_pid; }

// Whether it has been collected too.
inline bool is_gone(pid_t process) { return kill(process, 0) != 0; }

inline void await(const std::function<bool()> &condition) {
  for (int tries = 0; !condition(); tries++, sleep_ms(1)) CHECK_INT(tries, <, 60'000);
}

// Kills the engine's helper while no call is under way.
inline void kill_helper() {
  const pid_t helper = helper_of(engine);
  CHECK(kill(helper, SIGKILL) == 0);
  await([&] { return is_gone(helper); });
}

// The same, and takes the one error that tells of it.
inline void replace_helper() {
  kill_helper();
  FAILS(EBB_CRASHED, "SIGKILL", trim, engine);
}

#define RUN_FAILS(status, text, model, options, ...)                                 \
  [&](std::vector<ebb_input> inputs) {                                               \
    ebb_result result;                                                               \
    FAILS(status, text, run, model, inputs.data(), inputs.size(), options, &result); \
  }({__VA_ARGS__})

inline ebb_run_options timeout_of(uint32_t milliseconds) {
  auto options = sized<ebb_run_options>();
  options.timeout_ms = milliseconds;
  return options;
}

// Runs "step", whose y is x + 1.
inline void check_step(ebb_model step) {
  const ebb_result result = run(step, Floats({3}, 1).as("x"));
  CHECK(is_filled(tensor_of(result, "y"), 3, 2));
  OK(release_result, result);
}

// Reads every byte that the ABI says is there. Calls may fail.
inline void read_all(ebb_value value) {
  const auto touch = [](const void *data, size_t size) {
    for (size_t at = 0; at<size; at += size - at> 4096 ? 512 : 1)
      static_cast<const volatile char *>(data)[at];
  };
  auto info = sized<ebb_value_info>();
  OK(value_info, value, &info);
  if (ebb_tensor tensor; ebb->value_tensor(value, &tensor, nullptr) == EBB_OK) {
    touch(tensor.shape, tensor.rank * sizeof(int64_t));
    touch(tensor.data, tensor.size_bytes);
    const auto *strings = static_cast<const ebb_bytes *>(tensor.data);
    for (size_t i = 0; tensor.dtype == EBB_STRING && i < tensor.size_bytes / sizeof *strings; i++)
      touch(strings[i].data, strings[i].size);
  }
  for (size_t i = 0; i < std::min<size_t>(info.count, 100); i++) {
    if (ebb_value part; ebb->value_element(value, i, &part, nullptr) == EBB_OK) read_all(part);
  }
  OK(release_value, value);
}

// The same for each output, and releases the result.
inline void read_all(ebb_model model, ebb_result result) {
  const ebb_model_info info = info_of(model);
  for (size_t i = 0; i < info.output_count; i++) {
    if (ebb_value value; ebb->result_value(result, info.outputs[i].name, &value, nullptr) == EBB_OK)
      read_all(value);
  }
  OK(release_result, result);
}

#endif
