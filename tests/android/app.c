// A host that finds things as an app's process does. The emulator has no SELinux and no crash reporter, so
// this stands in for libc where they would show.

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "android.h"

static _Atomic int extent_requests, niceness_of_worker = -99;

// The NDK declares the name with other types.
int own_ioctl(int fd, int request, void *argument) __asm__("ioctl");

int own_ioctl(int fd, int request, void *argument) {
  if (request != (int)FS_IOC_FIEMAP) return syscall(__NR_ioctl, fd, request, argument);
  extent_requests++;
  errno = EACCES;
  return -1;
}

// The first thread of the app in front is boosted.
int getpriority(int kind, unsigned id) { return kind == 0 && id == (unsigned)getpid() ? -10 : 0; }

int setpriority(int kind, unsigned id, int niceness) {
  if (kind == 0 && id == 0) niceness_of_worker = niceness;
  return 0;
}

void android_set_abort_message(const char *message) {
  fputs(message, stdout);
  _exit(0);
}

// The kernel's pairs follow the environment that the process started with.
static void set_secure_flag(void) {
  char **word = arguments;
  for (int ends = 0; ends < 2; word++) ends += !*word;
  while (*word && (uintptr_t)*word != AT_SECURE) word += 2;
  word[1] = (char *)1;
  CHECK_INT(getauxval(AT_SECURE), ==, 1);
}

// Argument: a cache folder, which is made.
SCENARIO(a_snapshot_under_an_apps_rules) {
  set_secure_flag();
  CHECK(mkdir(arguments[0], 0) == 0 && chmod(arguments[0], 0771) == 0);
  open_plugin();
  ebb_engine_options of_engine = {.struct_size = sizeof of_engine, .threads = 2, .thread_nice = 2};
  ebb_model_options options = {.struct_size = sizeof options, .cache_dir = arguments[0], .snapshot = 1};
  ebb_engine engine;
  ebb_model model;
  OK(start_model, &of_engine, iris_path(), &options, &engine, &model);
  CHECK(info_of(model).snapshot);
  check_iris(model);
  OK(shutdown, engine);
  CHECK_INT(extent_requests, ==, 0);
  CHECK_INT(niceness_of_worker, ==, 2);
}

// Prints what the crash report is given. Argument: aborter.c as a library.
SCENARIO(an_abort) {
  open_plugin();
  load_iris_with(start_engine(1), arguments[0]);
  FAIL("it did not abort");
}
