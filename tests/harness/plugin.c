// The plugin's life cycle, and the two models with their known answers.

#include <dlfcn.h>
#include <math.h>

#include "harness.h"

const ebb_api *ebb;

const char *required_env(const char *name) {
  const char *value = getenv(name);
  if (!value) FAIL("%s is not set", name);
  return value;
}

const char *iris_path(void) { return required_env("EBB_IRIS"); }

const char *model_path(const char *name) {
  static _Thread_local char path[1024];
  CHECK_INT(snprintf(path, sizeof path, "%s/models/%s.onnx", required_env("EBB_FIXTURES"), name), <,
            sizeof path);
  return path;
}

// Copies of the tables of the last two plugins, in which `start` and `start_model` ask for an isolated
// engine.
static ebb_api isolating[2];
static const ebb_api *real;

// `room`, with the given options and isolation. Options of another size are passed on as they are.
static const ebb_engine_options *with_isolation(const ebb_engine_options *given, ebb_engine_options *room) {
  if (given && given->struct_size != sizeof *room) return given;
  *room = given ? *given : (ebb_engine_options){.struct_size = sizeof *room};
  if (room->isolation == EBB_IN_PROCESS) room->isolation = EBB_OWN_PROCESS;
  return room;
}

static ebb_status start_isolated(const ebb_engine_options *given, ebb_engine *engine, ebb_error *error) {
  ebb_engine_options room;
  return real->start(with_isolation(given, &room), engine, error);
}

static ebb_status start_model_isolated(const ebb_engine_options *given, const char *path,
                                       const ebb_model_options *of_model, ebb_engine *engine,
                                       ebb_model *model, ebb_error *error) {
  ebb_engine_options room;
  return real->start_model(with_isolation(given, &room), path, of_model, engine, model, error);
}

void *open_plugin(void) { return open_plugin_at(required_env("EBB_PLUGIN")); }

void *open_plugin_at(const char *path) {
  void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!plugin) FAIL("%s", dlerror());
  ebb_get_api_fn get_api = (ebb_get_api_fn)dlsym(plugin, "ebb_get_api");
  CHECK(get_api);
  ebb = get_api(EBB_ABI_VERSION);
  CHECK(ebb);
  if (isolated()) {
    static ebb_api *copy = isolating;
    if (real != ebb) {
      real = ebb;
      copy = &isolating[copy == isolating];
      ebb_api changed = *real;
      changed.start = start_isolated;
      changed.start_model = start_model_isolated;
      *copy = changed;
    }
    ebb = copy;
  }
  return plugin;
}

void close_plugin(void *plugin) {
  if (dlclose(plugin) != 0) FAIL("%s", dlerror());
}

ebb_engine start_engine(uint32_t threads) { return start_engine_on(NULL, threads); }

ebb_engine start_engine_on(const char *runtime, uint32_t threads) {
  ebb_engine_options options = {.struct_size = sizeof options, .threads = threads, .runtime_path = runtime};
  ebb_engine engine;
  OK(start, &options, &engine);
  return engine;
}

ebb_model load_model(ebb_engine engine, const char *path) {
  ebb_model model;
  OK(load_file, engine, path, NULL, &model);
  return model;
}

ebb_input iris_input(void) {
  static const float flowers[] = {6.1f, 2.8f, 4.7f, 1.2f, 5.7f, 3.8f, 1.7f, 0.3f, 7.7f, 2.6f, 6.9f, 2.3f};
  static const int64_t shape[] = {3, 4};
  return (ebb_input){.name = "input", .tensor = {EBB_FLOAT32, 2, shape, flowers, sizeof flowers}};
}

void check_iris_result(ebb_result result) {
  static const int64_t labels[] = {1, 0, 2};
  ebb_tensor output;
  OK(result_tensor, result, "output_label", &output);
  CHECK_INT(output.dtype, ==, EBB_INT64);
  CHECK_INT(output.size_bytes, ==, sizeof labels);
  CHECK(memcmp(output.data, labels, sizeof labels) == 0);
}

