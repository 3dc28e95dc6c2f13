// A C++ layer over harness.h, for cases that need only a running engine. An ENGINE_CASE begins with the
// plugin open and `engine` started, and the process must be back at its baseline afterwards. $EBB_GENERATED
// holds what tests/generate/small.py wrote.

#ifndef EBB_TEST_ENGINE_HPP
#define EBB_TEST_ENGINE_HPP

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "harness.h"

// The host's own C++ objects live in a pool that is touched before the baseline, or in mappings of their
// own, so that whatever the measurement finds is the plugin's.
namespace pool {

constexpr size_t HEADER = 16, LARGEST = 32 * KIB;
alignas(HEADER) inline char bytes[4 * MIB];
inline size_t used;
inline void *free_lists[16];
inline pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

inline int size_class(size_t size) { return 64 - __builtin_clzl(size - 1); }

}  // namespace pool

void *operator new(size_t size) {
  size += pool::HEADER;
  void *block;
  if (size > pool::LARGEST) {
    block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(block != MAP_FAILED);
  } else {
    pthread_mutex_lock(&pool::lock);
    void *&list = pool::free_lists[pool::size_class(size)];
    if ((block = list)) {
      list = *static_cast<void **>(block);
    } else {
      block = pool::bytes + pool::used;
      pool::used += size_t{1} << pool::size_class(size);
      CHECK(pool::used <= sizeof pool::bytes);
    }
    pthread_mutex_unlock(&pool::lock);
  }
  *static_cast<size_t *>(block) = size;
  return static_cast<char *>(block) + pool::HEADER;
}

void operator delete(void *object) noexcept {
  if (!object) return;
  void *block = static_cast<char *>(object) - pool::HEADER;
  const size_t size = *static_cast<size_t *>(block);
  if (size > pool::LARGEST) {
    munmap(block, size);
    return;
  }
  memset(block, 0xdd, size);  // Shows if the plugin keeps a pointer to an argument.
  pthread_mutex_lock(&pool::lock);
  void *&list = pool::free_lists[pool::size_class(size)];
  *static_cast<void **>(block) = list;
  list = block;
  pthread_mutex_unlock(&pool::lock);
}

void operator delete(void *object, size_t) noexcept { operator delete(object); }

// A host thread. It starts, and uses libc's heap and its stack, before the baseline.
class Helper {
 public:
  void spawn() {
    sem_init(&asked_, 0, 0);
    sem_init(&done_, 0, 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, serve, this) == 0);
    start([] {
      volatile char stack[256 * KIB];
      for (auto &byte : stack) byte = 1;
      void *volatile block = malloc(1);
      free(block);
    });
    finish();
  }
  void start(std::function<void()> job) {
    job_ = std::move(job);
    sem_post(&asked_);
  }
  void finish() { sem_wait(&done_); }

 private:
  static void *serve(void *self) {
    for (Helper &helper = *static_cast<Helper *>(self);; sem_post(&helper.done_)) {
      sem_wait(&helper.asked_);
      helper.job_();
    }
  }
  sem_t asked_, done_;
  std::function<void()> job_;
};

inline Helper helpers[4];
inline void *plugin;
inline ebb_engine engine;

// A zeroed struct with its struct_size set.
template <class T>
T sized() {
  T zeroed{};
  zeroed.struct_size = sizeof zeroed;
  return zeroed;
}

// The warnings and errors that `engine` has logged, or every event at another level.
inline std::string logged;

inline void keep_event(void *, const ebb_log_event *event) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  logged.append(event->source).append(": ").append(event->message).append("\n");
  pthread_mutex_unlock(&lock);
}

inline ebb_engine_options engine_options() {
  auto options = sized<ebb_engine_options>();
  options.threads = 2;
  options.log = keep_event;
  return options;
}

inline void begin_cycle(const ebb_engine_options &options = engine_options()) {
  plugin = open_plugin();
  OK(start, &options, &engine);
}

inline void end_cycle() {
  OK(shutdown, engine);
  close_plugin(plugin);
  std::string().swap(logged);
  CHECK_BASELINE();
}

