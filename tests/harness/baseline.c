// Measures the process from outside the plugin, with system calls and static buffers only.

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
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

// Valid until the next call.
static const char *file_of(pid_t process, const char *name) {
  static char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", process, name);
  return path;
}

static long count_threads(pid_t process) { return read_field(file_of(process, "status"), "\nThreads:"); }

// Shows `visit` each name in a folder that does not start with a dot.
static void list(const char *path, void (*visit)(const char *name, void *state), void *state) {
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  CHECK(folder >= 0);
  _Alignas(struct dirent64) char entries[2048];
  for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const struct dirent64 *entry = (const void *)(entries + at);
      if (entry->d_name[0] != '.') visit(entry->d_name, state);
      at += entry->d_reclen;
    }
  }
  close(folder);
}

static void count_one(const char *name, void *count) { (void)name, ++*(long *)count; }

static long count_descriptors(void) {
  long count = -1;
  list("/proc/self/fd", count_one, &count);
  return count;
}

// This process, and then its living helpers.
typedef struct family {
  pid_t members[32];
  size_t count;
} family;

static void add_if_helper(const char *name, void *state) {
  family *found = state;
  char line[128] = "", condition;
  pid_t process = atoi(name), parent;
  int fd = process ? open(file_of(process, "stat"), O_RDONLY | O_CLOEXEC) : -1;
  if (fd < 0) return;
  if (read(fd, line, sizeof line - 1) > 0 &&
      sscanf(line, "%*d (ebb-helper) %c %d", &condition, &parent) == 2 && parent == getpid() &&
      condition != 'Z') {
    CHECK_INT(found->count, <, COUNT(found->members));
    found->members[found->count++] = process;
  }
  close(fd);
}

static family find_family(void) {
  family found = {{getpid()}, 1};
  if (isolated()) list("/proc", add_if_helper, &found);
  return found;
}

pid_t find_helper(void) { return find_family().members[1]; }

pid_t runtime_process(void) {
  family found = find_family();
  CHECK_INT(found.count, ==, 1 + isolated());
  return found.members[found.count - 1];
}

const char *runtime_file(const char *name) { return file_of(runtime_process(), name); }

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
  family all = find_family();
  for (size_t i = 0; i < all.count; i++) {
    EACH_LINE(line, end, read_text(file_of(all.members[i], "maps"))) count += line_has(line, end, part);
  }
  return count;
}

typedef struct tally {
  pid_t process;
  snapshot *sums;
} tally;

static void leave_out_if_caller(const char *thread, void *state) {
  char name[32];
  snprintf(name, sizeof name, "task/%s/comm", thread);
  tally *of = state;
  of->sums->threads -= strcmp(read_text(file_of(of->process, name)), "ebb-caller\n") == 0;
}

// Leaves the mappings in `text`.
static void add_to(snapshot *sums, pid_t process) {
  sums->threads += count_threads(process);
  if (process != getpid()) list(file_of(process, "task"), leave_out_if_caller, &(tally){process, sums});
  // Exact, unlike RssAnon in the status, which the kernel updates in batches.
  sums->anonymous_bytes += read_field(file_of(process, "smaps_rollup"), "\nAnonymous:") * KIB;
  EACH_LINE(line, end, read_text(file_of(process, "maps"))) {
    char *dash;
    unsigned long start = strtoul(line, &dash, 16);
    if (!line_has(line, end, "[stack]")) sums->virtual_bytes += strtoul(dash + 1, NULL, 16) - start;
    sums->mappings++;
  }
}

snapshot take_snapshot(void) {
  snapshot now = {.descriptors = count_descriptors(), .keys = count_keys()};
  struct mallinfo2 heap = mallinfo2();
  now.heap_bytes = heap.uordblks + heap.hblkhd;
  for (family all = find_family(); all.count > 0;) add_to(&now, all.members[--all.count]);
  return now;
}

long own_virtual_bytes(void) {
  snapshot own = {0};
  add_to(&own, getpid());
  return own.virtual_bytes;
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
  for (int i = 0; i < 500 && count_threads(getpid()) > baseline.threads; i++) sleep_ms(1);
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
  siginfo_t child;
  if (isolated() && waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) {
    fprintf(stderr, "a child is left\n");
    clean = false;
  }
  if (!clean) {
    print_missing_lines('-', baseline_maps, text);
    print_missing_lines('+', text, baseline_maps);
  }
  return clean;
}
