// A drop-in that only passes the runtime's own tables on. With -DABORTS, a library that must never be loaded.

#include <dlfcn.h>
#include <stdlib.h>

#ifdef ABORTS
__attribute__((constructor)) static void loaded(void) { abort(); }
#endif

const void *OrtGetApiBase(void) {
  return ((const void *(*)(void))dlsym(dlopen(getenv("EBB_RUNTIME"), RTLD_NOW), "OrtGetApiBase"))();
}
