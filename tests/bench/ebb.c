// Runs the benchmark's model through Ebb's C ABI.
#include "backend.h"

#include <dlfcn.h>
#include <string.h>

static void *library;
static const ebb_api *api;
static ebb_engine engine;
static ebb_model model;

#define CHECK(entry, ...)                                                      \
  do {                                                                         \
    ebb_error error;                                                           \
    if (api->entry(__VA_ARGS__, &error) != EBB_OK) die(#entry, error.message); \
  } while (0)

void backend_open(const job *job) {
  library = dlopen(job->plugin, RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "ebb_get_api") : NULL;
  if (!entry) die("dlopen", dlerror());
  ebb_get_api_fn get_api;
  memcpy(&get_api, &entry, sizeof entry);
  api = get_api(EBB_ABI_VERSION);
  ebb_engine_options start = {
      .struct_size = sizeof start, .threads = job->threads, .runtime_path = job->runtime};
  CHECK(start, &start, &engine);
  ebb_model_options load = {.struct_size = sizeof load, .weights = job->weights, .cache_dir = job->cache_dir};
  CHECK(load_file, engine, job->model, &load, &model);
}

void backend_run(const job *job, double *sum) {
  ebb_output output = {.name = job->output, .buffer = job->buffer};
  ebb_run_options options = {.struct_size = sizeof options, .outputs = &output, .output_count = 1};
  ebb_tensor view = {
      .dtype = job->buffer.dtype, .data = job->buffer.data, .size_bytes = job->buffer.size_bytes};
  ebb_result result = {0};
  CHECK(run, model, job->inputs, job->input_count, &options, job->buffer.data ? NULL : &result);
  if (result.id) CHECK(result_tensor, result, job->output, &view);
  if (sum) {
    *sum = checksum(view.dtype, view.data, view.size_bytes / (view.dtype == EBB_INT64 ? 8 : 4));
    ebb_model_info info = {.struct_size = sizeof info};
    CHECK(model_info, model, &info);
    if (job->cache_dir && !info.prepared) die(job->cache_dir, "the model was not loaded from this cache");
  }
  if (result.id) CHECK(release_result, result);
}

void backend_close(void) {
  CHECK(shutdown, engine);
  dlclose(library);
}
