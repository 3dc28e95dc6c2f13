// Hosts of linked.cpp. They have a C++ library already, which could never be unloaded.

#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "harness.h"

typedef long classify_fn(const char *model);

static void cycle() {
  void *plugin = dlopen(arguments[0], RTLD_NOW);
  if (!plugin) FAIL("%s", dlerror());
  CHECK_INT(reinterpret_cast<classify_fn *>(dlsym(plugin, "classify"))(iris_path()), ==, 2);
  CHECK(dlclose(plugin) == 0);
}

// Prints whether the process is at its baseline after the first cycle and after the last.
SCENARIO(cycles) {
  take_baseline();
  cycle();
  printf("%d", at_baseline());
  for (int left = atoi(arguments[1]) - 1; left > 0; left--) cycle();
  printf("%d", at_baseline());
}

static std::atomic<long> runs;
static FILE *last_stream;

// Streams are flushed after every destructor has run. The other thread must still be at work then.
static ssize_t wait_for_runs(void *, const char *, size_t size) {
  for (const long before = runs; runs < before + 100;) sleep_ms(1);
  CHECK(write(STDOUT_FILENO, "still running", 13) == 13);
  return size;
}

// The plugin is preloaded, so it has used the runtime before libc has registered its own exit handler.
SCENARIO(exits_while_running) {
  static const auto classify = reinterpret_cast<classify_fn *>(dlsym(RTLD_DEFAULT, "classify"));
  CHECK(classify && classify(iris_path()) == 2);
  std::thread([] {
    for (;; runs++) {
      if (classify(iris_path()) != 2) _exit(1);
      // Mostly outside any call, where nothing but `exit` itself shows that the library is still in use.
      usleep(1000);
    }
  }).detach();
  last_stream = fopencookie(nullptr, "w", {nullptr, wait_for_runs, nullptr, nullptr});
  fputc('.', last_stream);
}
