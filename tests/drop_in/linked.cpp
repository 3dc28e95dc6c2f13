// A plugin that is linked against ONNX Runtime in the ordinary way, and is as careless as most.

#include <onnxruntime_cxx_api.h>

#include <cstdio>

// Before `main`, if a program is linked against this.
static Ort::Env *const env = new Ort::Env;

static Ort::Session *session;

extern "C" __attribute__((visibility("default"))) long classify(const char *model) {
  if (!session) session = new Ort::Session(*env, model, Ort::SessionOptions());
  float flower[] = {7.7f, 2.6f, 6.9f, 2.3f};
  const int64_t shape[] = {1, 4};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::Value value = Ort::Value::CreateTensor(cpu, flower, 4, shape, 2);
  const char *input = "input", *output = "output_label";
  return session->Run(Ort::RunOptions(), &input, &value, 1, &output, 1)[0].GetTensorData<int64_t>()[0];
}

// The wrappers are the host's memory. The runtime's objects stay.
__attribute__((destructor)) static void free_wrappers() {
  if (getenv("CLIENT_KEEPS_RUNNING")) return;
  if (session) session->release();
  env->release();
  delete session;
  delete env;
}
