// A host that has opened ONNX Runtime in the ordinary way, beside Ebb.

#include "plain_runtime.h"

static void check_side_by_side(ebb_engine engine) {
  CHECK(strcmp(engine_info_of(engine).runtime_version, own_version) != 0);
  check_own_iris();
  check_both_models(engine);
  check_own_iris();
}

// Argument: a runtime of another version.
SCENARIO(before_ebb) {
  void *library = open_runtime(arguments[0], RTLD_GLOBAL);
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
SCENARIO(after_ebb) {
  // Both need these, so they belong to neither share.
  CHECK(dlopen("libm.so.6", RTLD_NOW) && dlopen("libgcc_s.so.1", RTLD_NOW));
  CHECK(dlopen("libdl.so.2", RTLD_NOW) && dlopen("libpthread.so.0", RTLD_NOW));
  take_baseline();
  snapshot before = take_snapshot();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, iris_path());
  snapshot with_ebb = take_snapshot();
  void *library = open_runtime(arguments[0], RTLD_GLOBAL);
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
