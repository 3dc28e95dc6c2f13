// How a check fails.

#include <stdarg.h>

#include "harness.h"

void fail_at(const char *file, int line, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fflush(stdout);
  fprintf(stderr, "%s:%d: ", file, line);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
  _exit(1);
}

void expect_at(const char *file, int line, const char *call, ebb_status want, const char *text,
               ebb_status got, const ebb_error *error) {
  if (!memchr(error->message, 0, sizeof error->message)) {
    fail_at(file, line, "%s gave status %d and did not write its message", call, got);
  }
  if (got != want || !strstr(error->message, text)) {
    fail_at(file, line, "%s gave status %d, \"%s\"; expected %d, with \"%s\"", call, got, error->message,
            want, text);
  }
  if (error->status != got || (got == EBB_OK) != (error->message[0] == 0)) {
    fail_at(file, line, "%s gave status %d, but its error holds %d, \"%s\"", call, got, error->status,
            error->message);
  }
}
