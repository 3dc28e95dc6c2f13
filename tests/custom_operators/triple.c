// A custom-operator library: test.ebb's Triple multiplies a float tensor by three.

#include <onnxruntime_c_api.h>
#include <stddef.h>

static const OrtApi *ort;
static OrtCustomOpDomain *domain;

#define TRY(call) \
  if (!status) status = ort->call

static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
  (void)kernel;
  OrtStatus *status = NULL;
  const OrtValue *input = NULL;
  OrtValue *output = NULL;
  OrtTensorTypeAndShapeInfo *info = NULL;
  size_t count = 0;
  float *x = NULL, *y = NULL;
  TRY(KernelContext_GetInput(context, 0, &input));
  TRY(GetTensorTypeAndShape(input, &info));
  TRY(GetTensorShapeElementCount(info, &count));
  if (info) ort->ReleaseTensorTypeAndShapeInfo(info);
  if (count == 0) TRY(CreateStatus(ORT_FAIL, "nothing to triple"));
  TRY(KernelContext_GetOutput(context, 0, &(int64_t){count}, 1, &output));
  TRY(GetTensorMutableData((OrtValue *)input, (void **)&x));
  TRY(GetTensorMutableData(output, (void **)&y));
  for (size_t i = 0; !status && i < count; i++) y[i] = 3 * x[i];
  return status;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info, void **kernel) {
  *kernel = NULL;
  return NULL;
}
static void destroy(void *kernel) {}
static const char *name(const OrtCustomOp *op) { return "Triple"; }
static const char *provider(const OrtCustomOp *op) { return "CPUExecutionProvider"; }
static size_t one(const OrtCustomOp *op) { return 1; }
static ONNXTensorElementDataType floats(const OrtCustomOp *op, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp *op, size_t index) {
  return INPUT_OUTPUT_REQUIRED;
}
static OrtMemType in_memory(const OrtCustomOp *op, size_t index) { return OrtMemTypeDefault; }

static const OrtCustomOp triple = {
    .version = 16,
    .CreateKernelV2 = create,
    .KernelComputeV2 = compute,
    .KernelDestroy = destroy,
    .GetName = name,
    .GetExecutionProviderType = provider,
    .GetInputTypeCount = one,
    .GetOutputTypeCount = one,
    .GetInputType = floats,
    .GetOutputType = floats,
    .GetInputCharacteristic = required,
    .GetOutputCharacteristic = required,
    .GetInputMemoryType = in_memory,
};

// As the runtime's own examples do, this frees its domain from a destructor, by calling into the runtime.
__attribute__((destructor)) static void unload(void) {
  if (domain) ort->ReleaseCustomOpDomain(domain);
}

#ifdef WITH_DLOPEN
#include <dlfcn.h>
void *open_another(const char *path) { return dlopen(path, RTLD_NOW); }
#endif

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  OrtStatus *status = NULL;
  ort = base->GetApi(triple.version);
  if (!domain) {
    TRY(CreateCustomOpDomain("test.ebb", &domain));
    TRY(CustomOpDomain_Add(domain, &triple));
  }
  TRY(AddCustomOpDomain(options, domain));
  return status;
}
