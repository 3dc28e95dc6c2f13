// The command line of runner.c and counter.c: `PROGRAM MODE KEY=VALUE...`.
#ifndef JOB_H
#define JOB_H

#include "backend.h"

typedef struct request {
  const char *mode;
  job job;
  int callers;
} request;

// Reads the inputs' files too. Ends the process if anything is wrong.
request parse_request(int argc, char **argv);

#endif
