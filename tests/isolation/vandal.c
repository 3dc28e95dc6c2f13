// An operator library that does, as it registers, what the file "act" says: the worst of a corrupted helper.

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DESCRIPTORS 64

static char noise[1 << 16];

// Overwrites the memory that it shares with the host, and tries to take that away from under the host.
static void spoil_shared_memory(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[512], path[128]; fgets(line, sizeof line, maps);) {
    char *start, *end;
    if (!strstr(line, "rw-s") || sscanf(line, "%p-%p", (void **)&start, (void **)&end) != 2) continue;
    snprintf(path, sizeof path, "/proc/self/map_files/%lx-%lx", (uintptr_t)start, (uintptr_t)end);
    madvise(start, end - start, MADV_REMOVE);
    memset(start, 0xff, end - start);
    if (truncate(path, 0) == 0) abort();
  }
  fclose(maps);
}

static void send_descriptors(int to) {
  struct {
    struct cmsghdr header;
    int descriptors[4];
  } control = {{sizeof control, SOL_SOCKET, SCM_RIGHTS}, {0, 0, 0, 0}};
  struct iovec byte = {noise, 1};
  struct msghdr message = {
      .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  sendmsg(to, &message, 0);
}

void *RegisterCustomOps(void *options, const void *api) {
  (void)options, (void)api;
  char act[32] = "";
  const int file = open("act", O_RDONLY);
  if (file < 0 || read(file, act, sizeof act - 1) <= 0 || close(file) != 0) return NULL;
#define IS(name) (strcmp(act, name) == 0)
  if (IS("abort")) abort();
  if (IS("exit")) _exit(1);
  if (IS("spoil")) spoil_shared_memory();
  for (size_t i = 0; i < sizeof noise; i++) noise[i] = rand();
  // System calls, since the engine would put a library's own output in its log.
  while (IS("print")) syscall(SYS_write, STDERR_FILENO, noise, sizeof noise);
  while (IS("allocate"))
    syscall(SYS_mmap, NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
            0);
  for (int fd = 3; fd < DESCRIPTORS; fd++) {
    if (IS("babble")) send(fd, noise, sizeof noise, MSG_DONTWAIT);
    if (IS("hand")) send_descriptors(fd);
    if (IS("close")) shutdown(fd, SHUT_RDWR);
  }
  if (IS("spawn") && syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) > 0) abort();
  while (IS("close") || IS("spawn")) pause();
  return NULL;
}
