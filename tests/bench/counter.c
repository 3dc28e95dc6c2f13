// Marks a piece of work for callgrind to count: `counter MODE KEY=VALUE...`, under --instr-atstart=no.
// It dumps the counts once, and prints how many times it did the work.
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include "job.h"

enum { WARM_UP_RUNS = 100, COUNTED_RUNS = 1000 };

static int count_load(const job *job) {
  CALLGRIND_START_INSTRUMENTATION;
  backend_open(job);
  CALLGRIND_DUMP_STATS;
  return 1;
}

static int count_runs(const job *job) {
  instance *model = backend_open(job);
  CALLGRIND_START_INSTRUMENTATION;
  for (int i = 0; i < WARM_UP_RUNS; i++) backend_run(model, job, NULL);
  CALLGRIND_ZERO_STATS;
  for (int i = 0; i < COUNTED_RUNS; i++) backend_run(model, job, NULL);
  CALLGRIND_DUMP_STATS;
  return COUNTED_RUNS;
}

int main(int argc, char **argv) {
  request asked = parse_request(argc, argv);
  if (strcmp(asked.mode, "ready") == 0)
    printf("%d\n", count_load(&asked.job));
  else if (strcmp(asked.mode, "run") == 0)
    printf("%d\n", count_runs(&asked.job));
  else
    die(asked.mode, "unknown mode");
  _exit(fflush(stdout) == 0 ? 0 : 1);
}
