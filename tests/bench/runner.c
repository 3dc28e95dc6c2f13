// One peer's process in one round: `runner MODE KEY=VALUE...`.
//
// It starts as the mode says, and prints one line of NAME=VALUE figures. Then each line of its input is a
// number of seconds: it takes a turn of about that length, and prints another line of figures. So
// `echo 5 | perf record runner steady ...` profiles five seconds of runs; scripts/bench --verbose shows the
// command lines.
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "crowds.h"
#include "figures.h"
#include "job.h"

enum { MAX_SAMPLES = 1 << 20, MAX_CALLERS = 1024, PACED_RUNS_PER_SECOND = 20, HAND_OVERS = 2000 };

static request asked;
static char **arguments;
static instance *model;
static double samples[MAX_SAMPLES];

static double status_bytes(const char *key) { return bytes_in("/proc/self/status", key); }

static double time_once(void (*work)(void)) {
  double start = now();
  work();
  return now() - start;
}

static double median_time(void (*work)(void), double seconds) {
  size_t count = 0;
  for (double end = now() + seconds; count < MAX_SAMPLES && (count == 0 || now() < end);)
    samples[count++] = time_once(work);
  return quantile(samples, count, 0.5);
}

static void open_model(void) { model = backend_open(&asked.job); }

static void run(void) { backend_run(model, &asked.job, NULL); }

// The runtime plans its memory in the first run, and allocates that plan in the second.
static void open_and_warm_up(void) {
  double sum;
  open_model();
  backend_run(model, &asked.job, &sum);
  run();
  print("checksum", sum);
}

static void use_once(void) {
  open_model();
  run();
  backend_close(model);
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

static void wake(void) {
  double anonymous = status_bytes("RssAnon:"), ready = time_once(open_model);
  print("seconds", ready);
  print("added_bytes", status_bytes("RssAnon:") - anonymous);
  print("answer_seconds", ready + time_once(run));
}

static int evict(const char *path, const struct stat *status, int kind) {
  (void)status;
  int file = kind == FTW_F ? open(path, O_RDONLY) : -1;
  if (file >= 0 && (fdatasync(file) || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) || close(file)))
    die(path, "cannot take it out of the page cache");
  return 0;
}

// The kernel keeps what a process has mapped, so the one that measures ends before the next peer starts.
static void wake_cold(void) {
  const char *paths[] = {asked.job.plugin, asked.job.runtime, asked.job.model, asked.job.cache_dir};
  for (size_t i = 0; i < sizeof paths / sizeof *paths && paths[i]; i++) ftw(paths[i], evict, 4);
  pid_t pid = fork();
  if (pid == 0) {
    wake();
    _exit(fflush(stdout));
  }
  int status;
  if (waitpid(pid, &status, 0) != pid || status != 0) die("child", "failed");
}

static void time_runs(double seconds) { print("seconds", median_time(run, seconds)); }

// The digest has 24 bits, so that it is printed exactly.
static void warm_up_decoder(void) {
  open_and_warm_up();
  uint32_t digest = 0;
  const unsigned char *bytes = asked.job.buffer.data;
  for (size_t i = 0; i < asked.job.buffer.size_bytes; i++) digest = (digest ^ bytes[i]) * 16777619;
  print("digest", digest >> 8);
  print("resident_bytes", status_bytes("VmRSS:"));
  print("peak_bytes", status_bytes("VmHWM:"));
}

static void time_tokens(double seconds) { print("runs_per_second", 1 / median_time(run, seconds)); }

static void hand_over(void) { backend_hand_over(model); }

static void time_hand_overs(double seconds) {
  size_t count = 0;
  for (double end = now() + seconds; count < MAX_SAMPLES && (count < HAND_OVERS || now() < end);
       backend_await(model))
    samples[count++] = time_once(hand_over);
  print("seconds", quantile(samples, count, 0.999));
}

static void instances(void) { measure_instances(&asked.job); }

static void forks(void) { measure_forks(&asked.job); }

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
      {"wake", wake, NULL},
      {"wake-cold", wake_cold, NULL},
      {"steady", open_and_warm_up, time_runs},
      {"concurrent", warm_up_callers, time_callers},
      {"paced", open_and_warm_up, time_paced_runs},
      {"decode", warm_up_decoder, time_tokens},
      {"hand-over", open_and_warm_up, time_hand_overs},
      {"instances", instances, NULL},
      {"forks", forks, NULL},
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
