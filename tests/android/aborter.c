// An operator library that fails an assertion.

#include <assert.h>

void *RegisterCustomOps(void *options) {
  assert(!options);
  return options;
}
