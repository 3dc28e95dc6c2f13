// A plugin that is $EBB_PLUGIN with every start, load and run made 5% longer. It tests the benchmark:
// scripts/bench --against must call the real plugin better. docs/benchmarks.md has the commands.
#include <dlfcn.h>
#include <ebb.h>
#include <stdlib.h>
#include <time.h>

static const double SLOWDOWN = 0.05;

static void *library;
static const ebb_api *real;
static ebb_api slowed;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static ebb_status linger(double start, ebb_status status) {
  double end = start + (now() - start) * (1 + SLOWDOWN);
  while (now() < end) continue;
  return status;
}

static ebb_status start(const ebb_engine_options *options, ebb_engine *engine, ebb_error *error) {
  double began = now();
  return linger(began, real->start(options, engine, error));
}

static ebb_status load_file(ebb_engine engine, const char *path, const ebb_model_options *options,
                            ebb_model *model, ebb_error *error) {
  double began = now();
  return linger(began, real->load_file(engine, path, options, model, error));
}

static ebb_status run(ebb_model model, const ebb_input *inputs, size_t count, const ebb_run_options *options,
                      ebb_result *result, ebb_error *error) {
  double began = now();
  return linger(began, real->run(model, inputs, count, options, result, error));
}

const ebb_api *ebb_get_api(uint32_t abi_version) {
  library = dlopen(getenv("EBB_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
  if (!library) abort();
  real = ((ebb_get_api_fn)dlsym(library, "ebb_get_api"))(abi_version);
  slowed = *real;
  slowed.start = start;
  slowed.load_file = load_file;
  slowed.run = run;
  return &slowed;
}

__attribute__((destructor)) static void close_real_plugin(void) {
  if (library) dlclose(library);
}
