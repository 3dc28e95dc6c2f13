// The runner's modes in which one model has many users.
#ifndef CROWDS_H
#define CROWDS_H

#include "backend.h"

// Twenty instances in this process come, run, and leave in random order.
void measure_instances(const job *job);
// Four forked workers run the model that this process has loaded.
void measure_forks(const job *job);

#endif
