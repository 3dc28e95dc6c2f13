// Custom operators, in the host's own code and in libraries.

#include <atomic>
#include <exception>
#include <functional>

#include "client.hpp"

// What the operator does, apart from tripling.
static std::function<void(const OrtKernelInfo *)> on_create;
static std::function<void(Ort::KernelContext &)> on_compute;
static std::atomic<int> kernels, clean_ups;

// The program exports its symbols, and these must not take the place of a library's.
namespace {

struct Kernel {
  Kernel() { kernels++; }
  ~Kernel() { kernels--; }
  void Compute(OrtKernelContext *raw) {
    Ort::KernelContext context(raw);
    const std::shared_ptr<void> guard(nullptr, [](void *) { clean_ups++; });
    if (on_compute) on_compute(context);
    const Ort::ConstValue x = context.GetInput(0);
    const auto shape = x.GetTensorTypeAndShapeInfo().GetShape();
    context.GetOutput(0, shape).GetTensorMutableData<float>()[0] = 3 * elements<float>(x)[0];
  }
  OrtStatus *ComputeV2(OrtKernelContext *raw) { return Compute(raw), nullptr; }
};

template <bool WITH_STATUS>
struct Triple : Ort::CustomOpBase<Triple<WITH_STATUS>, Kernel, WITH_STATUS> {
  Triple() { this->version = api_version; }
  void *CreateKernel(const OrtApi &api, const OrtKernelInfo *info) const {
    CHECK(&api == &Ort::GetApi());
    if (on_create) on_create(info);
    return new Kernel;
  }
  OrtStatus *CreateKernelV2(const OrtApi &api, const OrtKernelInfo *info, void **kernel) const {
    return *kernel = CreateKernel(api, info), nullptr;
  }
  const char *GetName() const { return name; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  // It is found through `this`.
  const char *name = "Triple";
};

template <bool WITH_STATUS = false>
struct Setup {
  explicit Setup(int threads = 1) : options(with_threads(threads)) {
    domain.Add(&triple);
    options.Add(domain);
  }
  ~Setup() { on_create = nullptr, on_compute = nullptr; }
  Ort::Session load(const std::string &path = special("custom.onnx")) { return {env, path.c_str(), options}; }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Triple<WITH_STATUS> triple;
  Ort::CustomOpDomain domain{"test.ebb"};
  Ort::SessionOptions options;
};

struct Base {
  virtual ~Base() = default;
  long padding = 0;
};

// Its std::exception is not at its start.
struct OwnError : Base, virtual std::runtime_error {
  OwnError() : std::runtime_error("the host's own type") { live++; }
  ~OwnError() override { live--; }
  static inline int live;
};

}  // namespace

template <bool WITH_STATUS>
static void throw_each_kind() {
  Setup<WITH_STATUS> setup;
  Ort::Session session = setup.load();
  const std::function<void()> throwers[] = {
      [] { throw std::runtime_error("a standard one"); },
      [] { throw OwnError(); },
      [] { std::rethrow_exception(std::make_exception_ptr(std::logic_error("thrown again"))); },
      [] { Ort::ThrowOnError(Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, "from a status")); },
      [] { throw 7; },
  };
  for (const auto &thrower : throwers) {
    const int before = clean_ups;
    on_compute = [&](Ort::KernelContext &) { thrower(); };
    puts(failure_of([&] { run_xy(session, {1}); }).c_str());
    CHECK(clean_ups == before + 1 && OwnError::live == 0 && std::uncaught_exceptions() == 0);
    on_compute = nullptr;
    CHECK(run_xy(session, {2}) == 6);
    on_create = [&](const OrtKernelInfo *) { thrower(); };
    puts(failure_of([&] { setup.load(special("wide_custom.onnx")); }).c_str());
    on_create = nullptr;
  }
  Ort::Session wide = setup.load(special("wide_custom.onnx"));
  CHECK(run_xy(wide, {2}) == 6 + (1 << 16));
}

CLIENT(exceptions_become_errors) {
  throw_each_kind<false>();
  throw_each_kind<true>();
  CHECK_INT(kernels, ==, 0);
}

THREADED_CLIENT(an_exception_on_a_worker_becomes_an_error) {
  Setup setup(2);
  Ort::Session session = setup.load();
  on_compute = [](Ort::KernelContext &) { throw std::runtime_error("on a worker"); };
  std::vector<float> x{1};
  const Ort::Value value = wrap(x);
  Ort::Value y(nullptr);
  const Ort::RunOptions options;
  const char *input = "x", *output = "y";
  static std::atomic<bool> is_done;
  const auto print = [](void *, OrtValue **, size_t, OrtStatus *status) {
    puts(Ort::Status(status).GetErrorMessage().c_str());
    is_done = true;
  };
  session.RunAsync(options, &input, &value, 1, &output, &y, 1, print, nullptr);
  while (!is_done) sleep_ms(1);
}

