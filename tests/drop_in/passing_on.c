// A drop-in that only passes the runtime's own tables on.

#include <dlfcn.h>
#include <stdlib.h>

const void *OrtGetApiBase(void) {
  return ((const void *(*)(void))dlsym(dlopen(getenv("EBB_RUNTIME"), RTLD_NOW), "OrtGetApiBase"))();
}
