// ONNX Runtime opened in the ordinary way, with iris loaded. It needs the runtime's headers.

#ifndef EBB_TEST_PLAIN_RUNTIME_H
#define EBB_TEST_PLAIN_RUNTIME_H

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include "harness.h"

#define OLDEST_API 20

static const OrtApi *ort;
static const char *own_version;
static OrtEnv *env;
static OrtSession *session;

#define ORT(entry, ...)                                               \
  do {                                                                \
    OrtStatus *status = ort->entry(__VA_ARGS__);                      \
    if (status) FAIL("%s: %s", #entry, ort->GetErrorMessage(status)); \
  } while (0)

static void *open_runtime(const char *path, int scope) {
  void *library = dlopen(path, RTLD_NOW | scope);
  if (!library) FAIL("%s", dlerror());
  const OrtApiBase *base = ((const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase"))();
  own_version = base->GetVersionString();
  ort = base->GetApi(OLDEST_API);
  OrtSessionOptions *options;
  ORT(CreateEnv, ORT_LOGGING_LEVEL_ERROR, "host", &env);
  ORT(CreateSessionOptions, &options);
  ORT(SetIntraOpNumThreads, options, 1);
  ORT(CreateSession, env, iris_path(), options, &session);
  ort->ReleaseSessionOptions(options);
  return library;
}

static void check_own_iris(void) {
  ebb_input flowers = iris_input();
  const char *output_name = "output_label";
  OrtMemoryInfo *memory;
  OrtValue *input, *output = NULL;
  int64_t *labels;
  ORT(CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &memory);
  ORT(CreateTensorWithDataAsOrtValue, memory, (void *)flowers.tensor.data, flowers.tensor.size_bytes,
      flowers.tensor.shape, flowers.tensor.rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input);
  ORT(Run, session, NULL, &flowers.name, (const OrtValue *const *)&input, 1, &output_name, 1, &output);
  ORT(GetTensorMutableData, output, (void **)&labels);
  CHECK(labels[0] == 1 && labels[1] == 0 && labels[2] == 2);
  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(memory);
}

static void close_runtime(void *library) {
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  CHECK(dlclose(library) == 0);
}

#endif
