// What linked_runtime.c imports. Its symbol versions are in linked_dependency.map.

#include <sys/syscall.h>
#include <unistd.h>

int dependency_ready;
int dependency_table[4] = {10, 20, 30, 40};
_Thread_local long dependency_local = 5;

long *dependency_local_address(void) { return &dependency_local; }

__attribute__((symver("versioned@OLD"))) int first(void) { return 1; }
__attribute__((symver("versioned@@NEW"))) int second(void) { return 2; }

static int eight(void) { return 8; }
static int (*choose(void))(void) { return eight; }
int dependency_choice(void) __attribute__((ifunc("choose")));

__attribute__((constructor)) static void construct(void) { dependency_ready = 1; }
__attribute__((destructor)) static void destroy(void) { syscall(SYS_write, 1, "dependency\n", 11); }
