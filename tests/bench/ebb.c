// Runs the benchmark's model through Ebb's C ABI.
#include "backend.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct instance {
  void *library;
  const ebb_api *api;
  ebb_engine engine;
  ebb_model model;
  ebb_binding binding;
  ebb_input inputs[MAX_INPUTS];
};

const bool backend_unloads = true;

#define CHECK(entry, ...)                                                            \
  do {                                                                               \
    ebb_error error;                                                                 \
    if (self->api->entry(__VA_ARGS__, &error) != EBB_OK) die(#entry, error.message); \
  } while (0)

static void bind_job(instance *self, const job *job) {
  if (self->api->abi_minor < 1) die(job->plugin, "it is too old for bindings");
  ebb_input inputs[MAX_INPUTS + MAX_STATES];
  ebb_output outputs[1 + MAX_STATES] = {{.name = job->output, .buffer = job->buffer}};
  memcpy(inputs, self->inputs, sizeof job->inputs);
  for (size_t i = 0; i < job->state_count; i++) {
    const ebb_buffer *b = &job->states[i].buffer;
    inputs[job->input_count + i] = (ebb_input){
        .name = job->states[i].input, .tensor = {b->dtype, b->rank, b->shape, b->data, b->size_bytes}};
    outputs[1 + i] = (ebb_output){.name = job->states[i].output, .buffer = *b};
  }
  ebb_run_options run = {.struct_size = sizeof run,
                         .outputs = outputs,
                         .output_count = 1 + job->state_count,
                         .flags = EBB_RUN_IN_PLACE};
  ebb_bind_options options = {.struct_size = sizeof options, .run = &run};
  if (job->binding == BOUND_FOR_BACKGROUND) options.flags = EBB_BIND_BACKGROUND;
  CHECK(bind, self->model, inputs, job->input_count + job->state_count, &options, &self->binding);
}

static void move_to_region(instance *self, ebb_tensor *tensor) {
  ebb_region region;
  void *data;
  CHECK(create_region, self->engine, tensor->size_bytes, &region, &data);
  tensor->data = memcpy(data, tensor->data, tensor->size_bytes);
}

instance *backend_open(const job *job) {
  instance *self = calloc(1, sizeof *self);
  self->library = dlopen(job->plugin, RTLD_NOW | RTLD_LOCAL);
  void *entry = self->library ? dlsym(self->library, "ebb_get_api") : NULL;
  if (!entry) die("dlopen", dlerror());
  ebb_get_api_fn get_api;
  memcpy(&get_api, &entry, sizeof entry);
  self->api = get_api(EBB_ABI_VERSION);
  ebb_engine_options start = {.struct_size = sizeof start,
                              .threads = job->threads,
                              .runtime_path = job->runtime,
                              .share = job->share,
                              .isolation = job->isolation};
  ebb_model_options load = {.struct_size = sizeof load,
                            .weights = job->weights,
                            .cache_dir = job->cache_dir,
                            .snapshot = job->snapshot};
  if (job->snapshot) {
    if (self->api->struct_size < sizeof *self->api) die(job->plugin, "it is too old for snapshots");
    CHECK(start_model, &start, job->model, &load, &self->engine, &self->model);
  } else {
    CHECK(start, &start, &self->engine);
    CHECK(load_file, self->engine, job->model, &load, &self->model);
  }
  memcpy(self->inputs, job->inputs, sizeof job->inputs);
  for (size_t i = 0; job->uses_regions && i < job->input_count; i++)
    move_to_region(self, &self->inputs[i].tensor);
  if (job->binding != UNBOUND) bind_job(self, job);
  return self;
}

void backend_run(instance *self, const job *job, double *sum) {
  ebb_result result = {0};
  ebb_tensor view = {
      .dtype = job->buffer.dtype, .data = job->buffer.data, .size_bytes = job->buffer.size_bytes};
  if (self->binding.id) {
    CHECK(run_bound, self->binding);
  } else {
    ebb_output output = {.name = job->output, .buffer = job->buffer};
    ebb_run_options options = {.struct_size = sizeof options, .outputs = &output, .output_count = 1};
    CHECK(run, self->model, self->inputs, job->input_count, &options, job->buffer.data ? NULL : &result);
    if (result.id) CHECK(result_tensor, result, job->output, &view);
  }
  if (sum) {
    *sum = checksum(view.dtype, view.data, view.size_bytes);
    ebb_model_info info = {.struct_size = sizeof info};
    CHECK(model_info, self->model, &info);
    if (job->cache_dir && !info.prepared) die(job->cache_dir, "the model was not loaded from this cache");
    if (job->snapshot && !info.snapshot) die(job->cache_dir, "the model did not come from a snapshot");
  }
  if (result.id) CHECK(release_result, result);
}

void backend_hand_over(instance *self) { CHECK(submit, self->binding); }

void backend_await(instance *self) { CHECK(wait, self->binding); }

void backend_close(instance *self) {
  CHECK(shutdown, self->engine);
  dlclose(self->library);
  free(self);
}
