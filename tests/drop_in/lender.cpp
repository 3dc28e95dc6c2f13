// An operator library that gives the environment an allocator, which cannot be used once it is destroyed.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace {

bool is_destroyed;

struct Lent : OrtAllocator {
  Lent() : OrtAllocator{} {
    static const OrtMemoryInfo *cpu =
        Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault).release();
    version = 17;
    Info = [](const OrtAllocator *) { return cpu; };
    Alloc = [](OrtAllocator *, size_t size) { return aligned_alloc(64, size / 64 * 64 + 128); };
    Free = [](OrtAllocator *, void *block) { is_destroyed ? abort() : free(block); };
  }
  ~Lent() { is_destroyed = true; }
};

}  // namespace

extern "C" OrtStatus *RegisterCustomOps(OrtSessionOptions *, const OrtApiBase *base) {
  Ort::InitApi(base->GetApi(20));
  static Lent allocator;
  return Ort::GetApi().RegisterAllocator(Ort::Env(), &allocator);
}
