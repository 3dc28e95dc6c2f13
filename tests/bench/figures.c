#include "figures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double now(void) { return read_clock(CLOCK_MONOTONIC); }

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double quantile(double *samples, size_t count, double share) {
  qsort(samples, count, sizeof *samples, ascending);
  double place = share * (double)(count - 1);
  return (samples[(size_t)floor(place)] + samples[(size_t)ceil(place)]) / 2;
}

double bytes_in(const char *path, const char *key) {
  char line[256];
  FILE *file = fopen(path, "r");
  while (file && fgets(line, sizeof line, file)) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    fclose(file);
    return atof(line + strlen(key)) * 1024;
  }
  die(path, "lacks a figure");
}

void print(const char *name, double value) { printf("%s=%.9g ", name, value); }

void end_line(void) {
  if (putchar('\n') == EOF || fflush(stdout) != 0) die("output", "cannot be written");
}
