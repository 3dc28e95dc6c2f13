// Under user-mode emulation /proc/self/status describes the emulator, so the process is judged by what is the
// guest's own: its mappings and its libc heap.

#ifndef EBB_TEST_GUEST_H
#define EBB_TEST_GUEST_H

#include <fcntl.h>
#include <malloc.h>

#include "harness.h"

typedef struct guest {
  long mapped_bytes, mappings, heap_bytes;
} guest;

static guest start;
// Where libc's heap begins, if it has not yet.
static void *first_break;

static guest measure(void) {
  static char text[1 << 18];
  int fd = open("/proc/self/maps", O_RDONLY);
  CHECK(fd >= 0);
  size_t size = 0;
  for (ssize_t got; (got = read(fd, text + size, sizeof text - 1 - size)) > 0;) size += got;
  close(fd);
  text[size] = 0;
  struct mallinfo2 heap = mallinfo2();
  // The heap's own range is left out: it is judged by what is in use.
  guest now = {.mapped_bytes = -(long)heap.arena, .heap_bytes = heap.uordblks + heap.hblkhd};
  for (char *line = text; *line; line = strchr(line, '\n') + 1) {
    unsigned long low = strtoul(line, &line, 16);
    now.mapped_bytes += strtoul(line + 1, &line, 16) - low;
    now.mappings += low != (unsigned long)first_break;
  }
  return now;
}

static void take_guest_baseline(void) {
  first_break = sbrk(0);
  start = measure();
}

static bool is_as_it_was(void) {
  guest now = measure();
  long bytes = now.mapped_bytes - start.mapped_bytes, mappings = now.mappings - start.mappings;
  long heap = now.heap_bytes - start.heap_bytes;
  fprintf(stderr, "mapped %+ld B, mappings %+ld, libc heap %+ld B\n", bytes, mappings, heap);
  return bytes == 0 && mappings == 0 && heap <= 32 * KIB;
}

// The benchmark's plain.c, which the control is linked with, calls this too.
double checksum(int32_t dtype, const void *data, size_t size_bytes) {
  CHECK(dtype == EBB_FLOAT32);
  double sum = 0;
  for (size_t i = 0; i < size_bytes / sizeof(float); i++)
    sum += ((const float *)data)[i] * (double)(i % 61 + 1);
  return sum;
}

#endif
