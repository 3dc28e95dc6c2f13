// What libc would otherwise give.

#include "linker.h"

long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
  register long x4 __asm__("x4") = e, x5 __asm__("x5") = f, x8 __asm__("x8") = number;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
  return x0;
}

void *memset(void *to, int byte, size_t size) {
  while (size > 0) ((char *)to)[--size] = byte;
  return to;
}

size_t length_of(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

const char *after(const char *text, const char *start) {
  for (; *start; start++, text++) {
    if (*text != *start) return NULL;
  }
  return text;
}

bool are_equal(const char *one, const char *other) {
  const char *rest = after(one, other);
  return rest && !*rest;
}

void append(char *text, const char *more, size_t length) {
  size_t end = length_of(text);
  if (end + length >= LONGEST_PATH) die("this is too long: ", more);
  for (size_t i = 0; i < length; i++) text[end + i] = more[i];
  text[end + length] = 0;
}

void die(const char *what, const char *detail) {
  const char *parts[] = {"linker: ", what, detail, "\n"};
  for (int i = 0; i < 4; i++) SYSTEM(write, 2, parts[i], length_of(parts[i]));
  for (;;) SYSTEM(exit_group, 127);
}
