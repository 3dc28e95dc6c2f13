// A library that is not ONNX Runtime. With -DENTRY it has the runtime's entry point, which offers no API.
// With -DIMPORT=name it imports that function. -DVERSION gives the version that it claims.

#include <stddef.h>

#ifndef VERSION
#define VERSION "1.32.0"
#endif

#ifdef IMPORT
void IMPORT(void);

void use_import(void) { IMPORT(); }
#endif

#ifdef ENTRY
static const void *get_api(unsigned version) {
  (void)version;
  return NULL;
}
static const char *get_version(void) { return VERSION; }

const void *OrtGetApiBase(void) {
  static const void *const base[] = {get_api, get_version};
  return base;
}
#endif
