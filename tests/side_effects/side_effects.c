// Process-wide settings are the host's. The Rust side watches this host's system calls too.

#include <fcntl.h>
#include <fenv.h>
#include <glob.h>
#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <xmmintrin.h>

#include "harness.h"

#define FLUSH_DENORMALS 0x8040
#define EXCEPTION_FLAGS 0x3f

typedef struct settings {
  char environment[16 * KIB];
  char locale[256];
  struct {
    void *handler;
    int flags, blocked;
  } signals[NSIG];
  void *signal_stack;
  unsigned vector_mode;
  int rounding, no_huge_pages;
} settings;

static settings expected;

static void read_settings(settings *now) {
  memset(now, 0, sizeof *now);
  char *end = now->environment;
  for (char **entry = environ; *entry; entry++) {
    CHECK(strlen(*entry) < (size_t)(now->environment + sizeof now->environment - end));
    end = stpcpy(end, *entry) + 1;
  }
  snprintf(now->locale, sizeof now->locale, "%s", setlocale(LC_ALL, NULL));
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    // libc refuses the numbers that it reserves.
    if (sigaction(number, NULL, &action) != 0) continue;
    now->signals[number].handler = action.sa_handler;
    now->signals[number].flags = action.sa_flags;
    now->signals[number].blocked = sigismember(&blocked, number);
  }
  stack_t stack;
  CHECK(sigaltstack(NULL, &stack) == 0);
  now->signal_stack = stack.ss_sp;
  now->vector_mode = _mm_getcsr() & ~EXCEPTION_FLAGS;
  now->rounding = fegetround();
  now->no_huge_pages = prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0);
}

static void check_settings(const char *after) {
  static settings now;
  read_settings(&now);
#define SAME(field) \
  if (memcmp(&now.field, &expected.field, sizeof now.field) != 0) FAIL("%s changed %s", after, #field)
  SAME(environment);
  SAME(locale);
  SAME(signals);
  SAME(signal_stack);
  SAME(vector_mode);
  SAME(rounding);
  SAME(no_huge_pages);
}

#define WATCH(call) \
  call;             \
  check_settings(#call)

static void ignore(int number) { (void)number; }

// Argument: "default", or "audio" for a host that flushes denormals and has set other things too.
SCENARIO(leaves_settings_alone) {
  CHECK(!getenv("CI") && !getenv("ORT_DISABLE_TELEMETRY"));
  if (strcmp(arguments[0], "audio") == 0) {
    _mm_setcsr(_mm_getcsr() | FLUSH_DENORMALS);
    CHECK(fesetround(FE_TOWARDZERO) == 0 && prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    signal(SIGPIPE, ignore);
    signal(SIGUSR1, ignore);
  }
  read_settings(&expected);
  check_settings("nothing");
  take_baseline();
  WATCH(void *plugin = open_plugin());
  WATCH(ebb_engine engine = start_engine(2));
  WATCH(ebb_model iris = load_model(engine, iris_path()));
  WATCH(check_iris(iris));
  WATCH(ebb_model minilm = load_model(engine, model_path("minilm")));
  WATCH(check_minilm_throws(minilm));
  WATCH(check_minilm(minilm));
  WATCH(finish(plugin, engine));
}

// The host's handlers must not run on a worker, except its crash handler.
CASE(workers_are_named_and_block_only_asynchronous_signals) {
  open_plugin();
  check_minilm(load_model(start_engine(3), model_path("minilm")));
  glob_t threads;
  CHECK(glob(runtime_file("task/*/status"), 0, NULL, &threads) == 0);
  int workers = 0;
  for (size_t i = 0; i < threads.gl_pathc; i++) {
    char status[4096] = "";
    CHECK(read(open(threads.gl_pathv[i], O_RDONLY), status, sizeof status - 1) > 0);
    if (!strstr(status, "Name:\tebb-worker\n")) continue;
    workers++;
    unsigned long long blocked = strtoull(strstr(status, "SigBlk:") + strlen("SigBlk:"), NULL, 16);
#define BLOCKED(number) (blocked >> (number - 1) & 1)
    CHECK(BLOCKED(SIGINT) && BLOCKED(SIGTERM) && BLOCKED(SIGALRM) && BLOCKED(SIGCHLD) && BLOCKED(SIGUSR1));
    CHECK(!BLOCKED(SIGSEGV) && !BLOCKED(SIGBUS) && !BLOCKED(SIGILL) && !BLOCKED(SIGFPE));
  }
  CHECK_INT(workers, ==, 2);
}

// The control for the trace: one socket, which is never connected, one file and one child.
SCENARIO(noisy) {
  CHECK(socket(AF_UNIX, SOCK_DGRAM, 0) >= 0);
  CHECK(open("note", O_CREAT | O_WRONLY, 0600) >= 0);
  pid_t child;
  if (forked(&child)) _exit(0);
  CHECK_INT(outcome_of(child), ==, 0);
}
