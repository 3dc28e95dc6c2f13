// The capsule's own functions, which mod.rs gives these names.

#ifndef EBB_CRT_CAPSULE_H
#define EBB_CRT_CAPSULE_H

#include <sys/types.h>

void *ebb_crt_malloc(size_t size);
void ebb_crt_free(void *block);
ssize_t ebb_crt_write(int fd, const void *bytes, size_t size);
// Adds to the log, as writing to the library's `stdout` does.
void ebb_crt_print(const void *bytes, size_t size);

#endif
