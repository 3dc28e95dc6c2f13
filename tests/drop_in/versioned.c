// With -DRUNTIME, what a release of ONNX Runtime looks like to a link editor. Without, a program to link with
// it.

#include <onnxruntime_c_api.h>
#include <stdio.h>

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options, int use_arena);

#ifdef RUNTIME
#pragma GCC diagnostic ignored "-Wunused-parameter"
const OrtApiBase *OrtGetApiBase(void) { return NULL; }
OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options, int use_arena) {
  return NULL;
}
OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options, int device) {
  return NULL;
}
#else
int main(void) {
  const OrtApi *api = OrtGetApiBase()->GetApi(17);
  if (!api) return puts("no table") < 0;
  OrtSessionOptions *options;
  if (api->CreateSessionOptions(&options) || OrtSessionOptionsAppendExecutionProvider_CPU(options, 1))
    return 1;
  OrtStatus *status = OrtSessionOptionsAppendExecutionProvider_CUDA(options, 0);
  return !status || puts(OrtGetApiBase()->GetVersionString()) < 0;
}
#endif