inline void restart(const ebb_engine_options &options = engine_options()) {
  end_cycle();
  begin_cycle(options);
}

inline std::string runtime_of(const std::string &version) {
  return required_env("EBB_FIXTURES") + ("/runtime-" + version + "/libonnxruntime.so." + version);
}

inline void restart_on(const std::string &version, ebb_engine_options options = engine_options()) {
  const std::string runtime = runtime_of(version);
  options.runtime_path = runtime.c_str();
  restart(options);
}

inline void touch_pool() { memset(pool::bytes + pool::used, 1, sizeof pool::bytes - pool::used); }

inline void run_with_engine(void (*body)()) {
  touch_pool();
  for (Helper &helper : helpers) helper.spawn();
  take_baseline();
  begin_cycle();
  body();
  end_cycle();
}

#define WITH_ENGINE(KIND, name)                \
  static void body_##name();                   \
  KIND(name) { run_with_engine(body_##name); } \
  static void body_##name()
#define ENGINE_CASE(name) WITH_ENGINE(CASE, name)
#define ENGINE_SCENARIO(name) WITH_ENGINE(SCENARIO, name)

inline double seconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

inline bool has(const std::string &text, const std::string &part) { return text.find(part) != text.npos; }

// Seeded, so that a failure repeats.
struct Random {
  uint64_t state;
  uint64_t next() {
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    return (mixed ^ mixed >> 27) * 0x94d049bb133111eb >> 1;
  }
  uint64_t below(uint64_t bound) { return (next() >> 8) % bound; }
};

// Files.

inline std::string read_file(const std::string &path) {
  const int fd = open(path.c_str(), O_RDONLY);
  if (fd < 0) FAIL("cannot open %s", path.c_str());
  std::string bytes;
  char chunk[4096];
  for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;) bytes.append(chunk, got);
  close(fd);
  return bytes;
}

// In place: the file keeps its inode.
inline void write_file(const std::string &path, const std::string &bytes) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  CHECK_INT(write(fd, bytes.data(), bytes.size()), ==, bytes.size());
  close(fd);
}

inline std::vector<std::string> list_folder(const std::string &path) {
  std::vector<std::string> names;
  const int fd = open(path.c_str(), O_RDONLY | O_DIRECTORY);
  alignas(dirent64) char entries[2048];
  for (ssize_t size; (size = getdents64(fd, entries, sizeof entries)) > 0;) {
    for (const char *at = entries; at < entries + size;
         at += reinterpret_cast<const dirent64 *>(at)->d_reclen) {
      const std::string name = reinterpret_cast<const dirent64 *>(at)->d_name;
      if (name != "." && name != "..") names.push_back(name);
    }
  }
  close(fd);
  return names;
}

inline std::string generated(const std::string &name, const char *suffix = ".onnx") {
  return required_env("EBB_GENERATED") + ("/" + name) + suffix;
}

// Models and runs.

inline ebb_engine_options sharing(const char *name) {
  auto options = engine_options();
  options.share = name;
  return options;
}

inline ebb_engine start(const ebb_engine_options &options) {
  ebb_engine started;
  OK(start, &options, &started);
  return started;
}

inline ebb_model load(const std::string &path,
                      const ebb_model_options &options = sized<ebb_model_options>()) {
  ebb_model model;
  OK(load_file, engine, path.c_str(), &options, &model);
  return model;
}

inline ebb_model_info info_of(ebb_model model) {
  auto info = sized<ebb_model_info>();
  OK(model_info, model, &info);
  return info;
}

inline ebb_token new_token() {
  ebb_token token;
  OK(create_token, engine, &token);
  return token;
}

inline ebb_memory checked(const ebb_memory &memory) {
  CHECK_INT(memory.live_bytes, ==, memory.weights_bytes + memory.scratch_bytes + memory.result_bytes);
  CHECK_INT(memory.peak_bytes, >=, memory.live_bytes);
  return memory;
}

inline ebb_memory memory_of(ebb_engine whole) {
  auto memory = sized<ebb_memory>();
  OK(engine_memory, whole, &memory);
  return checked(memory);
}

