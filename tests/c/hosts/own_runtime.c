// A host that opens ONNX Runtime in the ordinary way: alone, as the control, and beside Ebb.

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include "common.h"

#define OLDEST_API 20

static const OrtApi *ort;
static const char *version;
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
  version = base->GetVersionString();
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

// If the measurement passed this, it would prove nothing about Ebb.
static void control(char **args) {
  (void)args;
  take_baseline();
  CHECK_BASELINE();
  void *library = open_runtime(required_env("EBB_RUNTIME"), RTLD_LOCAL);
  check_own_iris();
  close_runtime(library);
  CHECK(!at_baseline());
}

static void check_side_by_side(ebb_engine engine) {
  CHECK(strcmp(info_of(engine).runtime_version, version) != 0);
  check_own_iris();
  check_both_models(engine);
  check_own_iris();
}

// Argument: a runtime of another version.
static void before_ebb(char **args) {
  void *library = open_runtime(args[0], RTLD_GLOBAL);
  check_own_iris();
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  check_side_by_side(engine);
  finish(plugin, engine);
  check_own_iris();
  close_runtime(library);
}

// Argument: a runtime of another version. It leaves its own residue, so only Ebb's share can be judged.
static void after_ebb(char **args) {
  // Both need these, so they belong to neither share.
  CHECK(dlopen("libm.so.6", RTLD_NOW) && dlopen("libgcc_s.so.1", RTLD_NOW));
  take_baseline();
  snapshot before = take_snapshot();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, iris_path());
  snapshot with_ebb = take_snapshot();
  void *library = open_runtime(args[0], RTLD_GLOBAL);
  check_own_iris();
  snapshot with_both = take_snapshot();
  check_side_by_side(engine);
  check_iris(model);
  OK(shutdown, engine);
  close_plugin(plugin);
  check_own_iris();

  snapshot after = take_snapshot();
#define GROWTH(field) (after.field - before.field - (with_both.field - with_ebb.field))
  CHECK_INT(GROWTH(virtual_bytes), <=, 0);
  CHECK_INT(GROWTH(anonymous_bytes), <=, 256 * KIB);
  CHECK_INT(count_mappings("libebb") + count_mappings(required_env("EBB_RUNTIME")), ==, 0);
  close_runtime(library);
}

int main(int argc, char **argv) {
  static const test_case cases[] = {CASE(control), CASE(before_ebb), CASE(after_ebb)};
  return run_case(argc, argv, cases, COUNT(cases));
}
