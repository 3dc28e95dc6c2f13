// A host that is linked with another malloc than libc's.

#include <dlfcn.h>

#include "harness.h"

// Arguments: part of the name of the library that must provide malloc, and "baseline" or "answers".
SCENARIO(other_allocator) {
  Dl_info owner;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner) && strstr(owner.dli_fname, arguments[0]));
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  check_both_models(engine);
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK_INT(count_mappings("libebb") + count_mappings("libonnxruntime"), ==, 0);
  if (strcmp(arguments[1], "answers") != 0) CHECK_BASELINE();
}