inline ebb_memory memory_of(ebb_model model) {
  auto memory = sized<ebb_memory>();
  OK(model_memory, model, &memory);
  return checked(memory);
}

inline long anonymous() { return take_snapshot().anonymous_bytes; }

// That of the runtime's process.
inline long peak_rss() {
  const std::string status = read_file(runtime_file("status"));
  return atol(status.c_str() + status.find("VmHWM:") + strlen("VmHWM:")) * KIB;
}

using Shape = std::vector<int64_t>;

// A tensor that owns its elements.
template <class T, int32_t DTYPE>
struct Array {
  Array(Shape sizes, T fill) : shape(std::move(sizes)) {
    size_t count = 1;
    for (int64_t size : shape) count *= size;
    data.assign(count, fill);
  }
  ebb_tensor view() const {
    return {DTYPE, uint32_t(shape.size()), shape.data(), data.data(), data.size() * sizeof(T)};
  }
  ebb_input as(const char *name) const { return {name, view(), {}}; }
  ebb_output into(const char *name) {
    return {name, {DTYPE, view().rank, shape.data(), data.data(), view().size_bytes}};
  }
  Shape shape;
  std::vector<T> data;
};
using Floats = Array<float, EBB_FLOAT32>;
using Integers = Array<int64_t, EBB_INT64>;

inline ebb_result run(ebb_model model, const ebb_input &input, const ebb_run_options *options = nullptr) {
  ebb_result result;
  OK(run, model, &input, 1, options, &result);
  return result;
}

inline ebb_tensor tensor_of(ebb_result result, const char *name) {
  ebb_tensor tensor;
  OK(result_tensor, result, name, &tensor);
  return tensor;
}

inline ebb_value value_of(ebb_result result, const char *name) {
  ebb_value value;
  OK(result_value, result, name, &value);
  return value;
}

inline bool is_filled(const ebb_tensor &tensor, size_t count, float value) {
  const float *data = static_cast<const float *>(tensor.data);
  return tensor.dtype == EBB_FLOAT32 && tensor.size_bytes == count * sizeof(float) &&
         size_t(std::count(data, data + count, value)) == count;
}

// Bindings.

struct Bind {
  std::vector<ebb_input> inputs;
  std::vector<ebb_output> outputs{};
  uint32_t flags = 0;
  std::vector<ebb_feedback> feedback{};
  ebb_run_options run = sized<ebb_run_options>();

  // Valid while this is unchanged.
  const ebb_bind_options *options() {
    run.outputs = outputs.data();
    run.output_count = outputs.size();
    raw = {sizeof raw, flags, &run, feedback.data(), feedback.size()};
    return &raw;
  }
  ebb_binding to(ebb_model model) {
    ebb_binding binding;
    OK(bind, model, inputs.data(), inputs.size(), options(), &binding);
    return binding;
  }
  ebb_bind_options raw{};
};

inline ebb_result result_of(ebb_binding binding) {
  ebb_result result;
  OK(binding_result, binding, &result);
  return result;
}

// Runs "heavy1", "external2" and so on, whose number is `scale`.
inline void check_heavy(ebb_model model, int scale) {
  const ebb_result result = run(model, Floats({1, 1024}, 1).as("x"));
  CHECK(is_filled(tensor_of(result, "y"), 1024, 10 * 1024 * scale));
  OK(release_result, result);
}

// Runs MiniLM on `rows` sentences. With no `result`, that is released.
inline ebb_status run_batch(ebb_model model, int rows, int tokens, ebb_error *error,
                            ebb_result *result = nullptr) {
  const Integers ids({rows, tokens}, 1996), mask({rows, tokens}, 1), types({rows, tokens}, 0);
  const ebb_input inputs[] = {ids.as("input_ids"), mask.as("attention_mask"), types.as("token_type_ids")};
  ebb_result own;
  const ebb_status status = ebb->run(model, inputs, COUNT(inputs), nullptr, result ? result : &own, error);
  if (status == EBB_OK && !result) OK(release_result, own);
  return status;
}

#endif
