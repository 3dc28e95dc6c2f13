// Reads the job from the command line, and gives the backends the two helpers that backend.h declares.
#include "job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void die(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  _exit(1);
}

double checksum(int32_t dtype, const void *data, size_t size_bytes) {
  double sum = 0;
  for (size_t i = 0; i < size_bytes / (dtype == EBB_INT64 ? 8 : 4); i++)
    sum += fabs(dtype == EBB_INT64 ? (double)((const int64_t *)data)[i] : ((const float *)data)[i]);
  return sum;
}

// Reads "DTYPE:AxB", and allocates the elements. Returns what follows.
static char *parse_buffer(char *text, ebb_buffer *buffer) {
  int64_t *shape = calloc(EBB_MAX_RANK, sizeof *shape);
  *buffer = (ebb_buffer){.dtype = (int32_t)strtol(text, &text, 10), .shape = shape};
  buffer->size_bytes = buffer->dtype == EBB_INT64 ? 8 : 4;
  do buffer->size_bytes *= (uint64_t)(shape[buffer->rank++] = strtol(text + 1, &text, 10));
  while (*text == 'x');
  buffer->data = calloc(1, buffer->size_bytes);
  return text;
}

// Reads "DTYPE:AxB:NAME:FILE".
static void add_input(job *job, char *text) {
  ebb_buffer b;
  char *path = strdup(parse_buffer(text, &b) + 1), *name = strsep(&path, ":");
  FILE *file = path ? fopen(path, "rb") : NULL;
  if (!file || fread(b.data, b.size_bytes, 1, file) != 1) die(text, "cannot read the input");
  fclose(file);
  if (job->input_count == MAX_INPUTS) die(text, "too many inputs");
  job->inputs[job->input_count++] =
      (ebb_input){.name = name, .tensor = {b.dtype, b.rank, b.shape, b.data, b.size_bytes}};
}

// Reads "1:AxB:INPUT:OUTPUT", and fills it with the same numbers in every process.
static void add_state(job *job, char *text) {
  if (job->state_count == MAX_STATES) die(text, "too many states");
  state *added = &job->states[job->state_count++];
  char *names = strdup(parse_buffer(text, &added->buffer) + 1);
  added->input = strsep(&names, ":");
  added->output = names;
  float *elements = added->buffer.data;
  for (size_t i = 0; i < added->buffer.size_bytes / sizeof *elements; i++)
    elements[i] = (float)drand48() - 0.5f;
}

static void set_option(request *request, char *option) {
  job *job = &request->job;
  char *value = strchrnul(option, '=') + 1;
#define IS(key) (strncmp(option, key "=", sizeof key) == 0)
  if (IS("plugin"))
    job->plugin = value;
  else if (IS("runtime"))
    job->runtime = value;
  else if (IS("model"))
    job->model = value;
  else if (IS("output"))
    job->output = value;
  else if (IS("cache"))
    job->cache_dir = value;
  else if (IS("share"))
    job->share = value;
  else if (IS("isolate"))
    job->isolation = EBB_OWN_PROCESS;
  else if (IS("snapshot"))
    job->snapshot = true;
  else if (IS("regions"))
    job->uses_regions = true;
  else if (IS("bind"))
    job->binding = strcmp(value, "background") == 0 ? BOUND_FOR_BACKGROUND : BOUND;
  else if (IS("state"))
    add_state(job, value);
  else if (IS("weights"))
    job->weights = strcmp(value, "map") == 0 ? EBB_WEIGHTS_MAP : EBB_WEIGHTS_COPY;
  else if (IS("threads"))
    job->threads = (uint32_t)atoi(value);
  else if (IS("callers"))
    request->callers = atoi(value);
  else if (IS("input"))
    add_input(job, value);
  else if (IS("buffer"))
    parse_buffer(value, &job->buffer);
  else
    die(option, "unknown option");
}

request parse_request(int argc, char **argv) {
  if (argc < 2) die("usage", "PROGRAM MODE KEY=VALUE...");
  request request = {.mode = argv[1], .callers = 1};
  for (int i = 2; i < argc; i++) set_option(&request, argv[i]);
  return request;
}
