// One measurement in one fresh process: `runner MODE KEY=VALUE...` prints its figures as "name value" lines.
// bench.py starts it, and its --verbose option shows the command lines, ready for perf.
#define _GNU_SOURCE
#include "backend.h"

#include <math.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_SAMPLES = 1 << 20, MIN_SAMPLES = 2, MAX_CALLERS = 1024, PACED_RUNS_PER_SECOND = 20 };

static job the_job;
static double seconds = 0.5, deadline;
static int callers = 1;
static char **arguments;

void die(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  _exit(1);
}

double checksum(int32_t dtype, const void *data, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++)
    sum += fabs(dtype == EBB_INT64 ? (double)((const int64_t *)data)[i] : ((const float *)data)[i]);
  return sum;
}

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }

static void print(const char *name, double value) { printf("%s %.9g\n", name, value); }

static double status_bytes(const char *key) {
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    fclose(status);
    return atof(line + strlen(key)) * 1024;
  }
  die(key, "not in /proc/self/status");
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static double time_once(void (*work)(void)) {
  double start = now();
  work();
  return now() - start;
}

static double median_time(void (*work)(void)) {
  static double samples[MAX_SAMPLES];
  size_t count = 0;
  for (double end = now() + seconds; count < MAX_SAMPLES && (count < MIN_SAMPLES || now() < end);)
    samples[count++] = time_once(work);
  qsort(samples, count, sizeof *samples, ascending);
  return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static void open_model(void) { backend_open(&the_job); }

static void run(void) { backend_run(&the_job, NULL); }

// The runtime plans its memory in the first run, and allocates that plan in the second.
static void open_and_warm_up(void) {
  double sum;
  open_model();
  backend_run(&the_job, &sum);
  run();
  print("checksum", sum);
}

static void use_once(void) {
  open_model();
  run();
  backend_close();
}

// Exiting is the child's way to unload.
static void child(void) {
  open_model();
  run();
  _exit(0);
}

static void use_in_child(void) {
  pid_t pid;
  int status;
  arguments[1] = "child";
  int error = posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ);
  if (error) die("posix_spawn", strerror(error));
  if (waitpid(pid, &status, 0) != pid || status != 0) die("child", "failed");
}

static void ready(void) {
  print("seconds", time_once(open_model));
  print("anonymous_bytes", status_bytes("RssAnon:"));
  print("peak_bytes", status_bytes("VmHWM:"));
}

static void steady(void) {
  open_and_warm_up();
  print("seconds", median_time(run));
}

static void time_cycles(void (*use)(void)) {
  print("first_seconds", time_once(use));
  print("seconds", median_time(use));
}

static void cycle(void) { time_cycles(use_once); }

static void process(void) { time_cycles(use_in_child); }

static void *call_until_deadline(void *count) {
  long runs = 0;
  for (; runs == 0 || now() < deadline; runs++) run();
  *(long *)count = runs;
  return NULL;
}

static void concurrent(void) {
  static pthread_t threads[MAX_CALLERS];
  static long counts[MAX_CALLERS];
  open_and_warm_up();
  // The first round lets each side grow to the memory that so many callers need.
  for (int round = 0; round < 2; round++) {
    double start = now(), runs = 0;
    deadline = start + (round ? seconds : seconds / 4);
    for (int i = 0; i < callers; i++)
      if (pthread_create(&threads[i], NULL, call_until_deadline, &counts[i])) die("pthread_create", "failed");
    for (int i = 0; i < callers; i++) {
      pthread_join(threads[i], NULL);
      runs += (double)counts[i];
    }
    if (round) print("runs_per_second", runs / (now() - start));
  }
}

static void paced(void) {
  open_and_warm_up();
  double start = now(), cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (int i = 1; i <= seconds * PACED_RUNS_PER_SECOND || i == 1; i++) {
    run();
    double rest = start + (double)i / PACED_RUNS_PER_SECOND - now();
    if (rest > 0) usleep((useconds_t)(rest * 1e6));
  }
  print("core_share", (read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (now() - start));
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
static void add_input(char *text) {
  ebb_buffer b;
  char *path = strdup(parse_buffer(text, &b) + 1), *name = strsep(&path, ":");
  FILE *file = path ? fopen(path, "rb") : NULL;
  if (!file || fread(b.data, b.size_bytes, 1, file) != 1) die(text, "cannot read the input");
  fclose(file);
  if (the_job.input_count == MAX_INPUTS) die(text, "too many inputs");
  the_job.inputs[the_job.input_count++] =
      (ebb_input){.name = name, .tensor = {b.dtype, b.rank, b.shape, b.data, b.size_bytes}};
}

static void set_option(char *option) {
  char *value = strchrnul(option, '=') + 1;
#define IS(key) (strncmp(option, key "=", sizeof key) == 0)
  if (IS("plugin"))
    the_job.plugin = value;
  else if (IS("runtime"))
    the_job.runtime = value;
  else if (IS("model"))
    the_job.model = value;
  else if (IS("output"))
    the_job.output = value;
  else if (IS("cache"))
    the_job.cache_dir = value;
  else if (IS("weights"))
    the_job.weights = strcmp(value, "map") == 0 ? EBB_WEIGHTS_MAP : EBB_WEIGHTS_COPY;
  else if (IS("threads"))
    the_job.threads = (uint32_t)atoi(value);
  else if (IS("seconds"))
    seconds = atof(value);
  else if (IS("callers"))
    callers = atoi(value) < MAX_CALLERS ? atoi(value) : MAX_CALLERS;
  else if (IS("input"))
    add_input(value);
  else if (IS("buffer"))
    parse_buffer(value, &the_job.buffer);
  else
    die(option, "unknown option");
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*measure)(void);
  } modes[] = {{"ready", ready}, {"steady", steady},         {"cycle", cycle}, {"process", process},
               {"child", child}, {"concurrent", concurrent}, {"paced", paced}};
  arguments = argv;
  for (int i = 2; i < argc; i++) set_option(argv[i]);
  for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
    if (strcmp(argv[1], modes[i].name) != 0) continue;
    modes[i].measure();
    // Tearing down is not part of these figures, and would only slow the benchmark.
    _exit(fflush(stdout) == 0 ? 0 : 1);
  }
  die("usage", "runner MODE KEY=VALUE...");
}
