// What several of these hosts share: threads that leave nothing of their own behind, child processes, and a
// pass through both models.

#ifndef EBB_TEST_COMMON_H
#define EBB_TEST_COMMON_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

// libc caches the stacks that it makes, so these threads bring their own, mapped before the baseline.
typedef struct host_thread {
  pthread_t id;
  char *stack;
  size_t stack_size;
} host_thread;

static inline host_thread thread_with_stack(size_t size) {
  size_t guard = 64 * KIB;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
  char *region = (char *)mmap(NULL, guard + size, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK(region != MAP_FAILED && mprotect(region, guard, PROT_NONE) == 0);
  return (host_thread){0, region + guard, size};
}

static inline void spawn(host_thread *thread, void *(*body)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK_INT(pthread_attr_setstack(&attributes, thread->stack, thread->stack_size), ==, 0);
  CHECK_INT(pthread_create(&thread->id, &attributes, body, argument), ==, 0);
  pthread_attr_destroy(&attributes);
}

static inline void *join(host_thread *thread) {
  void *result;
  CHECK_INT(pthread_join(thread->id, &result), ==, 0);
  return result;
}

static inline void *allocate_once(void *barrier) {
  void *volatile block = malloc(1);
  free(block);
  pthread_barrier_wait((pthread_barrier_t *)barrier);
  return NULL;
}

// A thread's first malloc makes a libc arena, which later threads inherit. That is the host's own state, so
// a host whose threads allocate makes it before the baseline.
static inline void make_arenas(host_thread *threads, int count) {
  pthread_barrier_t all;
  pthread_barrier_init(&all, NULL, count);
  for (int i = 0; i < count; i++) spawn(&threads[i], allocate_once, &all);
  for (int i = 0; i < count; i++) join(&threads[i]);
  pthread_barrier_destroy(&all);
  // The kernel counts a joined thread for a moment longer.
  while (take_snapshot().threads > 1) sleep_ms(1);
}

static inline void prepare_threads(host_thread *threads, int count) {
  for (int i = 0; i < count; i++) threads[i] = thread_with_stack(512 * KIB);
  make_arenas(threads, count);
}

// True in the child, which is killed if it hangs.
static inline bool forked(pid_t *child) {
  *child = fork();
  CHECK(*child >= 0);
  if (*child == 0) alarm(120);
  return *child == 0;
}

// The child's exit status, or 128 and its signal.
static inline int outcome_of(pid_t child) {
  int status;
  CHECK_INT(waitpid(child, &status, 0), ==, child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline ebb_engine_info info_of(ebb_engine engine) {
  ebb_engine_info info;
  info.struct_size = sizeof info;
  OK(engine_info, engine, &info);
  return info;
}

// Inputs of unequal length make an operator throw. The runtime catches the exception several frames up, which
// needs the private unwinder.
static inline void check_minilm_throws(ebb_model model) {
  static const int64_t shorter[] = {1, MINILM_TOKENS - 1};
  ebb_input inputs[MINILM_INPUTS];
  minilm_inputs(inputs, MINILM_TOKENS);
  inputs[1].tensor.shape = shorter;
  inputs[1].tensor.size_bytes -= sizeof(int64_t);
  ebb_result result;
  FAILS(EBB_RUN_FAILED, "Attempting to broadcast", run, model, inputs, MINILM_INPUTS, NULL, &result);
  CHECK_INT(result.id, ==, 0);
}

static inline void check_both_models(ebb_engine engine) {
  ebb_model iris = load_model(engine, iris_path());
  ebb_model minilm = load_model(engine, model_path("minilm"));
  check_iris(iris);
  check_minilm_throws(minilm);
  check_minilm(minilm);
  OK(release_model, iris);
  OK(release_model, minilm);
}

// Every host's end: shuts down, unloads, and requires the baseline.
static inline void finish(void *plugin, ebb_engine engine) {
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK_BASELINE();
}

#endif
