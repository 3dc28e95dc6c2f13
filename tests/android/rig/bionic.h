// The part of Bionic's headers that mimalloc, the capsule and the test hosts need, for 64-bit processors.
// Each standard header of the rig includes this file. As in Bionic, the kernel's numbers come from the
// kernel's headers.

#ifndef EBB_RIG_BIONIC_H
#define EBB_RIG_BIONIC_H

#include <asm/unistd.h>
#include <linux/auxvec.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/limits.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/stat.h>
#include <linux/time.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

// As in Bionic, the kernel's struct is libc's.
#define __kernel_old_timeval timeval
#include <linux/resource.h>

#define __BIONIC__ 1

typedef long ssize_t, off_t, time_t, clock_t;
typedef int pid_t, clockid_t;
typedef unsigned uid_t, gid_t;

// errno.h, assert.h
int *__errno(void);
#define errno (*__errno())
#define ENOTSUP EOPNOTSUPP
_Noreturn void __assert(const char *file, int line, const char *assertion);
#define assert(condition) ((condition) ? (void)0 : __assert(__FILE__, __LINE__, #condition))

// string.h
void *memchr(const void *, int, size_t);
int memcmp(const void *, const void *, size_t);
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
char *strchr(const char *, int);
int strcmp(const char *, const char *);
char *strcpy(char *, const char *);
size_t strlen(const char *);
int strncmp(const char *, const char *, size_t);
char *strstr(const char *, const char *);

// stdlib.h, malloc.h, math.h
void *malloc(size_t);
void *calloc(size_t, size_t);
void *realloc(void *, size_t);
void free(void *);
_Noreturn void abort(void);
_Noreturn void exit(int);
int atexit(void (*)(void));
char *getenv(const char *);
char *realpath(const char *, char *);
int atoi(const char *);
long strtol(const char *, char **, int);
unsigned long strtoul(const char *, char **, int);
double strtod(const char *, char **);
void arc4random_buf(void *, size_t);
struct mallinfo {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
struct mallinfo mallinfo(void);
float fabsf(float);
void srand48(long);
long lrand48(void), mrand48(void);
double drand48(void);
size_t __ctype_get_mb_cur_max(void);
#define MB_CUR_MAX __ctype_get_mb_cur_max()

// libgen.h, locale.h
char *dirname(const char *), *basename(const char *);
typedef struct __locale_t *locale_t;
#define LC_ALL_MASK 0x1fbf
locale_t newlocale(int, const char *, locale_t), uselocale(locale_t);
void freelocale(locale_t);

// stdio.h, wchar.h
typedef struct __sFILE FILE;
extern FILE *stdin, *stdout, *stderr;
#define _IONBF 2
int setvbuf(FILE *, char *, int, size_t);
int fflush(FILE *);
int fputc(int, FILE *);
int fputs(const char *, FILE *);
int puts(const char *);
int printf(const char *, ...);
int fprintf(FILE *, const char *, ...);
int vfprintf(FILE *, const char *, va_list);
int vfwprintf(FILE *, const wchar_t *, va_list);
int sscanf(const char *, const char *, ...);
int snprintf(char *, size_t, const char *, ...);

// unistd.h, fcntl.h, sys/auxv.h, sys/prctl.h, sys/resource.h, sys/syscall.h
#define R_OK 4
#define _SC_PAGESIZE 39
#define _SC_NPROCESSORS_ONLN 97
#define _SC_PHYS_PAGES 98
#define SYS_getdents64 __NR_getdents64
#define SYS_getrandom __NR_getrandom
long sysconf(int);
long syscall(long, ...);
int prctl(int, ...);
unsigned long getauxval(unsigned long);
int getrusage(int, struct rusage *);
int open(const char *, int, ...);
int close(int);
int mkdir(const char *, unsigned), chmod(const char *, unsigned);
int access(const char *, int);
ssize_t read(int, void *, size_t);
ssize_t write(int, const void *, size_t);
char *getcwd(char *, size_t);
pid_t getpid(void);
uid_t getuid(void), geteuid(void);
gid_t getgid(void), getegid(void);
unsigned sleep(unsigned);
int usleep(unsigned);
_Noreturn void _exit(int);

// sys/mman.h
#define MAP_FAILED ((void *)-1)
void *mmap(void *, size_t, int, int, int, off_t);
int munmap(void *, size_t);
int mprotect(void *, size_t, int);
int madvise(void *, size_t, int);

// time.h
#define CLOCKS_PER_SEC 1000000
clock_t clock(void);
time_t time(time_t *);
int clock_gettime(clockid_t, struct timespec *);
int nanosleep(const struct timespec *, struct timespec *);

// pthread.h
typedef long pthread_t;
typedef int pthread_key_t, pthread_once_t;
typedef struct {
  int32_t opaque[10];
} pthread_mutex_t;
typedef struct {
  int32_t opaque[12];
} pthread_cond_t;
#define PTHREAD_MUTEX_INITIALIZER \
  {                               \
    { 0 }                         \
  }
#define PTHREAD_COND_INITIALIZER \
  {                              \
    { 0 }                        \
  }
int pthread_create(pthread_t *, const void *attributes, void *(*)(void *), void *);
int pthread_join(pthread_t, void **);
pthread_t pthread_self(void);
int pthread_equal(pthread_t, pthread_t);
int pthread_mutex_init(pthread_mutex_t *, const void *attributes);
int pthread_mutex_destroy(pthread_mutex_t *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_trylock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_broadcast(pthread_cond_t *);
int pthread_key_create(pthread_key_t *, void (*)(void *));
int pthread_key_delete(pthread_key_t);
void *pthread_getspecific(pthread_key_t);
int pthread_setspecific(pthread_key_t, const void *);
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
int sched_yield(void);

// setjmp.h. This is the size on aarch64, which is the larger.
typedef long jmp_buf[32];
__attribute__((returns_twice)) int _setjmp(jmp_buf);
_Noreturn void _longjmp(jmp_buf, int);

// dlfcn.h
#define RTLD_LOCAL 0
#define RTLD_NOW 2
#define RTLD_NOLOAD 4
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dlclose(void *);
char *dlerror(void);

#endif
