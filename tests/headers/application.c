// An application that loads, uses and unloads a library built with ebb.hpp. Its argument is the library.

#include <dlfcn.h>

#include "harness.h"

static void use_and_unload(void) {
  const char *name = strrchr(arguments[0], '/');
  void *library = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
  if (!library) FAIL("%s", dlerror());
  int64_t (*classify)(const char *) = (int64_t(*)(const char *))dlsym(library, "classify");
  CHECK_INT(classify(iris_path()), ==, 1);
  CHECK_INT(count_mappings(name), >, 0);
  CHECK_INT(dlclose(library), ==, 0);
  CHECK_INT(count_mappings(name), ==, 0);
}

// A program in C++ has libstdc++ from its start.
SCENARIO(in_cpp) {
  CHECK(dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL));
  take_baseline();
  use_and_unload();
  CHECK_BASELINE();
}

// libstdc++ comes in with the library and stays, so there is no return to the baseline.
SCENARIO(in_c) { use_and_unload(); }
