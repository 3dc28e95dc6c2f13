// Clocks, statistics and the process's own memory, and the lines in which a runner reports them.
#ifndef FIGURES_H
#define FIGURES_H

#include <stddef.h>
#include <time.h>

double read_clock(clockid_t clock);
double now(void);
// The value that this share of the samples lies below. It sorts them.
double quantile(double *samples, size_t count, double share);
// The figure after `key` in a file of /proc that counts in KiB.
double bytes_in(const char *path, const char *key);

void print(const char *name, double value);
void end_line(void);

#endif
