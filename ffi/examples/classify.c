// Classifies three flowers with the iris model, then unloads the plugin.
//
//     cc -Iffi/include ffi/examples/classify.c -o classify
//     ./classify target/release/libebb.so host/cli/assets/iris.onnx
//
// Before glibc 2.34, add the flags that docs/install.md gives under "Without the packages".

#include <dlfcn.h>
#include <ebb.h>
#include <inttypes.h>
#include <stdio.h>

static ebb_status classify(const ebb_api *ebb, ebb_engine engine, const char *path, ebb_error *error) {
  const float flowers[] = {6.1f, 2.8f, 4.7f, 1.2f, 5.7f, 3.8f, 1.7f, 0.3f, 7.7f, 2.6f, 6.9f, 2.3f};
  const int64_t shape[] = {3, 4};
  const ebb_input input = {.name = "input", .tensor = {EBB_FLOAT32, 2, shape, flowers, sizeof flowers}};
  ebb_model model;
  ebb_result result;
  ebb_tensor labels;

  if (ebb->load_file(engine, path, NULL, &model, error) || ebb->run(model, &input, 1, NULL, &result, error) ||
      ebb->result_tensor(result, "output_label", &labels, error)) {
    return error->status;  // Shutdown releases whatever is left.
  }
  for (int64_t row = 0; row < labels.shape[0]; row++) {
    printf("flower %" PRId64 ": class %" PRId64 "\n", row, ((const int64_t *)labels.data)[row]);
  }
  ebb->release_result(result, NULL);
  return ebb->release_model(model, error);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s PLUGIN IRIS_MODEL\n", argv[0]);
    return 2;
  }
  void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  ebb_get_api_fn get_api = plugin ? (ebb_get_api_fn)dlsym(plugin, "ebb_get_api") : NULL;
  const ebb_api *ebb = get_api ? get_api(EBB_ABI_VERSION) : NULL;
  if (!ebb) {
    fprintf(stderr, "error: %s\n", get_api ? "the plugin speaks another ABI version" : dlerror());
    return 1;
  }

  ebb_engine engine;
  ebb_error error;
  ebb_status status = ebb->start(NULL, &engine, &error);
  if (status == EBB_OK) {
    status = classify(ebb, engine, argv[2], &error);
    ebb->shutdown(engine, NULL);
  }
  dlclose(plugin);
  if (status != EBB_OK) fprintf(stderr, "error: %s\n", error.message);  // The text outlives the plugin.
  return status != EBB_OK;
}
