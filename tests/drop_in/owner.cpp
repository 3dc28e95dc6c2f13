// An operator library that is linked against the runtime, and owns some of its objects: until its destructors
// run, and in each kernel. Its test.ebb's Triple runs the model that $OWNED_MODEL names.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstdio>

namespace {

Ort::SessionOptions with_a_domain() {
  Ort::SessionOptions options;
  options.Add(Ort::CustomOpDomain("unused").release());
  return options;
}

struct Owned {
  Ort::Env env;
  Ort::Session session{env, getenv("OWNED_MODEL"), with_a_domain()};
  Ort::Allocator allocator{session, Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault)};
  ~Owned() {
    OrtAllocator own{};
    own.version = 17;
    own.Alloc = [](OrtAllocator *, size_t size) { return malloc(size); };
    own.Free = [](OrtAllocator *, void *block) { free(block); };
    printf("destroyed %s\n", session.GetInputNameAllocated(0, &own).get());
  }
};

struct Kernel {
  void Compute(OrtKernelContext *raw) {
    Ort::KernelContext context(raw);
    const char *input = "x", *output = "y";
    const OrtValue *x = context.GetInput(0);
    const auto shape = context.GetInput(0).GetTensorTypeAndShapeInfo().GetShape();
    if (shape.at(0) == 0) throw std::runtime_error("nothing to pass on");
    OrtValue *y = context.GetOutput(0, shape);
    Ort::ThrowOnError(Ort::GetApi().Run(owned.session, nullptr, &input, &x, 1, &output, 1, &y));
  }
  Owned owned;
};

struct Operator : Ort::CustomOpBase<Operator, Kernel> {
  Operator() { version = 20; }
  void *CreateKernel(const OrtApi &api, const OrtKernelInfo *) const {
    if (&api != &Ort::GetApi()) throw std::runtime_error("there are two tables");
    return new Kernel;
  }
  const char *GetName() const { return "Triple"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

}  // namespace

extern "C" OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *) {
  Ort::InitApi(OrtGetApiBase()->GetApi(20));
  static const Owned owned;
  static const Operator passing_on;
  static Ort::CustomOpDomain domain("test.ebb");
  domain.Add(&passing_on);
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
