// The members of the printf family that output.rs replaces.

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <wchar.h>

#include "../in_c/capsule.h"

bool ebb_crt_is_console(FILE *stream);
int ebb_crt_log_write(int priority, const char *tag, const char *text);

int ebb_crt_vfprintf(FILE *stream, const char *format, va_list arguments) {
  return ebb_crt_is_console(stream) ? ebb_crt_vprintf(format, arguments)
                                    : vfprintf(stream, format, arguments);
}

// Wide text for the console is dropped.
int ebb_crt_vfwprintf(FILE *stream, const wchar_t *format, va_list arguments) {
  return ebb_crt_is_console(stream) ? 0 : vfwprintf(stream, format, arguments);
}

int ebb_crt_log_vprint(int priority, const char *tag, const char *format, va_list arguments) {
  char *text;
  if (ebb_crt_vasprintf(&text, format, arguments) < 0) return -1;
  int answer = ebb_crt_log_write(priority, tag, text);
  ebb_crt_free(text);
  return answer;
}

int ebb_crt_fprintf(FILE *stream, const char *format, ...) {
  FORWARD(ebb_crt_vfprintf(stream, format, arguments));
}
int ebb_crt_fwprintf(FILE *stream, const wchar_t *format, ...) {
  FORWARD(ebb_crt_vfwprintf(stream, format, arguments));
}
int ebb_crt_log_print(int priority, const char *tag, const char *format, ...) {
  FORWARD(ebb_crt_log_vprint(priority, tag, format, arguments));
}
