// Lets the harness build on a glibc before 2.34. try-root includes it ahead of the harness's sources.

#include <dlfcn.h>
#include <sys/syscall.h>

#if !__GLIBC_PREREQ(2, 30)
#define getdents64(...) syscall(SYS_getdents64, __VA_ARGS__)
#endif

#if !__GLIBC_PREREQ(2, 33)
#include <malloc.h>
#define mallinfo2 mallinfo
#endif

#if !__GLIBC_PREREQ(2, 34)
// libdl takes a pthread key for its messages when any of its functions is first called. That would be the
// host's own `dlopen`, whichever library it opened.
__attribute__((constructor)) static void let_libdl_take_its_key(void) { dlerror(); }
#endif
