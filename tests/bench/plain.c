// Runs the benchmark's model through ONNX Runtime's own C API, at its defaults but for the thread count.
#include "backend.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <string.h>

static void *library;
static const OrtApi *api;
static OrtEnv *environment;
static OrtSession *session;
static OrtMemoryInfo *cpu;
// With a buffer of the caller's, every tensor is wrapped only once: the least that the C API can do.
static OrtValue *kept_inputs[MAX_INPUTS], *kept_output;

#define CHECK(entry, ...)                                  \
  do {                                                     \
    OrtStatus *status = api->entry(__VA_ARGS__);           \
    if (status) die(#entry, api->GetErrorMessage(status)); \
  } while (0)

static void wrap_inputs(const job *job, OrtValue **values) {
  for (size_t i = 0; i < job->input_count; i++) {
    const ebb_tensor *t = &job->inputs[i].tensor;
    CHECK(CreateTensorWithDataAsOrtValue, cpu, (void *)t->data, t->size_bytes, t->shape, t->rank, t->dtype,
          &values[i]);
  }
}

void backend_open(const job *job) {
  library = dlopen(job->runtime, RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "OrtGetApiBase") : NULL;
  if (!entry) die("dlopen", dlerror());
  const OrtApiBase *(*get_base)(void);
  memcpy(&get_base, &entry, sizeof entry);
  api = get_base()->GetApi(20);  // The oldest runtime that Ebb takes.
  if (!api) die(job->runtime, "older than 1.20");
  OrtSessionOptions *options;
  CHECK(CreateEnv, ORT_LOGGING_LEVEL_ERROR, "bench", &environment);
  CHECK(CreateSessionOptions, &options);
  CHECK(SetIntraOpNumThreads, options, (int)job->threads);
  CHECK(CreateSession, environment, job->model, options, &session);
  api->ReleaseSessionOptions(options);
  CHECK(CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault, &cpu);
  const ebb_buffer *b = &job->buffer;
  if (b->data) {
    wrap_inputs(job, kept_inputs);
    CHECK(CreateTensorWithDataAsOrtValue, cpu, b->data, b->size_bytes, b->shape, b->rank, b->dtype,
          &kept_output);
  }
}

static double checksum_of(const OrtValue *output, const void *data) {
  OrtTensorTypeAndShapeInfo *info;
  ONNXTensorElementDataType dtype;
  size_t count;
  CHECK(GetTensorTypeAndShape, output, &info);
  CHECK(GetTensorElementType, info, &dtype);
  CHECK(GetTensorShapeElementCount, info, &count);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return checksum(dtype, data, count);
}

void backend_run(const job *job, double *sum) {
  const char *names[MAX_INPUTS];
  OrtValue *fresh[MAX_INPUTS], **inputs = kept_output ? kept_inputs : fresh, *output = kept_output;
  for (size_t i = 0; i < job->input_count; i++) names[i] = job->inputs[i].name;
  if (!kept_output) wrap_inputs(job, fresh);
  CHECK(Run, session, NULL, names, (const OrtValue *const *)inputs, job->input_count, &job->output, 1,
        &output);
  void *data = job->buffer.data;
  if (!data) CHECK(GetTensorMutableData, output, &data);
  if (sum) *sum = checksum_of(output, data);
  if (kept_output) return;
  api->ReleaseValue(output);
  for (size_t i = 0; i < job->input_count; i++) api->ReleaseValue(fresh[i]);
}

void backend_close(void) {
  for (size_t i = 0; i < MAX_INPUTS; i++) api->ReleaseValue(kept_inputs[i]);
  api->ReleaseValue(kept_output);
  api->ReleaseMemoryInfo(cpu);
  api->ReleaseSession(session);
  api->ReleaseEnv(environment);
  dlclose(library);
}
