// A library that keeps its engine in a static object, so that it starts inside the host's dlopen and shuts
// down inside the host's dlclose, both under the system linker's lock.

#include "harness.h"

namespace {

struct Service {
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, model_path("minilm"));

  Service() {
    check_minilm_throws(model);
    check_minilm(model);
  }

  ~Service() {
    check_minilm(model);
    OK(shutdown, engine);
    close_plugin(plugin);
    puts("shut down");
  }
} service;

}  // namespace

extern "C" void use_models() {
  check_minilm(service.model);
  check_iris(load_model(service.engine, iris_path()));
}
