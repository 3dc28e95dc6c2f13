// The host's own threads and child processes.

#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "harness.h"

bool isolated(void) { return getenv("EBB_TEST_ISOLATED"); }

bool exhaustive(void) { return getenv("EBB_TEST_ALL"); }

void sleep_ms(int ms) { nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL); }

host_thread thread_with_stack(size_t size) {
  size_t guard = 64 * KIB;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
  char *region = mmap(NULL, guard + size, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK(region != MAP_FAILED && mprotect(region, guard, PROT_NONE) == 0);
  return (host_thread){0, region + guard, size};
}

void spawn(host_thread *thread, void *(*body)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK_INT(pthread_attr_setstack(&attributes, thread->stack, thread->stack_size), ==, 0);
  CHECK_INT(pthread_create(&thread->id, &attributes, body, argument), ==, 0);
  pthread_attr_destroy(&attributes);
}

void *join(host_thread *thread) {
  void *result;
  CHECK_INT(pthread_join(thread->id, &result), ==, 0);
  return result;
}

static void *allocate_once(void *barrier) {
  void *volatile block = malloc(1);
  free(block);
  pthread_barrier_wait(barrier);
  return NULL;
}

void make_arenas(host_thread *threads, int count) {
  pthread_barrier_t all;
  pthread_barrier_init(&all, NULL, count);
  for (int i = 0; i < count; i++) spawn(&threads[i], allocate_once, &all);
  for (int i = 0; i < count; i++) join(&threads[i]);
  pthread_barrier_destroy(&all);
  // The kernel counts a joined thread for a moment longer.
  while (take_snapshot().threads > 1) sleep_ms(1);
}

void prepare_threads(host_thread *threads, int count) {
  for (int i = 0; i < count; i++) threads[i] = thread_with_stack(512 * KIB);
  make_arenas(threads, count);
}

bool forked(pid_t *child) {
  *child = fork();
  CHECK(*child >= 0);
  if (*child == 0) alarm(120);
  return *child == 0;
}

int outcome_of(pid_t child) {
  int status;
  CHECK_INT(waitpid(child, &status, 0), ==, child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
