#include "crowds.h"

#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../harness/harness.h"
#include "figures.h"

enum { INSTANCES = 20, WORKERS = 4, RUNS_OF_A_WORKER = 10 };

static void close_in_random_order(instance **open, int count) {
  srand48(getpid());
  for (; count > 0; count--) {
    instance **leaving = &open[lrand48() % count];
    backend_close(*leaving);
    *leaving = open[count - 1];
  }
}

void measure_instances(const job *job) {
  instance *open[INSTANCES];
  double seconds[INSTANCES], sum;
  long with_one = 0;
  take_baseline();
  for (int i = 0; i < INSTANCES; i++) {
    double start = now();
    open[i] = backend_open(job);
    seconds[i] = now() - start;
    backend_run(open[i], job, &sum);
    if (i == 0) with_one = take_snapshot().anonymous_bytes;
  }
  const snapshot with_all = take_snapshot();
  close_in_random_order(open, INSTANCES);
  if (backend_unloads) CHECK_BASELINE();

  double later_seconds = 0;
  for (int i = 1; i < INSTANCES; i++) later_seconds += seconds[i];
  print("checksum", sum);
  print("seconds", later_seconds / (INSTANCES - 1));
  // A figure must be positive, since it is averaged by its logarithm.
  print("bytes_each", fmax(1, (double)(with_all.anonymous_bytes - with_one) / (INSTANCES - 1)));
  print("threads", (double)with_all.threads);
}

static double proportional_bytes(pid_t process) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/smaps_rollup", process);
  return bytes_in(path, "Pss:");
}

// Gives a worker that has made its runs, and is stopped.
static pid_t fork_worker(instance *model, const job *job, double expected_sum) {
  const pid_t worker = fork();
  if (worker == 0) {
    for (int i = 0; i < RUNS_OF_A_WORKER; i++) {
      double sum;
      backend_run(model, job, &sum);
      if (sum != expected_sum) die("a worker", "its output differs from its parent's");
    }
    raise(SIGSTOP);
    _exit(0);
  }
  int status;
  if (worker < 0 || waitpid(worker, &status, WUNTRACED) != worker || !WIFSTOPPED(status))
    die("a worker", "failed");
  return worker;
}

void measure_forks(const job *job) {
  double sum, of_workers = 0;
  instance *model = backend_open(job);
  backend_run(model, job, &sum);
  const double alone = proportional_bytes(getpid());
  pid_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) workers[i] = fork_worker(model, job, sum);
  for (int i = 0; i < WORKERS; i++) of_workers += proportional_bytes(workers[i]);
  const double of_parent = proportional_bytes(getpid());
  for (int i = 0; i < WORKERS; i++) {
    kill(workers[i], SIGKILL);
    waitpid(workers[i], NULL, 0);
  }

  struct stat file;
  CHECK(stat(job->model, &file) == 0);
  print("checksum", sum);
  print("model_files", of_workers / (double)file.st_size);
  print("lone_processes", (of_workers + of_parent) / alone);
}
