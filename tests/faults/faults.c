// Makes the plugin's own calls of mmap, open and pthread_create fail: the first, then the second, and so on.
// Link with -rdynamic, so that the plugin binds to these definitions.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "harness.h"

// Exit statuses of one attempt.
enum { REFUSED = 10, SURVIVED, NOT_REACHED };

static const char *failing;
static atomic_int calls;
static int first_failure;
static bool keeps_failing;
static void *plugin_base;
static int (*libc_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *base_of(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fbase : NULL;
}

static bool fails(const char *function, const void *caller) {
  if (!failing || strcmp(function, failing) != 0 || base_of(caller) != plugin_base) return false;
  int call = ++calls;
  return call == first_failure || (keeps_failing && call > first_failure);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (fails("mmap", __builtin_return_address(0))) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

int open(const char *path, int flags, ...) {
  if (fails("open", __builtin_return_address(0))) {
    errno = EMFILE;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
int open64(const char *, int, ...) __attribute__((alias("open")));

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
  if (fails("pthread_create", __builtin_return_address(0))) return EAGAIN;
  return libc_pthread_create(thread, attributes, body, argument);
}

static int attempt(const char *function) {
  take_baseline();
  void *plugin = open_plugin();
  plugin_base = base_of(dlsym(plugin, "ebb_get_api"));
  ebb_engine_options options = {.struct_size = sizeof options, .threads = 4};
  ebb_engine engine;
  ebb_model model = {0};
  ebb_error error;

  failing = function;
  ebb_status status = ebb->start(&options, &engine, &error);
  // Threads and the model's file come with the load. An mmap there may be for one of the runtime's
  // allocations, which it cannot do without.
  if (status == EBB_OK && strcmp(function, "mmap") != 0) {
    status = ebb->load_file(engine, iris_path(), NULL, &model, &error);
  }
  failing = NULL;

  if (status != EBB_OK) {
    printf("%s %d: status %d, %s\n", function, first_failure, status, error.message);
    CHECK_INT(calls, >=, first_failure);
    CHECK(status == EBB_OUT_OF_MEMORY || status == EBB_RUNTIME_UNAVAILABLE || status == EBB_IO ||
          status == EBB_BUSY);
    CHECK(error.message[0]);
  }
  if (!engine.id) engine = start_engine(4);
  check_iris(model.id ? model : load_model(engine, iris_path()));
  finish(plugin, engine);
  return calls < first_failure ? NOT_REACHED : status == EBB_OK ? SURVIVED : REFUSED;
}

// Argument: the function. Each attempt has a process, and so a baseline, of its own.
SCENARIO(in_turn) {
  libc_pthread_create = dlsym(RTLD_NEXT, "pthread_create");
  int broken = 0, refused = 0, outcome = 0;
  while (outcome != NOT_REACHED) {
    CHECK_INT(++first_failure, <, 200);
    for (int again = 0; again < 2; again++) {
      keeps_failing = again;
      pid_t child;
      if (forked(&child)) exit(attempt(arguments[0]));
      outcome = outcome_of(child);
      refused += outcome == REFUSED;
      if (outcome >= REFUSED && outcome <= NOT_REACHED) continue;
      printf("%s %d%s: BROKEN, exit status %d\n", arguments[0], first_failure, again ? " and later" : "",
             outcome);
      broken++;
    }
  }
  CHECK_INT(broken, ==, 0);
  // A helper's threads are not the host's to refuse.
  CHECK_INT(first_failure, >, isolated() ? 1 : 3);
  // A model does without the threads that it cannot have.
  if (strcmp(arguments[0], "pthread_create") != 0) CHECK_INT(refused, >, 0);
}
