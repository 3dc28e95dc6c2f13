// What the benchmark's runner needs from a way of running models. It is linked with one of ebb.c and plain.c,
// so both sides are timed by the same code.
#ifndef BACKEND_H
#define BACKEND_H

#include <ebb.h>

enum { MAX_INPUTS = 8 };

typedef struct job {
  const char *plugin, *runtime, *model;
  const char *output;     // The one output that is computed.
  const char *cache_dir;  // Ebb only; NULL for none.
  uint32_t weights;       // Ebb only.
  uint32_t threads;
  ebb_input inputs[MAX_INPUTS];
  size_t input_count;
  ebb_buffer buffer;  // Where the output goes; all zero to let the backend allocate it.
} job;

// From dlopen to a model that is ready.
void backend_open(const job *job);
// One run, and the release of its output. Stores the output's checksum, unless `sum` is NULL. Thread-safe.
void backend_run(const job *job, double *sum);
// Releases everything and calls dlclose.
void backend_close(void);

double checksum(int32_t dtype, const void *data, size_t count);
_Noreturn void die(const char *what, const char *why);

#endif
