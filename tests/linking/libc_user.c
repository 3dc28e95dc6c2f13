// A library that uses libc as ordinary C code does, and checks the answers. Had any of it reached libc's
// malloc on a worker, or stayed open, the host would not return to its baseline.

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <threads.h>
#include <unistd.h>
#include <wchar.h>

#include "self_check.h"

// From glibc 2.43.
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

// The optimizer must not know these.
static volatile size_t huge = SIZE_MAX / 2, five = 5;
static volatile int read_only = O_RDONLY;

static const char *check_blocks(void) {
  char *block = strdup("kept");
  REQUIRE((block = reallocarray(block, 1000, 100)) && strcmp(block, "kept") == 0);
  REQUIRE(malloc_usable_size(block) >= 100000);
  free_sized(block, 100000);
  REQUIRE(!reallocarray(NULL, huge, 4) && errno == ENOMEM);
  free_aligned_sized(aligned_alloc(256, 512), 256, 512);
  REQUIRE((block = valloc(1)) && (uintptr_t)block % getpagesize() == 0);
  REQUIRE(strcmp(strndup("cut here", five), "cut h") == 0 && strcmp(strndup("ab", five), "ab") == 0);
  REQUIRE(wcscmp(wcsdup(L"wide"), L"wide") == 0);
  REQUIRE(asprintf(&block, "%s %zu %.2f", "of", five, 1.25) == 9 && strcmp(block, "of 5 1.25") == 0);
  REQUIRE(malloc_usable_size(CPU_ALLOC(2049)) >= CPU_ALLOC_SIZE(2049));

  char path[PATH_MAX];
  REQUIRE(realpath(".", path) && strcmp(path, realpath(".", NULL)) == 0 && !realpath("absent", NULL));
  REQUIRE(strcmp(path, getcwd(NULL, 0)) == 0 && strcmp(path, canonicalize_file_name(".")) == 0);
  return NULL;
}

static int compare_tens(const void *left, const void *right) {
  return *(const int *)left % 10 - *(const int *)right % 10;
}

static int compare_places(const void *left, const void *right) { return left < right ? -1 : 1; }

static const char *check_sorting(void) {
  for (int count = 0; count < 3000; count = count * 3 + 1) {
    int *numbers = calloc(count + 1, sizeof(int));
    long sum = 0;
    for (int i = 0; i < count; i++) sum += numbers[i] = i * 7;
    qsort(numbers, count, sizeof(int), compare_tens);
    for (int i = 0; i < count; i++) sum -= numbers[i];
    REQUIRE(sum == 0);
    for (int i = 1; i < count; i++) {
      int order = compare_tens(&numbers[i - 1], &numbers[i]);
      REQUIRE(order < 0 || (order == 0 && numbers[i - 1] < numbers[i]));
    }
  }
  int in_order[] = {0, 1, 2, 3, 4, 5};
  qsort(in_order, 6, sizeof(int), compare_places);
  for (int i = 0; i < 6; i++) REQUIRE(in_order[i] == i);
  return NULL;
}

static int count_entries(DIR *folder) {
  int count = 0;
  while (readdir(folder)) count++;
  return count;
}

// It leaves the stream open.
static const char *check_directories(void) {
  DIR *folder = opendir("/");
  REQUIRE(folder);
  int count = count_entries(folder);
  rewinddir(folder);
  REQUIRE(readdir(folder));
  rewinddir(folder);
  REQUIRE(count > 2 && count_entries(folder) == count);
  REQUIRE(closedir(opendir("/")) == 0);
  return NULL;
}

// It leaves a stream open, with text in it and a buffer of its own.
static const char *check_streams(void) {
  FILE *file = fopen("lines", "w+");
  REQUIRE(file && dprintf(fileno(file), "%500d\n", 1) == 501 && fputs("a,b", file) >= 0);
  rewind(file);
  size_t room = 2;
  char *line = malloc(room);
  REQUIRE(getline(&line, &room, file) == 501 && room > 501 && strcmp(line + 498, " 1\n") == 0);
  REQUIRE(getdelim(&line, &room, ',', file) == 2 && strcmp(line, "a,") == 0);
  free(line);
  line = NULL;
  REQUIRE(getline(&line, &room, file) == 1 && strcmp(line, "b") == 0);
  REQUIRE(getline(&line, &room, file) == -1 && feof(file) && fclose(file) == 0);

  char start[8];
  int fd = open("lines", read_only);
  REQUIRE(fcntl(fd, F_GETFD) == FD_CLOEXEC && pread(fd, start, five, 499) == 5 &&
          memcmp(start, "1\na,b", 5) == 0);
  REQUIRE(read(fd, start, five) == 5 && fclose(fdopen(fd, "r")) == 0);

  REQUIRE((file = fopen("lines", "rb+")) && fcntl(fileno(file), F_GETFD) == FD_CLOEXEC);
  REQUIRE(putwc(L'w', file) == L'w' && fclose(file) == 0 && putwc(L'w', stderr) == L'w');

  REQUIRE((file = fopen("left_open", "w")) && setvbuf(file, malloc(BUFSIZ), _IOFBF, BUFSIZ) == 0);
  REQUIRE(fputs("flushed", file) >= 0);
  REQUIRE(setvbuf(stdout, malloc(BUFSIZ), _IOFBF, BUFSIZ) == 0 && fputs("text", stdout) >= 0);
  REQUIRE(fclose(stdout) == 0);
  return NULL;
}

