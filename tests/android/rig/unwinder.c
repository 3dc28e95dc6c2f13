// Debian builds LLVM's unwinder for glibc. This is the one function of that which it needs and Bionic lacks.

#include <stdio.h>

__attribute__((visibility("hidden"))) int __fprintf_chk(FILE *stream, int checks, const char *format, ...) {
  (void)checks;
  va_list arguments;
  va_start(arguments, format);
  int length = vfprintf(stream, format, arguments);
  va_end(arguments);
  return length;
}