THREADED_CLIENT(a_kernel_can_use_the_whole_api) {
  Setup setup(2);
  std::unique_ptr<Ort::Session> inner;
  Ort::Op negate(nullptr);
  on_create = [&](const OrtKernelInfo *info) {
    inner = std::make_unique<Ort::Session>(setup.env, special("wide.onnx").c_str(), with_threads(2));
    // It has more arguments than there are registers for.
    const char *constraint = "T";
    const ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    negate = Ort::Op::Create(info, "Neg", "", 13, &constraint, &type, 1, nullptr, 0, 1, 1);
  };
  on_compute = [&](Ort::KernelContext &context) {
    CHECK(run_xy(*inner, {5}) == 5);
    OrtAllocator *allocator;
    Ort::ThrowOnError(
        Ort::GetApi().KernelContext_GetAllocator(context.GetOrtKernelContext(), cpu(), &allocator));
    allocator->Free(allocator, allocator->Alloc(allocator, MIB));
    Ort::GetApi().ReleaseAllocator(allocator);
    std::atomic<size_t> sum{0};
    const auto add = [](void *sum, size_t index) { *static_cast<std::atomic<size_t> *>(sum) += index; };
    context.ParallelFor(add, 100, 0, &sum);
    CHECK_INT(sum, ==, 4950);
    std::vector<float> in{2}, out{0};
    const Ort::Value from = wrap(in);
    Ort::Value to = wrap(out);
    negate.Invoke(context.GetOrtKernelContext(), &from, 1, &to, 1);
    CHECK(out[0] == -2);
  };
  Ort::Session session = setup.load(special("wide_custom.onnx"));
  CHECK(run_xy(session, {1}) == 3 + (1 << 16));
  negate = Ort::Op(nullptr);
}

CLIENT(an_exception_leaves_a_loop_that_has_no_workers) {
  Setup setup;
  Ort::Session session = setup.load();
  on_compute = [](Ort::KernelContext &context) {
    context.ParallelFor([](void *, size_t) { throw std::runtime_error("in a loop"); }, 3, 0, nullptr);
  };
  CHECK_FAILS("in a loop", run_xy(session, {1}));
}

// Its operator and its allocator are gone by then, and are not called.
CLIENT(a_leaked_session_is_released_without_the_hosts_code) {
  auto setup = std::make_unique<Setup<>>(2);
  setup->load().release();
  setup->env.release();
  setup->triple.KernelDestroy = [](void *) { abort(); };
}

extern "C" __attribute__((visibility("default"))) OrtStatus *register_triple(OrtSessionOptions *options,
                                                                             const OrtApiBase *given) {
  static Triple<false> triple;
  CHECK(given == base);
  Ort::CustomOpDomain domain("test.ebb");
  domain.Add(&triple);
  return Ort::GetApi().AddCustomOpDomain(options, domain.release());
}

CLIENT(registered_by_a_function) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options = with_threads(1);
  CHECK_FAILS("no_such_function", options.RegisterCustomOpsUsingFunction("no_such_function"));
  options.RegisterCustomOpsUsingFunction("register_triple");
  Ort::Session session(env, special("custom.onnx").c_str(), options);
  CHECK(run_xy(session, {2}) == 6);
}

// The arguments are the library, its answer for 2, and its complaint about an empty tensor.
static void use_library(Ort::Env &env, Ort::SessionOptions options, bool leaks) {
  Ort::Session session(env, special("custom.onnx").c_str(), options);
  options = Ort::SessionOptions(nullptr);
  CHECK(run_xy(session, {2}) == atoi(arguments[1]));
  CHECK_FAILS(arguments[2], run_xy(session, {}));
  if (leaks) session.release();
}

static Ort::SessionOptions with_library() {
  Ort::SessionOptions options = with_threads(2);
  CHECK_FAILS("Failed to load library", options.RegisterCustomOpsLibrary("./missing.so"));
  options.RegisterCustomOpsLibrary(arguments[0]);
  return options;
}

CLIENT(a_library) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  use_library(env, with_library(), false);
}

CLIENT(a_library_of_a_leaked_session) {
  Ort::Env &env = leaked_env(ORT_LOGGING_LEVEL_FATAL);
  use_library(env, with_library(), true);
}

// Its destructor or its thread calls the runtime, so the drop-in must not go first.
SCENARIO(a_library_keeps_the_drop_in) {
  open_library();
  Ort::Env &env = leaked_env(ORT_LOGGING_LEVEL_FATAL);
  use_library(env, with_library(), true);
  close_library();
  sleep_ms(20);  // For its thread to call meanwhile.
  CHECK(dlopen(required_env("CLIENT_LIBRARY"), RTLD_NOW | RTLD_NOLOAD));
}

// The session has no library, so it is released after the library's destructors have run.
CLIENT(a_library_whose_allocator_a_leaked_session_uses) {
  Ort::Env &env = leaked_env(ORT_LOGGING_LEVEL_FATAL);
  with_threads(1).RegisterCustomOpsLibrary(arguments[0]);
  Ort::SessionOptions options = with_threads(1);
  options.AddConfigEntry("session.use_env_allocators", "1");
  Ort::Session(env, small("heavy1.onnx").c_str(), options).release();
}

CLIENT(a_library_whose_handle_the_host_closes) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options = with_threads(2);
  void *handle;
  Ort::ThrowOnError(Ort::GetApi().RegisterCustomOpsLibrary(options, arguments[0], &handle));
  use_library(env, std::move(options), false);
  CHECK(dlsym(handle, "RegisterCustomOps") && dlclose(handle) == 0);
}

SCENARIO(a_library_that_throws_as_it_registers) {
  open_library();
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  CHECK_FAILS("no licence", with_threads(1).RegisterCustomOpsLibrary(arguments[0]));
}

SCENARIO(a_library_at_exit) {
  open_library();
  use_library(leaked_env(ORT_LOGGING_LEVEL_FATAL), with_library(), false);
}