static bool is_in_libc(void *function) {
  Dl_info info;
  return dladdr(function, &info) && strstr(info.dli_fname, "/libc.so");
}

static const char *check_entropy(void) {
  // From glibc 2.41, libc's would map memory for good.
  REQUIRE(is_in_libc(getppid) && !is_in_libc(getrandom) && !is_in_libc(getentropy) &&
          !is_in_libc(arc4random));
  uint64_t words[40] = {0};
  REQUIRE(getrandom(&words[0], 8, 0) == 8 && getentropy(&words[1], 8) == 0);
  arc4random_buf(&words[2], 8);
  REQUIRE(words[0] && words[1] && words[2] && !words[3] && (arc4random() || arc4random()));
  REQUIRE(getentropy(words, sizeof words) == -1 && errno == EIO);
  unsigned seen = 0;
  for (int i = 0; i < 200; i++) seen |= 1 << arc4random_uniform(3);
  REQUIRE(seen == 7);
  return NULL;
}

static tss_t key;
static int destroyed, first_calls;

static void destroy(void *value) { destroyed += *(int *)value; }
static void first_call(void) { first_calls++; }

static int c11_thread(void *value) {
  static once_flag once = ONCE_FLAG_INIT;
  call_once(&once, first_call);
  return !tss_get(key) && tss_set(key, value) == thrd_success && tss_get(key) == value ? -7 : 0;
}

static const char *check_c11_threads(void) {
  REQUIRE(tss_create(&key, destroy) == thrd_success);
  for (int i = 1, result; i <= 2; i++) {
    thrd_t thread;
    REQUIRE(thrd_create(&thread, c11_thread, &i) == thrd_success);
    REQUIRE(thrd_join(thread, &result) == thrd_success && result == -7);
  }
  REQUIRE(destroyed == 3 && first_calls == 1);
  return NULL;
}

static void *use_much_stack(void *unused) {
  volatile char room[12 << 20];
  for (size_t i = sizeof room; i > 0; i -= 4096) room[i - 1] = 1;
  return unused;
}

static const char *check_stack_size(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 13 << 20) == 0);
  REQUIRE(pthread_create(&thread, &attributes, use_much_stack, NULL) == 0 && pthread_join(thread, NULL) == 0);
  return NULL;
}

static const char *check_what_only_fails(void) {
  REQUIRE(setenv("EBB_TEST_SET", "1", 1) == -1 && errno == EPERM && !getenv("EBB_TEST_SET"));
  REQUIRE(!popen("true", "r") && system("true") == -1 && socket(AF_UNIX, SOCK_DGRAM, 0) == -1);
  REQUIRE(signal(SIGUSR1, SIG_IGN) == SIG_ERR && chdir("/") == -1);
  struct passwd entry, *found = &entry;
  char text[1024];
  REQUIRE(getpwuid_r(0, &entry, text, sizeof text, &found) == EPERM && !found);
  void *frames[4];
  REQUIRE(backtrace(frames, 4) == 0);
  return NULL;
}

static bool sets_a_signal_stack(void) {
  return sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL) == 0;
}

static const char *check_worker(void) {
  TRY(check_blocks());
  TRY(check_sorting());
  TRY(check_directories());
  TRY(check_entropy());
  REQUIRE(sets_a_signal_stack());
  return NULL;
}

static const char *check(void) {
  TRY(on_a_worker(check_worker));
  TRY(check_streams());
  TRY(check_c11_threads());
  TRY(check_stack_size());
  TRY(check_what_only_fails());
  REQUIRE(!sets_a_signal_stack());
  return NULL;
}
