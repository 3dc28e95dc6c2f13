// What the drop-in's test programs share. They are written against ONNX Runtime's own C++ header, know
// nothing of Ebb, and open the library that $CLIENT_LIBRARY names: the drop-in, or plain ONNX Runtime. So
// whatever they check is what plain does too, except under `if (is_drop_in())`.

#ifndef EBB_TEST_CLIENT_HPP
#define EBB_TEST_CLIENT_HPP

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <fcntl.h>
#include <onnxruntime_cxx_api.h>
#include <sys/mman.h>

#include <cmath>
#include <string>
#include <vector>

#include "harness.h"

inline void *library;
inline const OrtApiBase *base;
// The minor version of the runtime, or of the header if that is lower.
inline uint32_t api_version;

inline bool is_drop_in() { return strcmp(required_env("CLIENT_LIBRARY"), required_env("EBB_RUNTIME")) != 0; }

inline uint32_t runtime_version() { return atoi(base->GetVersionString() + strlen("1.")); }

inline void open_library() {
  library = dlopen(required_env("CLIENT_LIBRARY"), RTLD_NOW);
  if (!library) FAIL("%s", dlerror());
  base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
  api_version = std::min<uint32_t>(runtime_version(), ORT_API_VERSION);
  CHECK(base->GetApi(api_version));
  Ort::InitApi(base->GetApi(api_version));
}

inline void close_library() { CHECK(dlclose(library) == 0); }

constexpr int THREADS = 4;
inline host_thread threads[THREADS];

// Runs `client` with the library open. Through the drop-in, it must leave nothing.
inline void run_client(void (*client)(), int thread_count) {
  // An emulator's own memory and threads would count.
  const bool is_measured = !getenv("CLIENT_IS_EMULATED");
  if (is_measured && thread_count) prepare_threads(threads, thread_count);
  take_baseline();
  open_library();
  client();
  close_library();
  if (!is_drop_in()) return;
  CHECK_INT(count_mappings(required_env("EBB_RUNTIME")), ==, 0);
  if (is_measured) CHECK_BASELINE();
}

#define CLIENT_WITH_THREADS(name, count)               \
  static void client_##name();                         \
  SCENARIO(name) { run_client(client_##name, count); } \
  static void client_##name()

#define CLIENT(name) CLIENT_WITH_THREADS(name, 0)
// For one whose own code runs on other threads, so that it has glibc's arenas for them before the baseline.
#define THREADED_CLIENT(name) CLIENT_WITH_THREADS(name, THREADS)

// What tests/generate/small.py and drop_in.py wrote.
inline std::string small(const char *name) { return required_env("EBB_GENERATED") + std::string("/") + name; }
inline std::string special(const char *name) {
  return required_env("CLIENT_MODELS") + std::string("/") + name;
}

// A file's bytes, which take nothing from the heap that is measured.
class Bytes {
 public:
  explicit Bytes(const std::string &path) {
    const int fd = open(path.c_str(), O_RDONLY);
    size_ = lseek(fd, 0, SEEK_END);
    data_ = static_cast<char *>(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
    CHECK(data_ != MAP_FAILED && close(fd) == 0);
  }
  Bytes(const Bytes &) = delete;
  ~Bytes() { munmap(data_, size_); }
  char *data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char *data_;
  size_t size_;
};

// The header's own way to read a tensor needs runtime 1.23.
template <typename T>
const T *elements(const OrtValue *tensor) {
  return Ort::UnownedValue(const_cast<OrtValue *>(tensor)).GetTensorMutableData<T>();
}

// An environment that is never released.
template <typename... Arguments>
Ort::Env &leaked_env(Arguments... arguments) {
  alignas(Ort::Env) static char room[sizeof(Ort::Env)];
  return *new (room) Ort::Env(arguments...);
}

inline Ort::MemoryInfo cpu() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

inline Ort::SessionOptions with_threads(int count) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(count);
  return options;
}

inline Ort::Value wrap(const ebb_tensor &tensor) {
  return Ort::Value::CreateTensor(cpu(), const_cast<void *>(tensor.data), tensor.size_bytes, tensor.shape,
                                  tensor.rank, static_cast<ONNXTensorElementDataType>(tensor.dtype));
}

template <typename T>
Ort::Value wrap(std::vector<T> &numbers) {
  const int64_t count = numbers.size();
  return Ort::Value::CreateTensor(cpu(), numbers.data(), count, &count, 1);
}

inline const char *const IRIS_INPUT = "input", *const IRIS_LABEL = "output_label";

inline void check_labels(const Ort::Value &labels) {
  const int64_t *label = elements<int64_t>(labels);
  CHECK(label[0] == 1 && label[1] == 0 && label[2] == 2);
}

inline void run_iris(Ort::Session &session, const Ort::RunOptions &options = Ort::RunOptions(nullptr)) {
  const Ort::Value flowers = wrap(iris_input().tensor);
  check_labels(session.Run(options, &IRIS_INPUT, &flowers, 1, &IRIS_LABEL, 1)[0]);
}

inline void run_minilm(Ort::Session &session, int tokens = MINILM_TOKENS) {
  ebb_input given[MINILM_INPUTS];
  minilm_inputs(given, tokens);
  const char *names[] = {given[0].name, given[1].name, given[2].name}, *output = "last_hidden_state";
  const Ort::Value inputs[] = {wrap(given[0].tensor), wrap(given[1].tensor), wrap(given[2].tensor)};
  const auto outputs = session.Run(Ort::RunOptions(nullptr), names, inputs, MINILM_INPUTS, &output, 1);
  // From ONNX Runtime's Python package.
  CHECK(std::fabs(elements<float>(outputs[0])[MINILM_WIDTH + 50] - 0.21408f) < 1e-4f);
}

// The first element of "y", for a model that takes "x".
inline float run_xy(Ort::Session &session, std::vector<float> x,
                    const Ort::RunOptions &options = Ort::RunOptions(nullptr)) {
  const char *input = "x", *output = "y";
  const Ort::Value value = wrap(x);
  return session.Run(options, &input, &value, 1, &output, 1)[0].GetTensorMutableData<float>()[0];
}

// The code and the message of what `work` throws.
template <typename Work>
std::string failure_of(Work work) {
  try {
    work();
  } catch (const Ort::Exception &error) {
    return std::to_string(error.GetOrtErrorCode()) + " " + error.what();
  }
  FAIL("it did not fail");
}

#define CHECK_FAILS(text, ...)                                                                      \
  do {                                                                                              \
    const std::string failure = failure_of([&] { __VA_ARGS__; });                                   \
    if (failure.find(text) == failure.npos) FAIL("expected %s, but got %s", text, failure.c_str()); \
  } while (0)

#endif
