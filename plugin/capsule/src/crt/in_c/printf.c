// The members of the printf family that would print, or give a block of libc's. libc still does the
// formatting.

#include <stdarg.h>
#include <stdio.h>

#include "capsule.h"

// Above 0, `flag` asks for the checks of _FORTIFY_SOURCE.
int __vsnprintf_chk(char *out, size_t room, int flag, size_t size, const char *format, va_list arguments);

int ebb_crt_vasprintf_chk(char **out, int flag, const char *format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  int length = __vsnprintf_chk(NULL, 0, flag, 0, format, copy);
  va_end(copy);
  size_t size = (size_t)length + 1;
  *out = length < 0 ? NULL : ebb_crt_malloc(size);
  if (!*out) return -1;
  __vsnprintf_chk(*out, size, flag, size, format, arguments);
  return length;
}

int ebb_crt_vprintf_chk(int flag, const char *format, va_list arguments) {
  char *text;
  int length = ebb_crt_vasprintf_chk(&text, flag, format, arguments);
  if (length > 0) ebb_crt_print(text, length);
  ebb_crt_free(text);
  return length;
}

int ebb_crt_vdprintf_chk(int fd, int flag, const char *format, va_list arguments) {
  char *text;
  int length = ebb_crt_vasprintf_chk(&text, flag, format, arguments);
  for (ssize_t done = 0, written; done < length; done += written) {
    written = ebb_crt_write(fd, text + done, length - done);
    if (written < 0) {
      length = -1;
      break;
    }
  }
  ebb_crt_free(text);
  return length;
}

// The callers of syslog ignore the result.
int ebb_crt_vsyslog_chk(int priority, int flag, const char *format, va_list arguments) {
  (void)priority;
  int length = ebb_crt_vprintf_chk(flag, format, arguments);
  ebb_crt_print("\n", 1);
  return length;
}

// Each of those has three more forms: without the flag, with `...`, and both.

int ebb_crt_vasprintf(char **out, const char *format, va_list arguments) {
  return ebb_crt_vasprintf_chk(out, 0, format, arguments);
}
int ebb_crt_vprintf(const char *format, va_list arguments) {
  return ebb_crt_vprintf_chk(0, format, arguments);
}
int ebb_crt_vdprintf(int fd, const char *format, va_list arguments) {
  return ebb_crt_vdprintf_chk(fd, 0, format, arguments);
}
int ebb_crt_vsyslog(int priority, const char *format, va_list arguments) {
  return ebb_crt_vsyslog_chk(priority, 0, format, arguments);
}

int ebb_crt_asprintf(char **out, const char *format, ...) {
  FORWARD(ebb_crt_vasprintf(out, format, arguments));
}
int ebb_crt_printf(const char *format, ...) { FORWARD(ebb_crt_vprintf(format, arguments)); }
int ebb_crt_dprintf(int fd, const char *format, ...) { FORWARD(ebb_crt_vdprintf(fd, format, arguments)); }
int ebb_crt_syslog(int priority, const char *format, ...) {
  FORWARD(ebb_crt_vsyslog(priority, format, arguments));
}

int ebb_crt_asprintf_chk(char **out, int flag, const char *format, ...) {
  FORWARD(ebb_crt_vasprintf_chk(out, flag, format, arguments));
}
int ebb_crt_printf_chk(int flag, const char *format, ...) {
  FORWARD(ebb_crt_vprintf_chk(flag, format, arguments));
}
int ebb_crt_dprintf_chk(int fd, int flag, const char *format, ...) {
  FORWARD(ebb_crt_vdprintf_chk(fd, flag, format, arguments));
}
int ebb_crt_syslog_chk(int priority, int flag, const char *format, ...) {
  FORWARD(ebb_crt_vsyslog_chk(priority, flag, format, arguments));
}
