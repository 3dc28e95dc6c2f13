// A library that checks how it was linked, and reports in its version text, which `start` quotes when it
// refuses it. It needs linked_dependency.c. The tests build both in the ways that no real runtime is built.

#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) return "0.0 failed: " #condition

extern int dependency_ready, dependency_table[4];
extern _Thread_local long dependency_local;
long *dependency_local_address(void);
int versioned(void), versioned_old(void);
__asm__(".symver versioned_old, versioned@OLD");
extern int absent(void) __attribute__((weak));

// More in a row than one RELR word covers, and one after a gap.
static char target[2];
static struct {
  char *run[150];
  long gap[200];
  char *last;
} volatile pointers = {.run = {[0 ... 149] = target}, .last = target + 1};
static int *volatile with_addend = &dependency_table[3];

static volatile char zeroed[3 * 4096 + 5];
static _Alignas(65536) volatile char aligned[1] = {1};
static _Thread_local long counter = 41;
static _Thread_local _Alignas(256) char zeroed_local[300];

static int seven(void) { return 7; }
static int (*choose(void))(void) { return seven; }
static int hidden_choice(void) __attribute__((ifunc("choose")));
int dependency_choice(void);

static int ready_before_us;
__attribute__((constructor)) static void construct(void) { ready_before_us = dependency_ready; }
__attribute__((destructor)) static void destroy(void) { syscall(SYS_write, 1, "runtime ", 8); }

// A TLS descriptor's function must keep every register, also when it allocates.
__attribute__((noipa)) static double across_access(double a, double b, long c, long d, long e, long f) {
  long n = ++counter;
  return (a + n) * (b - n) + (c ^ n) + (d ^ n) + (e ^ n) + (f ^ n);
}

// Hides a value from the optimizer, which would otherwise trust the declared alignment.
__attribute__((noipa)) static uintptr_t address(const volatile void *pointer) { return (uintptr_t)pointer; }

static void *check_locals(void *unused) {
  REQUIRE(across_access(0.5, 44, 42, 42, 42, 43) == 86);
  REQUIRE(address(zeroed_local) % 256 == 0 && ((char *)address(zeroed_local))[299]++ == 0);
  REQUIRE(dependency_local++ == 5 && &dependency_local == dependency_local_address());
  return unused;
}

static const char *get_version(void) {
  for (int i = 0; i < 150; i++) REQUIRE(pointers.run[i] == target);
  REQUIRE(pointers.gap[0] == 0 && pointers.last == target + 1);
  REQUIRE(*with_addend == 40);
  for (size_t i = 0; i < sizeof zeroed; i++) REQUIRE(zeroed[i] == 0);
  REQUIRE(address(aligned) % 65536 == 0);
  REQUIRE(hidden_choice() == 7 && dependency_choice() == 8);
  REQUIRE(versioned() == 2 && versioned_old() == 1);
  REQUIRE(!absent);
  REQUIRE(ready_before_us);

  void *failure = check_locals(NULL);
  if (failure) return failure;
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, check_locals, NULL) == 0 && pthread_join(thread, &failure) == 0);
  return failure ? failure : "0.0 linked correctly";
}

const void *OrtGetApiBase(void) {
  static const void *const base[] = {NULL, get_version};
  return base;
}
