// Calls every entry of ABI 1.0, through the copy of ebb.h that was released with it.
// Neither file may change: if this program stops working, the plugin has broken its users.

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "./ebb.h"

static const ebb_api *api;
static ebb_error error;

#define REQUIRE(condition) \
  if (!(condition))        \
  fprintf(stderr, "line %d: not true: %s\n%s\n", __LINE__, #condition, error.message), exit(1)
#define CALL(entry, ...) REQUIRE(api->entry(__VA_ARGS__, &error) == EBB_OK)

static const float flower[] = {7.7f, 2.6f, 6.9f, 2.3f};
static const int64_t one_row[] = {1, 4};
static const ebb_tensor flower_view = {EBB_FLOAT32, 2, one_row, flower, sizeof flower};

static void count_event(void *count, const ebb_log_event *event) {
  REQUIRE(event->struct_size >= sizeof *event && *event->source && *event->message);
  ++*(int *)count;
}

static void keep_stage(void *stage, const ebb_progress *progress) { *(uint32_t *)stage = progress->stage; }

static int32_t remove_entry(void *count, const ebb_cache_entry *entry) {
  REQUIRE(entry->state == EBB_CACHE_VALID && strstr(entry->source, "iris") && entry->size_bytes > 0);
  ++*(int *)count;
  return 1;
}

static void use_values(ebb_engine engine, ebb_model model) {
  ebb_input input = {.name = "input"};
  ebb_result result;
  ebb_tensor label, keys, values;
  ebb_value rows, row, parts[2], map, sequence;
  CALL(create_tensor, engine, &flower_view, &input.value);
  CALL(run, model, &input, 1, NULL, &result);
  CALL(result_tensor, result, "output_label", &label);
  REQUIRE(label.dtype == EBB_INT64 && label.rank == 1 && *(const int64_t *)label.data == 2);
  CALL(result_value, result, "output_probability", &rows);
  CALL(release_result, result);
  CALL(value_element, rows, 0, &row);
  CALL(value_element, row, 0, &parts[0]);
  CALL(value_element, row, 1, &parts[1]);
  CALL(value_tensor, parts[0], &keys);
  CALL(value_tensor, parts[1], &values);
  REQUIRE(values.size_bytes == 3 * sizeof(float) && ((const float *)values.data)[2] > 0.9f);
  CALL(create_map, engine, &keys, &values, &map);
  CALL(create_sequence, engine, 0, &map, 1, &sequence);
  ebb_value_info info = {.struct_size = sizeof info};
  CALL(value_info, sequence, &info);
  REQUIRE(info.kind == EBB_KIND_SEQUENCE && info.count == 1);
  CALL(release_value, sequence);
  REQUIRE(api->release_value(sequence, &error) == EBB_INVALID_HANDLE && error.status == EBB_INVALID_HANDLE);
}

static void use_run_options(ebb_engine engine, ebb_model model) {
  int64_t label = -1;
  const ebb_input input = {.name = "input", .tensor = flower_view};
  const ebb_output output = {"output_label", {EBB_INT64, 1, one_row, &label, sizeof label}};
  ebb_run_options options = {sizeof options, 60000, &output, 1, {0}};
  CALL(create_token, engine, &options.token);
  CALL(run, model, &input, 1, &options, NULL);
  REQUIRE(label == 2);
  CALL(cancel, options.token);
  REQUIRE(api->run(model, &input, 1, &options, NULL, &error) == EBB_CANCELLED);
  CALL(release_token, options.token);
}

static void use_reports(ebb_engine engine, ebb_model model) {
  ebb_engine_info about = {.struct_size = sizeof about};
  CALL(engine_info, engine, &about);
  REQUIRE(about.threads == 3 && strcmp(about.modules[0].path, about.runtime_path) == 0);
  ebb_model_info info = {.struct_size = sizeof info};
  CALL(model_info, model, &info);
  REQUIRE(info.input_count == 1 && info.inputs[0].value_type->shape[1] == 4 && info.opset_count > 0);
  REQUIRE(info.output_count == 2 && info.outputs[1].value_type->element->kind == EBB_KIND_MAP);

  ebb_memory memory = {.struct_size = sizeof memory};
  CALL(trim, engine);
  CALL(reset_engine_peak, engine);
  CALL(engine_memory, engine, &memory);
  REQUIRE(memory.live_bytes > 0 && memory.limit_bytes == 1 << 30);
  CALL(reset_model_peak, model);
  CALL(model_memory, model, &memory);
  REQUIRE(memory.threads == 1 && memory.peak_bytes == memory.live_bytes && memory.limit_bytes == 1 << 29);
}

static void use_other_sources(ebb_engine engine, const char *path) {
  static char bytes[1 << 16];
  const int fd = open(path, O_RDONLY);
  const ssize_t size = read(fd, bytes, sizeof bytes);
  const ebb_model_options options = {.struct_size = sizeof options, .profile_prefix = "trace"};
  ebb_model model;
  CALL(load_fd, engine, fd, 0, size, NULL, &model);
  close(fd);
  use_run_options(engine, model);
  CALL(load_bytes, engine, bytes, size, &options, &model);
  use_run_options(engine, model);
  char trace[4096];
  CALL(end_profiling, model, trace, sizeof trace);
  REQUIRE(access(trace, R_OK) == 0);
}

int main(void) {
  const char *iris = getenv("EBB_IRIS");
  void *plugin = dlopen(getenv("EBB_PLUGIN"), RTLD_NOW);
  REQUIRE(iris && plugin);
  api = ((ebb_get_api_fn)dlsym(plugin, "ebb_get_api"))(EBB_ABI_VERSION);
  REQUIRE(api && api->struct_size >= sizeof *api && api->layout());

  ebb_runtime_location runtime = {.struct_size = sizeof runtime};
  CALL(find_runtime, NULL, &runtime);
  REQUIRE(runtime.found == EBB_FOUND_ENVIRONMENT);
  int events = 0, entries = 0;
  const ebb_engine_options engine_options = {
      sizeof engine_options, 3, runtime.path, 1 << 30, count_event, &events, EBB_LOG_INFO, 0, NULL, 0};
  ebb_engine engine;
  CALL(start, &engine_options, &engine);

  uint32_t stage = 0;
  const ebb_model_options options = {.struct_size = sizeof options,
                                     .weights = EBB_WEIGHTS_MAP,
                                     .cache_dir = "cache",
                                     .threads = 2,
                                     .memory_limit = 1 << 29,
                                     .progress = keep_stage,
                                     .progress_user = &stage};
  ebb_model model;
  CALL(load_file, engine, iris, &options, &model);
  CALL(visit_cache, "cache", remove_entry, &entries);
  REQUIRE(stage == EBB_STAGE_READY && events > 0 && entries == 1);
  use_values(engine, model);
  use_reports(engine, model);
  use_other_sources(engine, iris);
  CALL(release_model, model);
  CALL(shutdown, engine);
  return dlclose(plugin);
}
