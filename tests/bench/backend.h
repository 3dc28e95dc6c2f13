// What the benchmark's runner needs from a way of running models. It is linked with one of ebb.c and plain.c,
// so both sides are timed by the same code.
#ifndef BACKEND_H
#define BACKEND_H

#include <ebb.h>
#include <stdbool.h>

enum { MAX_INPUTS = 8, MAX_STATES = 64 };

// Memory that an input is read from, and an output is written over.
typedef struct state {
  const char *input, *output;
  ebb_buffer buffer;
} state;

typedef enum binding_kind { UNBOUND, BOUND, BOUND_FOR_BACKGROUND } binding_kind;

typedef struct job {
  const char *plugin, *runtime, *model;
  const char *output;     // The one output that is computed, states aside.
  const char *cache_dir;  // Ebb only; NULL for none.
  const char *share;      // Ebb only; NULL for none.
  uint32_t weights;       // Ebb only.
  uint32_t isolation;     // Ebb only.
  bool snapshot;          // Ebb only.
  bool uses_regions;      // Ebb only: whether the inputs are moved to memory that the engine provides.
  uint32_t threads;
  ebb_input inputs[MAX_INPUTS];
  size_t input_count;
  ebb_buffer buffer;         // Where the output goes; all zero to let the backend allocate it.
  binding_kind binding;      // A binding needs a buffer.
  state states[MAX_STATES];  // These need a binding.
  size_t state_count;
} job;

// One user of the backend's library, who knows of no other.
typedef struct instance instance;

// From dlopen to a model that is ready.
instance *backend_open(const job *job);
// One run, and the release of its output. Stores the output's checksum, unless `sum` is NULL. Thread-safe,
// unless it is bound.
void backend_run(instance *self, const job *job, double *sum);
// Gets a bound run done with the least delay to this thread, and then waits for its end.
void backend_hand_over(instance *self);
void backend_await(instance *self);
// Releases everything and calls dlclose.
void backend_close(instance *self);
// Whether the process must be as it was once every instance is closed.
extern const bool backend_unloads;

double checksum(int32_t dtype, const void *data, size_t size_bytes);
_Noreturn void die(const char *what, const char *why);

#endif
