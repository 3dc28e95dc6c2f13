// What the replacements that are written in C share.

#ifndef EBB_CRT_CAPSULE_H
#define EBB_CRT_CAPSULE_H

#include <stdarg.h>
#include <sys/types.h>

// The capsule's own functions, which mod.rs gives these names.
void *ebb_crt_malloc(size_t size);
void ebb_crt_free(void *block);
ssize_t ebb_crt_write(int fd, const void *bytes, size_t size);
// Adds to the log, as writing to the library's `stdout` does.
void ebb_crt_print(const void *bytes, size_t size);

// Of printf.c.
int ebb_crt_vasprintf(char **out, const char *format, va_list arguments);
int ebb_crt_vprintf(const char *format, va_list arguments);

// The body of a function that ends in `format, ...`, and gives what `call` does with those as `arguments`.
#define FORWARD(call)          \
  va_list arguments;           \
  va_start(arguments, format); \
  int answer = (call);         \
  va_end(arguments);           \
  return answer

#endif
