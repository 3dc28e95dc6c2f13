// An engine's default memory limit, in containers. Making a real cgroup needs privilege, so the process is
// told that its cgroups are mounted in the working folder.

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "harness.h"

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
  va_end(rest);
  if (strcmp(path, "/proc/self/cgroup") == 0) path = "cgroup";
  if (strcmp(path, "/proc/self/mountinfo") == 0) path = "mountinfo";
  return openat(AT_FDCWD, path, flags, mode);
}

static void put(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void check_limit(long bytes) {
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(1);
  ebb_memory memory = {.struct_size = sizeof memory};
  OK(engine_memory, engine, &memory);
  CHECK_INT(memory.limit_bytes, ==, bytes);
  OK(shutdown, engine);
  close_plugin(plugin);
}

CASE(cgroup_v1_limits_inside_and_above_a_container) {
  put("cgroup", "4:memory:/docker/c/job\n0::/\n");
  put("mountinfo", "41 36 0:36 /docker/c /proc/self/cwd ro - cgroup cgroup rw,memory\n");
  CHECK(mkdir("job", 0700) == 0);
  put("memory.limit_in_bytes", "9223372036854771712\n");
  put("job/memory.limit_in_bytes", "314572800\n");
  check_limit(300 * MIB);
  put("job/memory.stat", "cache 0\nhierarchical_memory_limit 209715200\n");
  check_limit(200 * MIB);
}

CASE(cgroup_v2_high_mark_is_a_limit) {
  put("cgroup", "0::/mock\n");
  put("mountinfo", "30 24 0:26 / /proc/self/cwd rw shared:4 - cgroup2 cgroup2 rw\n");
  CHECK(mkdir("mock", 0700) == 0);
  put("mock/memory.max", "314572800\n");
  put("mock/memory.high", "max\n");
  check_limit(300 * MIB);
  put("memory.high", "209715200\n");
  check_limit(200 * MIB);
}
