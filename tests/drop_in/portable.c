// Clients of the drop-in in plain C, for other C libraries: how a destructor is called differs among them.

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include "harness.h"

static const OrtApi *api;
static OrtSession *session;

static void classify(void) {
  const ebb_input flowers = iris_input();
  const char *name = "output_label";
  OrtMemoryInfo *cpu;
  OrtValue *input, *output = NULL;
  int64_t *labels;
  CHECK(!api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu));
  CHECK(!api->CreateTensorWithDataAsOrtValue(cpu, (void *)flowers.tensor.data, flowers.tensor.size_bytes,
                                             flowers.tensor.shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                             &input));
  CHECK(!api->Run(session, NULL, &flowers.name, (const OrtValue *const *)&input, 1, &name, 1, &output));
  CHECK(!api->GetTensorMutableData(output, (void **)&labels) && labels[2] == 2);
}

// It releases nothing.
static void *open_and_classify(void) {
  void *library = dlopen(required_env("CLIENT_LIBRARY"), RTLD_NOW);
  if (!library) FAIL("%s", dlerror());
  api = ((const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(17);
  OrtEnv *env;
  OrtSessionOptions *options;
  CHECK(api && !api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "test", &env));
  CHECK(!api->CreateSessionOptions(&options) && !api->SetIntraOpNumThreads(options, 2));
  CHECK(!api->CreateSession(env, iris_path(), options, &session));
  classify();
  return library;
}

SCENARIO(unloads_what_is_leaked) {
  take_baseline();
  for (int cycle = 0; cycle < 3; cycle++) CHECK(dlclose(open_and_classify()) == 0);
  CHECK_BASELINE();
}

static ssize_t classify_once_more(void *unused, const char *text, size_t size) {
  (void)unused, (void)text, (void)size;
  classify();
  _exit(0);
}

// Streams are flushed after every destructor has run.
SCENARIO(exits_while_in_use) {
  open_and_classify();
  fputc('.', fopencookie(NULL, "w", (cookie_io_functions_t){.write = classify_once_more}));
  exit(1);
}
