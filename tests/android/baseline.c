// The harness's baseline, for Android. It measures only what is the guest's own under emulation too, with
// system calls and static buffers.
//
// Bionic itself may keep something after any library has been loaded and any thread has run. The scenario
// `bionic_alone` prints how much, and $BIONIC_KEEPS gives that to a fresh process, which may leave no more.

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/syscall.h>

#include "android.h"

static char maps[256 * KIB], baseline_maps[sizeof maps];
static figures baseline;

bool isolated(void) { return false; }

static void read_maps(void) {
  int fd = open("/proc/self/maps", O_RDONLY);
  CHECK(fd >= 0);
  size_t size = 0;
  for (ssize_t got; (got = read(fd, maps + size, sizeof maps - 1 - size)) > 0;) size += got;
  close(fd);
  CHECK_INT(size, <, sizeof maps - 1);
  maps[size] = 0;
}

#define EACH_LINE(line, end, lines) \
  for (char *line = (lines), *end; (end = strchr(line, '\n')); line = end + 1)

static bool line_has(const char *line, const char *end, const char *part) {
  const char *found = strstr(line, part);
  return found && found < end;
}

int count_mappings(const char *part) {
  int count = 0;
  read_maps();
  EACH_LINE(line, end, maps) count += line_has(line, end, part);
  return count;
}

static long count_entries(const char *path) {
  struct entry {
    uint64_t inode, next;
    uint16_t size;
    char type, name[];
  };
  _Alignas(struct entry) char entries[2048];
  long count = 0;
  int folder = open(path, O_RDONLY | O_DIRECTORY);
  CHECK(folder >= 0);
  for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size; at += ((struct entry *)(entries + at))->size) count++;
  }
  close(folder);
  return count;
}

// libc has no count of keys in use, so take all the free ones.
static long count_free_keys(void) {
  static pthread_key_t keys[256];
  size_t taken = 0;
  while (taken < COUNT(keys) && pthread_key_create(&keys[taken], NULL) == 0) taken++;
  for (size_t i = 0; i < taken; i++) pthread_key_delete(keys[i]);
  return taken;
}

static figures measure(void) {
  figures now = {.heap_bytes = mallinfo().uordblks,
                 .threads = count_entries("/proc/self/task"),
                 .descriptors = count_entries("/proc/self/fd"),
                 .keys = -count_free_keys()};
  read_maps();
  EACH_LINE(line, end, maps) {
    char *dash;
    unsigned long start = strtoul(line, &dash, 16);
    if (!line_has(line, end, "[stack]")) now.mapped_bytes += strtoul(dash + 1, NULL, 16) - start;
    now.mappings++;
  }
  return now;
}

void take_baseline(void) {
  // Any real host has a heap, and libc makes it at the first malloc.
  void *volatile block = malloc(1);
  free(block);
  baseline = measure();
  strcpy(baseline_maps, maps);
}

figures growth(void) {
  // pthread_join returns just before the kernel stops counting the thread.
  for (int i = 0; i < 500 && count_entries("/proc/self/task") > baseline.threads; i++) usleep(2000);
  figures now = measure();
#define GROWTH(field) .field = now.field - baseline.field
  figures left = {GROWTH(mapped_bytes), GROWTH(mappings),    GROWTH(heap_bytes),
                  GROWTH(threads),      GROWTH(descriptors), GROWTH(keys)};
  fprintf(stderr,
          "mapped %+ld KiB, mappings %+ld, libc heap %+ld B, threads %+ld, descriptors %+ld, keys %+ld\n",
          left.mapped_bytes / KIB, left.mappings, left.heap_bytes, left.threads, left.descriptors, left.keys);
  return left;
}

static void print_missing_lines(char sign, char *lines, const char *others) {
  EACH_LINE(line, end, lines) {
    *end = 0;
    if (!strstr(others, line)) fprintf(stderr, "%c %s\n", sign, line);
    *end = '\n';
  }
}

bool at_baseline(void) {
  figures left = growth(), allowed = {0};
  CHECK(sscanf(required_env("BIONIC_KEEPS"), "%ld,%ld,%ld,%ld", &allowed.mapped_bytes, &allowed.mappings,
               &allowed.heap_bytes, &allowed.keys) == 4);
  bool is_clean = left.mapped_bytes <= allowed.mapped_bytes && left.mappings <= allowed.mappings &&
                  left.heap_bytes <= allowed.heap_bytes && left.keys <= allowed.keys && left.threads == 0 &&
                  left.descriptors == 0;
  if (!is_clean && left.mappings < 20) {
    print_missing_lines('-', baseline_maps, maps);
    print_missing_lines('+', maps, baseline_maps);
  }
  return is_clean;
}

static void *do_nothing(void *nothing) { return nothing; }

// Formats a number, and then loads a library that has no code and runs a thread that does nothing. Arguments:
// the library, and how often.
SCENARIO(bionic_alone) {
  take_baseline();
  snprintf((char[8]){0}, 8, "%d", atoi(arguments[1]));
  for (int left = atoi(arguments[1]); left > 0; left--) {
    void *library = dlopen(arguments[0], RTLD_NOW);
    pthread_t thread;
    CHECK(library && pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0 && dlclose(library) == 0);
  }
  fputs("Bionic alone: ", stderr);
  figures kept = growth();
  printf("%ld,%ld,%ld,%ld\n", kept.mapped_bytes, kept.mappings, kept.heap_bytes, kept.keys);
}
