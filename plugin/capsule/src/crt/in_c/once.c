// pthread_once, for a function that may throw, as that of std::call_once may.
//
// libc's cleans up after an exception through the system's libgcc, which aborts when it is handed the state
// of the capsule's own. The cleanup here asks nothing of any unwinder.

#include <pthread.h>
#include <stdbool.h>
#include <unwind.h>

// As libc marks it.
#define DONE 2

// A function that is being run. It lies on the stack of its thread.
typedef struct attempt {
  pthread_once_t *once;
  pthread_t thread;
  struct attempt *older;
} attempt;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t attempt_ended = PTHREAD_COND_INITIALIZER;
static attempt *newest;

static bool is_done(pthread_once_t *once) { return __atomic_load_n(once, __ATOMIC_ACQUIRE) == DONE; }

static bool is_running(pthread_once_t *once) {
  for (attempt *other = newest; other; other = other->older)
    if (other->once == once) return true;
  return false;
}

// Waits for any other attempt at the same thing. False if that succeeded.
static bool begin(attempt *own) {
  pthread_mutex_lock(&lock);
  while (is_running(own->once)) pthread_cond_wait(&attempt_ended, &lock);
  bool is_needed = !is_done(own->once);
  if (is_needed) {
    own->older = newest;
    newest = own;
  }
  pthread_mutex_unlock(&lock);
  return is_needed;
}

// Ends the innermost attempt of the calling thread.
static void end(void) {
  pthread_mutex_lock(&lock);
  attempt **link = &newest;
  while (!pthread_equal((*link)->thread, pthread_self())) link = &(*link)->older;
  *link = (*link)->older;
  pthread_cond_broadcast(&attempt_ended);
  pthread_mutex_unlock(&lock);
}

// An unwinder goes up the stack twice: to search for a handler, and then to clean up. Both times it calls the
// personality routine that each frame names. This is that of `run`, which therefore must not be inlined. The
// attempt is then still on the stack.
__attribute__((used)) _Unwind_Reason_Code ebb_crt_once_personality(int version, _Unwind_Action actions) {
  (void)version;
  if (actions & _UA_CLEANUP_PHASE) end();
  return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) static void run(pthread_once_t *once, void (*function)(void)) {
  // 0x1b: the address is stored as four bytes, relative to its own place.
  __asm__ volatile(".cfi_personality 0x1b, ebb_crt_once_personality");
  function();
  __atomic_store_n(once, DONE, __ATOMIC_RELEASE);
}

int ebb_crt_pthread_once(pthread_once_t *once, void (*function)(void)) {
  if (is_done(once)) return 0;
  attempt own = {.once = once, .thread = pthread_self()};
  if (begin(&own)) {
    run(once, function);
    end();
  }
  return 0;
}
