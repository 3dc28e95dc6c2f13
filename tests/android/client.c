// A program that is written against ONNX Runtime's own API. $CLIENT_LIBRARY is that, or the drop-in.

#include <plain_runtime.h>
#include <unwind.h>

#include "android.h"

static void *open_client_library(void) { return open_runtime(required_env("CLIENT_LIBRARY"), RTLD_LOCAL); }

// Replaces the session by one that has a worker.
static void load_with(OrtSessionOptions *options, const char *model) {
  ort->ReleaseSession(session);
  ORT(SetIntraOpNumThreads, options, 2);
  ORT(CreateSession, env, model, options, &session);
  ort->ReleaseSessionOptions(options);
}

static OrtSessionOptions *new_options(void) {
  OrtSessionOptions *options;
  ORT(CreateSessionOptions, &options);
  return options;
}

static OrtValue *value_of(ebb_tensor tensor) {
  OrtMemoryInfo *cpu;
  OrtValue *value;
  ORT(CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &cpu);
  ORT(CreateTensorWithDataAsOrtValue, cpu, (void *)tensor.data, tensor.size_bytes, tensor.shape, tensor.rank,
      tensor.dtype, &value);
  ort->ReleaseMemoryInfo(cpu);
  return value;
}

static void cycle(void) {
  void *library = open_client_library();
  load_with(new_options(), iris_path());
  check_own_iris();
  close_runtime(library);
}

// Argument: how many.
SCENARIO(cycles) { check_cycles(cycle); }

// The control: it releases all that it has made, and still fails the measurement.
SCENARIO(leaves_something) {
  take_baseline();
  cycle();
  CHECK(!at_baseline());
}

// Prints the checksum of quantized MiniLM's answer.
SCENARIO(quantized) {
  open_client_library();
  load_with(new_options(), model_path("minilm_q"));
  ebb_input inputs[MINILM_INPUTS];
  const char *names[MINILM_INPUTS], *wanted = "last_hidden_state";
  const OrtValue *values[MINILM_INPUTS];
  OrtValue *output = NULL;
  float *embeddings;
  minilm_inputs(inputs, MINILM_TOKENS);
  for (int i = 0; i < MINILM_INPUTS; i++) names[i] = inputs[i].name, values[i] = value_of(inputs[i].tensor);
  ORT(Run, session, NULL, names, values, MINILM_INPUTS, &wanted, 1, &output);
  ORT(GetTensorMutableData, output, (void **)&embeddings);
  printf("%a\n", checksum(embeddings));
}

// The host's operator, test.ebb's Triple. It throws with the host's own unwinder, as another language might.

static OrtStatus *throw(void *kernel, OrtKernelContext *context) {
  static struct _Unwind_Exception exception = {.exception_class = 0x54657374};
  (void)kernel, (void)context;
  _Unwind_RaiseException(&exception);
  FAIL("nothing has caught it");
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info, void **kernel) {
  return NULL;
}
static void destroy(void *kernel) {}
static const char *name(const OrtCustomOp *op) { return "Triple"; }
static const char *provider(const OrtCustomOp *op) { return NULL; }
static size_t one(const OrtCustomOp *op) { return 1; }
static ONNXTensorElementDataType floats(const OrtCustomOp *op, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp *op, size_t index) {
  return INPUT_OUTPUT_REQUIRED;
}
static OrtMemType in_memory(const OrtCustomOp *op, size_t index) { return OrtMemTypeDefault; }

// Prints the error. Argument: a model that has the operator.
SCENARIO(an_operator_throws) {
  static const OrtCustomOp triple = {.version = 16,
                                     .CreateKernelV2 = create,
                                     .KernelComputeV2 = throw,
                                     .KernelDestroy = destroy,
                                     .GetName = name,
                                     .GetExecutionProviderType = provider,
                                     .GetInputTypeCount = one,
                                     .GetOutputTypeCount = one,
                                     .GetInputType = floats,
                                     .GetOutputType = floats,
                                     .GetInputCharacteristic = required,
                                     .GetOutputCharacteristic = required,
                                     .GetInputMemoryType = in_memory};
  open_client_library();
  OrtSessionOptions *options = new_options();
  OrtCustomOpDomain *domain;
  ORT(CreateCustomOpDomain, "test.ebb", &domain);
  ORT(CustomOpDomain_Add, domain, &triple);
  ORT(AddCustomOpDomain, options, domain);
  load_with(options, arguments[0]);
  const char *x = "x", *y = "y";
  const OrtValue *input = value_of((ebb_tensor){EBB_FLOAT32, 1, (int64_t[]){1}, (float[]){1}, sizeof(float)});
  OrtValue *output = NULL;
  OrtStatus *failure = ort->Run(session, NULL, &x, &input, 1, &y, 1, &output);
  CHECK(failure);
  puts(ort->GetErrorMessage(failure));
}
