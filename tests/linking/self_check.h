// Makes a library pass for a runtime that is too old. Its version text, which `start` quotes as it refuses
// it, is what `check` gives.

#include <pthread.h>
#include <stddef.h>

#define REQUIRE(condition) \
  if (!(condition)) return "0.0 failed: " #condition
// Passes on the failure of another check.
#define TRY(call)                  \
  do {                             \
    const char *failure_ = (call); \
    if (failure_) return failure_; \
  } while (0)

// NULL, or what failed.
static const char *check(void);

static inline void *run_check(void *function) { return (void *)((const char *(*)(void))function)(); }

static inline const char *on_a_worker(const char *(*function)(void)) {
  pthread_t thread;
  void *failure;
  REQUIRE(pthread_create(&thread, NULL, run_check, (void *)function) == 0);
  REQUIRE(pthread_join(thread, &failure) == 0);
  return (const char *)failure;
}

static const char *get_version(void) {
  TRY(check());
  return "0.0 all checks passed";
}

#ifdef __cplusplus
extern "C" const void *OrtGetApiBase(void);
#endif

const void *OrtGetApiBase(void) {
  static const void *const base[] = {NULL, (const void *)get_version};
  return base;
}
