// One peer's process in one round: `runner MODE KEY=VALUE...`.
//
// It starts as the mode says, and prints one line of NAME=VALUE figures. Then each line of its input is a
// number of seconds: it takes a turn of about that length, and prints another line of figures. So
// `echo 5 | perf record runner steady ...` profiles five seconds of runs; scripts/bench --verbose shows the
// command lines.
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

enum { MAX_SAMPLES = 1 << 20, MAX_CALLERS = 1024, PACED_RUNS_PER_SECOND = 20 };

static request asked;
static char **arguments;

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }

static void print(const char *name, double value) { printf("%s=%.9g ", name, value); }

static void end_line(void) {
  if (putchar('\n') == EOF || fflush(stdout) != 0) die("output", "cannot be written");
}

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

static double median_time(void (*work)(void), double seconds) {
  static double samples[MAX_SAMPLES];
  size_t count = 0;
  for (double end = now() + seconds; count < MAX_SAMPLES && (count == 0 || now() < end);)
    samples[count++] = time_once(work);
  qsort(samples, count, sizeof *samples, ascending);
  return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static void open_model(void) { backend_open(&asked.job); }

static void run(void) { backend_run(&asked.job, NULL); }

// The runtime plans its memory in the first run, and allocates that plan in the second.
static void open_and_warm_up(void) {
  double sum;
  open_model();
  backend_run(&asked.job, &sum);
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

static void time_runs(double seconds) { print("seconds", median_time(run, seconds)); }

static void time_first_cycle(void) { print("first_seconds", time_once(use_once)); }

static void time_cycles(double seconds) { print("seconds", median_time(use_once, seconds)); }

static void time_first_child(void) { print("first_seconds", time_once(use_in_child)); }

static void time_children(double seconds) { print("seconds", median_time(use_in_child, seconds)); }

typedef struct caller {
  pthread_t thread;
  double deadline;
  long runs;
} caller;

static void *call_until_deadline(void *argument) {
  caller *self = argument;
  long runs = 0;  // Counted here, since the callers' records share cache lines.
  for (; runs == 0 || now() < self->deadline; runs++) run();
  self->runs = runs;
  return NULL;
}

static double runs_per_second(double seconds) {
  static caller callers[MAX_CALLERS];
  if (asked.callers > MAX_CALLERS) die("callers", "too many");
  double start = now(), runs = 0;
  for (int i = 0; i < asked.callers; i++) {
    callers[i].deadline = start + seconds;
    if (pthread_create(&callers[i].thread, NULL, call_until_deadline, &callers[i]))
      die("pthread_create", "failed");
  }
  for (int i = 0; i < asked.callers; i++) {
    pthread_join(callers[i].thread, NULL);
    runs += (double)callers[i].runs;
  }
  return runs / (now() - start);
}

// Lets the peer grow to the memory that so many callers need.
static void warm_up_callers(void) {
  open_and_warm_up();
  runs_per_second(0.1);
}

static void time_callers(double seconds) { print("runs_per_second", runs_per_second(seconds)); }

static void time_paced_runs(double seconds) {
  double start = now(), cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (int i = 1; i <= seconds * PACED_RUNS_PER_SECOND || i == 1; i++) {
    run();
    double rest = start + (double)i / PACED_RUNS_PER_SECOND - now();
    if (rest > 0) usleep((useconds_t)(rest * 1e6));
  }
  print("core_share", (read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (now() - start));
}

typedef struct mode {
  const char *name;
  void (*start)(void);
  void (*take_turn)(double seconds);  // NULL if the mode has no turns.
} mode;

static const mode *find_mode(const char *name) {
  static const mode modes[] = {
      {"ready", ready, NULL},
      {"steady", open_and_warm_up, time_runs},
      {"concurrent", warm_up_callers, time_callers},
      {"paced", open_and_warm_up, time_paced_runs},
      {"cycle", time_first_cycle, time_cycles},
      {"process", time_first_child, time_children},
      {"child", child, NULL},
  };
  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
    if (strcmp(name, modes[i].name) == 0) return &modes[i];
  die(name, "unknown mode");
}

int main(int argc, char **argv) {
  arguments = argv;
  asked = parse_request(argc, argv);
  const mode *mode = find_mode(asked.mode);
  mode->start();
  end_line();
  // Even a mode without turns waits here, so that its exit does not overlap the next peer's start.
  for (char line[64]; fgets(line, sizeof line, stdin) && mode->take_turn;) {
    mode->take_turn(atof(line));
    end_line();
  }
  // Tearing down is not part of these figures, and would only slow the benchmark.
  _exit(0);
}
