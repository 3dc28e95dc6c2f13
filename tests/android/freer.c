// An operator library that has no operator. It frees a block that libc has made, whose address may have a
// tag.

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

void *RegisterCustomOps(void) {
  char *folder = getcwd(NULL, 4096);
  assert(folder && folder[0] == '/');
  folder = realloc(folder, 8192);
  assert(folder && folder[0] == '/');
  free(folder);
  return NULL;
}
