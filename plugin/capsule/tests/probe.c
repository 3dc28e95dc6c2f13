// Shows scopes.rs what a library in a capsule gets from its libc.

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static _Thread_local int counter = 10;
static int count(void) { return ++counter; }

static atomic_bool has_finished;
static atomic_int *finished_before_destructor;

static void *dawdle(void *unused) {
  usleep(50000);
  has_finished = 1;
  return unused;
}

static void note_order(void) { *finished_before_destructor = has_finished; }

static void detach_a_thread(atomic_int *report) {
  finished_before_destructor = report;
  atexit(note_order);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_create(&(pthread_t){0}, &attributes, dawdle, NULL);
  pthread_attr_destroy(&attributes);
}

static atomic_bool is_told_to_stop;
static void tell_to_stop(void) { is_told_to_stop = 1; }

static void *serve(void *unused) {
  while (!is_told_to_stop) usleep(1000);
  return unused;
}

static void detach_a_server(void) {
  atexit(tell_to_stop);
  pthread_t thread;
  if (pthread_create(&thread, NULL, serve, NULL) == 0) pthread_detach(thread);
}

static void *take_and_free(void *size) {
  void *volatile block = malloc((size_t)size);
  free(block);
  return NULL;
}

static void use_on_a_thread(size_t size) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, take_and_free, (void *)size) == 0) pthread_join(thread, NULL);
}

// `Probe` in scopes.rs.
const struct {
  void *functions[8];
} probe = {
    {malloc, realloc, malloc_usable_size, getenv, count, detach_a_thread, detach_a_server, use_on_a_thread}};
