// An operator library in ordinary C++. Its test.ebb's Triple gives the number of runs that this copy of the
// library has seen. g++ makes the statics of ONNX Runtime's header unique symbols, so the system linker never
// unloads it. Each WITH_ macro adds something that a library might do.

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <list>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <thread>

extern "C" {
int runs;
int from_elsewhere();
__attribute__((weak)) int from_hook();
}

#ifdef WITH_OWN_FREE
// As that of an allocator which is linked in, it cannot take another's blocks.
extern "C" void free(void *) noexcept { abort(); }
#endif

#ifdef WITH_STATIC_TLS
__attribute__((tls_model("initial-exec")))
#endif
static thread_local int increment = 1;

static void do_the_extras() {
#if defined WITH_OUTSIDE_FUNCTION
  runs += from_elsewhere();
#elif defined WITH_HOOK
  if (from_hook) runs += from_hook();
#elif defined WITH_DLOPEN
  runs += reinterpret_cast<int (*)()>(dlsym(dlopen(WITH_DLOPEN, RTLD_NOW), "from_elsewhere"))();
#elif defined WITH_SETENV
  if (setenv("EBB_SET_BY_OPERATOR", "1", 1) != 0) throw std::runtime_error("cannot set it");
#elif defined WITH_OPENMP
  std::atomic<int> turns{0};
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 8; i++) turns++;
#elif defined WITH_ENDLESS_THREAD
  std::thread(pause).detach();
#elif defined WITH_CALLING_THREAD
  std::thread([] {
    for (;; usleep(1000)) Ort::SessionOptions released;
  }).detach();
#elif defined WITH_OWN_FREE
  free(strdup("libc's"));
#endif
#ifdef WITH_SLOW_KERNEL
  // As C code would, it leaves this locked if the allocator throws.
  static std::mutex mutex;
  if (!mutex.try_lock()) throw std::runtime_error("it was left locked");
  usleep(100'000);
  Ort::AllocatorWithDefaultOptions allocator;
  allocator.Free(allocator.Alloc(1 << 20));
  mutex.unlock();
#endif
}

struct Kernel {
  void Compute(OrtKernelContext *raw) {
    Ort::KernelContext context(raw);
    const auto shape = context.GetInput(0).GetTensorTypeAndShapeInfo().GetShape();
    if (shape.at(0) == 0) throw std::runtime_error("nothing to count");
    static const auto *never_freed = new std::vector<char>(16 << 20, 1);
    // A thread, its own thread-local, and libstdc++'s locale.
    std::thread([] {
      std::stringstream text;
      text << increment++ * never_freed->back();
      runs += std::stoi(text.str());
    }).join();
    static const auto free_by_name = reinterpret_cast<decltype(&free)>(dlsym(RTLD_DEFAULT, "free"));
    free_by_name(malloc(100));
    do_the_extras();
    std::fill_n(context.GetOutput(0, shape).GetTensorMutableData<float>(), shape[0], runs);
  }
};

struct Operator : Ort::CustomOpBase<Operator, Kernel> {
  Operator() { version = 20; }
  void *CreateKernel(const OrtApi &, const OrtKernelInfo *) const { return new Kernel; }
  const char *GetName() const { return "Triple"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

// Their destructors call the runtime.
inline std::list<Ort::CustomOpDomain> domains;

extern "C" OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  static const Operator counter;
  Ort::InitApi(base->GetApi(20));
  Ort::CustomOpDomain &domain = domains.emplace_back("test.ebb");
  if (getenv("EBB_OPERATORS_FAIL")) throw std::runtime_error("no licence");
  domain.Add(&counter);
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
