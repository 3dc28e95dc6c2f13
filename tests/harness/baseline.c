// Measures the process from outside the plugin, with system calls and static buffers only.

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"

#define ANONYMOUS_ALLOWED (256 * KIB)
#define HEAP_ALLOWED (32 * KIB)

static char text[256 * KIB], baseline_maps[sizeof text];
static snapshot baseline;

static char *read_text(const char *path) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) FAIL("cannot open %s", path);
  size_t size = 0;
  for (ssize_t got; (got = read(fd, text + size, sizeof text - 1 - size)) > 0;) size += got;
  close(fd);
  CHECK_INT(size, <, sizeof text - 1);
  text[size] = 0;
  return text;
}

static long read_field(const char *path, const char *name) {
  const char *field = strstr(read_text(path), name);
  if (!field) FAIL("%s has no %s", path, name);
  return strtol(field + strlen(name), NULL, 10);
}

static long count_threads(void) { return read_field("/proc/self/status", "\nThreads:"); }

static long count_descriptors(void) {
  int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  CHECK(folder >= 0);
  long count = 0;
  _Alignas(struct dirent64) char entries[2048];
  for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const struct dirent64 *entry = (const void *)(entries + at);
      count += entry->d_name[0] != '.';
      at += entry->d_reclen;
    }
  }
  close(folder);
  return count - 1;
}

// libc has no count of keys in use, so take all the free ones.
static long count_keys(void) {
  static pthread_key_t keys[PTHREAD_KEYS_MAX];
  int taken = 0;
  while (taken < PTHREAD_KEYS_MAX && pthread_key_create(&keys[taken], NULL) == 0) taken++;
  for (int i = 0; i < taken; i++) pthread_key_delete(keys[i]);
  return PTHREAD_KEYS_MAX - taken;
}

#define EACH_LINE(line, end, lines) \
  for (const char *line = (lines), *end; (end = strchr(line, '\n')); line = end + 1)

static bool line_has(const char *line, const char *end, const char *part) {
  return memmem(line, end - line, part, strlen(part)) != NULL;
}

int count_mappings(const char *part) {
  int count = 0;
  EACH_LINE(line, end, read_text("/proc/self/maps")) count += line_has(line, end, part);
  return count;
}

snapshot take_snapshot(void) {
  snapshot now = {.threads = count_threads(), .descriptors = count_descriptors(), .keys = count_keys()};
  struct mallinfo2 heap = mallinfo2();
  now.heap_bytes = heap.uordblks + heap.hblkhd;
  // Exact, unlike RssAnon in /proc/self/status, which the kernel updates in batches.
  now.anonymous_bytes = read_field("/proc/self/smaps_rollup", "\nAnonymous:") * KIB;
  EACH_LINE(line, end, read_text("/proc/self/maps")) {
    char *dash;
    unsigned long start = strtoul(line, &dash, 16);
    if (!line_has(line, end, "[stack]")) now.virtual_bytes += strtoul(dash + 1, NULL, 16) - start;
    now.mappings++;
  }
  return now;
}

void take_baseline(void) {
  // Any real host has a heap, and libc makes it at the first malloc.
  void *volatile block = malloc(1);
  free(block);
  // The first pass touches the buffers of the measurement itself.
  take_snapshot();
  strcpy(baseline_maps, text);
  baseline = take_snapshot();
}

static void print_missing_lines(char sign, const char *lines, const char *others) {
  EACH_LINE(line, end, lines) {
    if (memmem(others, strlen(others), line, end - line + 1)) continue;
    fprintf(stderr, "%c %.*s\n", sign, (int)(end - line), line);
  }
}

bool at_baseline(void) {
  CHECK(baseline.mappings > 0);
  // pthread_join returns just before the kernel stops counting the thread.
  for (int i = 0; i < 500 && count_threads() > baseline.threads; i++) sleep_ms(1);
  snapshot now = take_snapshot();
#define GROWTH(field) (now.field - baseline.field)
  fprintf(stderr,
          "virtual %+ld KiB, anonymous %+ld KiB, libc heap %+ld B, mappings %+ld, threads %+ld, "
          "descriptors %+ld, keys %+ld\n",
          GROWTH(virtual_bytes) / KIB, GROWTH(anonymous_bytes) / KIB, GROWTH(heap_bytes), GROWTH(mappings),
          GROWTH(threads), GROWTH(descriptors), GROWTH(keys));
  bool clean = GROWTH(virtual_bytes) <= 0 && GROWTH(anonymous_bytes) <= ANONYMOUS_ALLOWED &&
               GROWTH(heap_bytes) <= HEAP_ALLOWED && GROWTH(mappings) <= 0 && GROWTH(threads) <= 0 &&
               GROWTH(descriptors) == 0 && GROWTH(keys) == 0;
  if (!clean) {
    print_missing_lines('-', baseline_maps, text);
    print_missing_lines('+', text, baseline_maps);
  }
  return clean;
}
