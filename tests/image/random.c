// A library with an import that leaves a mapping from glibc 2.41.

#include <sys/random.h>

ssize_t fill(void *bytes, size_t len) { return getrandom(bytes, len, 0); }