void check_iris(ebb_model model) {
  ebb_input input = iris_input();
  ebb_result result;
  OK(run, model, &input, 1, NULL, &result);
  check_iris_result(result);
  OK(release_result, result);
}

void iris_cycle(void) {
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, iris_path());
  check_iris(model);
  OK(release_model, model);
  OK(shutdown, engine);
  close_plugin(plugin);
}

void minilm_inputs(ebb_input inputs[MINILM_INPUTS], int tokens) {
  // "The tide goes out again."
  static const int64_t ids[MINILM_MAX_TOKENS] = {101, 1996, 10401, 3632, 2041, 2153, 1012, 102};
  static const int64_t mask[MINILM_MAX_TOKENS] = {1, 1, 1, 1, 1, 1, 1, 1};
  static const int64_t types[MINILM_MAX_TOKENS];
  static _Thread_local int64_t shape[2] = {1};
  CHECK(tokens >= MINILM_TOKENS && tokens <= MINILM_MAX_TOKENS);
  shape[1] = tokens;
  uint64_t size = tokens * sizeof(int64_t);
  inputs[0] = (ebb_input){.name = "input_ids", .tensor = {EBB_INT64, 2, shape, ids, size}};
  inputs[1] = (ebb_input){.name = "attention_mask", .tensor = {EBB_INT64, 2, shape, mask, size}};
  inputs[2] = (ebb_input){.name = "token_type_ids", .tensor = {EBB_INT64, 2, shape, types, size}};
}

void check_minilm_result(ebb_result result) {
  // Element 50 * i of token i, from ONNX Runtime's Python package.
  static const float expected[MINILM_TOKENS] = {-0.35489f, 0.21408f, -0.46557f, -0.54780f,
                                                0.03126f,  0.10331f, -0.64998f, 0.18928f};
  ebb_tensor output;
  OK(result_tensor, result, "last_hidden_state", &output);
  CHECK(output.dtype == EBB_FLOAT32 && output.rank == 3 && output.shape[2] == MINILM_WIDTH);
  CHECK_INT(output.shape[1], >=, MINILM_TOKENS);
  for (int i = 0; i < MINILM_TOKENS; i++) {
    float got = ((const float *)output.data)[i * MINILM_WIDTH + i * 50];
    if (!(fabsf(got - expected[i]) < 1e-4f)) FAIL("token %d has %f; expected %f", i, got, expected[i]);
  }
}

ebb_result run_minilm(ebb_model model) {
  ebb_input inputs[MINILM_INPUTS];
  minilm_inputs(inputs, MINILM_TOKENS);
  ebb_result result;
  OK(run, model, inputs, MINILM_INPUTS, NULL, &result);
  return result;
}

void check_minilm(ebb_model model) {
  ebb_result result = run_minilm(model);
  check_minilm_result(result);
  OK(release_result, result);
}

ebb_engine_info engine_info_of(ebb_engine engine) {
  ebb_engine_info info;
  info.struct_size = sizeof info;
  OK(engine_info, engine, &info);
  return info;
}

void check_minilm_throws(ebb_model model) {
  static const int64_t shorter[] = {1, MINILM_TOKENS - 1};
  ebb_input inputs[MINILM_INPUTS];
  minilm_inputs(inputs, MINILM_TOKENS);
  inputs[1].tensor.shape = shorter;
  inputs[1].tensor.size_bytes -= sizeof(int64_t);
  ebb_result result;
  FAILS(EBB_RUN_FAILED, "Attempting to broadcast", run, model, inputs, MINILM_INPUTS, NULL, &result);
  CHECK_INT(result.id, ==, 0);
}

void check_both_models(ebb_engine engine) {
  ebb_model iris = load_model(engine, iris_path());
  ebb_model minilm = load_model(engine, model_path("minilm"));
  check_iris(iris);
  check_minilm_throws(minilm);
  check_minilm(minilm);
  OK(release_model, iris);
  OK(release_model, minilm);
}

void finish(void *plugin, ebb_engine engine) {
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK_BASELINE();
}
