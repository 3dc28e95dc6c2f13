// Runs the benchmark's model through ONNX Runtime's own C API, at its defaults but for the thread count.
#include "backend.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>

struct instance {
  void *library;
  OrtEnv *environment;
  OrtSession *session;
  OrtMemoryInfo *cpu;
  // With a buffer of the caller's, every tensor is wrapped only once: the least that the C API can do.
  OrtValue *kept_inputs[MAX_INPUTS], *kept_output;
  OrtIoBinding *binding;
  OrtRunOptions *run_options;
};

const bool backend_unloads = false;

static const OrtApi *api;

#define CHECK(entry, ...)                                  \
  do {                                                     \
    OrtStatus *status = api->entry(__VA_ARGS__);           \
    if (status) die(#entry, api->GetErrorMessage(status)); \
  } while (0)

static void wrap_inputs(const instance *self, const job *job, OrtValue **values) {
  for (size_t i = 0; i < job->input_count; i++) {
    const ebb_tensor *t = &job->inputs[i].tensor;
    CHECK(CreateTensorWithDataAsOrtValue, self->cpu, (void *)t->data, t->size_bytes, t->shape, t->rank,
          t->dtype, &values[i]);
  }
}

static OrtValue *wrap_buffer(const instance *self, const ebb_buffer *b) {
  OrtValue *value;
  CHECK(CreateTensorWithDataAsOrtValue, self->cpu, b->data, b->size_bytes, b->shape, b->rank, b->dtype,
        &value);
  return value;
}

static void bind_job(instance *self, const job *job) {
  CHECK(CreateRunOptions, &self->run_options);
  CHECK(CreateIoBinding, self->session, &self->binding);
  for (size_t i = 0; i < job->input_count; i++)
    CHECK(BindInput, self->binding, job->inputs[i].name, self->kept_inputs[i]);
  CHECK(BindOutput, self->binding, job->output, self->kept_output);
  for (size_t i = 0; i < job->state_count; i++) {
    OrtValue *value = wrap_buffer(self, &job->states[i].buffer);
    CHECK(BindInput, self->binding, job->states[i].input, value);
    CHECK(BindOutput, self->binding, job->states[i].output, value);
    api->ReleaseValue(value);
  }
}

instance *backend_open(const job *job) {
  instance *self = calloc(1, sizeof *self);
  self->library = dlopen(job->runtime, RTLD_NOW | RTLD_LOCAL);
  void *entry = self->library ? dlsym(self->library, "OrtGetApiBase") : NULL;
  if (!entry) die("dlopen", dlerror());
  const OrtApiBase *(*get_base)(void);
  memcpy(&get_base, &entry, sizeof entry);
  api = get_base()->GetApi(20);  // The oldest runtime that Ebb takes.
  if (!api) die(job->runtime, "older than 1.20");
  OrtSessionOptions *options;
  CHECK(CreateEnv, ORT_LOGGING_LEVEL_ERROR, "bench", &self->environment);
  CHECK(CreateSessionOptions, &options);
  CHECK(SetIntraOpNumThreads, options, (int)job->threads);
  CHECK(CreateSession, self->environment, job->model, options, &self->session);
  api->ReleaseSessionOptions(options);
  CHECK(CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault, &self->cpu);
  if (job->buffer.data) {
    wrap_inputs(self, job, self->kept_inputs);
    self->kept_output = wrap_buffer(self, &job->buffer);
  }
  if (job->binding != UNBOUND) bind_job(self, job);
  return self;
}

static double checksum_of(const OrtValue *output, void *data) {
  OrtTensorTypeAndShapeInfo *info;
  ONNXTensorElementDataType dtype;
  size_t count;
  CHECK(GetTensorTypeAndShape, output, &info);
  CHECK(GetTensorElementType, info, &dtype);
  CHECK(GetTensorShapeElementCount, info, &count);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return checksum(dtype, data, count * (dtype == EBB_INT64 ? 8 : 4));
}

// The runtime has no way to run a binding but on the caller's thread.
void backend_hand_over(instance *self) {
  CHECK(RunWithBinding, self->session, self->run_options, self->binding);
}

void backend_await(instance *self) { (void)self; }

void backend_run(instance *self, const job *job, double *sum) {
  if (self->binding) {
    backend_hand_over(self);
    if (sum) *sum = checksum_of(self->kept_output, job->buffer.data);
    return;
  }
  const char *names[MAX_INPUTS];
  OrtValue *fresh[MAX_INPUTS], *output = self->kept_output, **inputs = output ? self->kept_inputs : fresh;
  for (size_t i = 0; i < job->input_count; i++) names[i] = job->inputs[i].name;
  if (!self->kept_output) wrap_inputs(self, job, fresh);
  CHECK(Run, self->session, NULL, names, (const OrtValue *const *)inputs, job->input_count, &job->output, 1,
        &output);
  void *data = job->buffer.data;
  if (!data) CHECK(GetTensorMutableData, output, &data);
  if (sum) *sum = checksum_of(output, data);
  if (self->kept_output) return;
  api->ReleaseValue(output);
  for (size_t i = 0; i < job->input_count; i++) api->ReleaseValue(fresh[i]);
}

void backend_close(instance *self) {
  api->ReleaseIoBinding(self->binding);
  api->ReleaseRunOptions(self->run_options);
  for (size_t i = 0; i < MAX_INPUTS; i++) api->ReleaseValue(self->kept_inputs[i]);
  api->ReleaseValue(self->kept_output);
  api->ReleaseMemoryInfo(self->cpu);
  api->ReleaseSession(self->session);
  api->ReleaseEnv(self->environment);
  dlclose(self->library);
  free(self);
}
