// A library in which each function leaks one thing, and `tidy` leaks nothing.

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile kept;

static void *map(size_t size, int fd) {
  void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  if (start == MAP_FAILED) abort();
  return start;
}

static void *allocate(void *unused) {
  free(kept = malloc(100));
  return unused;
}

void tidy(void) {
  pthread_key_t key;
  if (pthread_key_create(&key, NULL) || pthread_key_delete(key)) abort();
  const int fd = open("/proc/self/exe", O_RDONLY);
  munmap(map(4096, fd), 4096);
  close(fd);
  free(kept = memset(malloc(20000), 1, 20000));
  if (write(STDOUT_FILENO, "chatter\n", 8) < 0) abort();
}

// With its header, the block takes exactly 8 KiB.
void heap(void) { kept = malloc(8192 - 8); }

void heap_slowly(void) { kept = malloc(64 - 8); }

void heap_once(void) {
  if (!getenv("LEAKED") && !setenv("LEAKED", "1", 1)) kept = malloc(50000);
}

void mapping(void) { map(1 << 20, -1); }

void mapped_file(void) {
  const int fd = open("/proc/self/exe", O_RDONLY);
  map(1 << 16, fd);
  close(fd);
}

// The thread runs only libc's code, so it survives the unload.
void thread(void) {
  pthread_t id;
  if (pthread_create(&id, NULL, (void *(*)(void *))(void (*)(void))pause, NULL)) abort();
  pthread_setname_np(id, "for (ever)");
}

void joined_thread(void) {
  pthread_t id;
  if (pthread_create(&id, NULL, allocate, NULL) || pthread_join(id, NULL)) abort();
}

void descriptor(void) {
  if (open("/dev/null", O_RDONLY) < 0) abort();
}

void key(void) {
  pthread_key_t key;
  if (pthread_key_create(&key, NULL)) abort();
}

void crash(void) { abort(); }

void quit(void) { _exit(0); }
