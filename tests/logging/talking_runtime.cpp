// A library that prints, or ends the process, in the way that $EBB_TEST_ACT names.

#include <sys/uio.h>
#include <syslog.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "../linking/self_check.h"

static void print_in_every_way() {
  printf("printf %d %s %.1f\n", 1, "two", 3.0);
  std::cout << "cout " << 4 << std::endl;
  fprintf(stderr, "in ");
  printf("pie%s", "ce");
  putchar('s');
  puts("");
  dprintf(STDERR_FILENO, "dprintf %d\n", 5);
  const iovec pieces[] = {{(void *)"wri", 3}, {(void *)"tev\n", 4}};
  if (writev(STDOUT_FILENO, pieces, 2) != 7) abort();
  errno = ENOENT;
  perror("perror");
  syslog(LOG_ERR, "syslog %d", 6);
  for (int line : {1, 2}) {
    printf("Schema error: Trying to register schema with name Abs from file a.cc line 1, ");
    printf("but it is already registered from file a.cc line %d\n", line);
  }
  printf("unfinished");
}

static void throw_up() { throw std::runtime_error("the reason"); }

static void throw_on_many_threads() {
  std::atomic<int> absent = 4;
  std::vector<std::thread> threads;
  for (int i = absent; i > 0; i--) {
    threads.emplace_back([&] {
      for (absent--; absent;) std::this_thread::yield();
      throw_up();
    });
  }
  threads[0].join();
}

// The system's own `pthread_create` makes a thread that is in no capsule. The host passes its address.
static void abort_on_a_foreign_thread() {
  const auto create = (decltype(&pthread_create))std::stoull(getenv("EBB_TEST_PTHREAD_CREATE"));
  pthread_t thread;
  create(
      &thread, nullptr, [](void *) -> void * { fputs("the reason\n", stderr), abort(); }, nullptr);
  pause();
}

__attribute__((constructor)) static void construct() {
  if (getenv("EBB_TEST_ACT") == std::string("constructor")) throw_up();
}

static const char *check(void) {
  const std::string act = getenv("EBB_TEST_ACT");
  if (act == "print") return print_in_every_way(), nullptr;
  for (int i = 0; i < 20; i++) printf("queued %d\n", i);
  if (act == "throw") throw_up();
  if (act == "noexcept") []() noexcept { throw_up(); }();
  if (act == "assert") assert(!"the reason");
  if (act == "raise") printf("the reason"), raise(SIGABRT);
  if (act == "exit") puts("the reason"), exit(3);
  if (act == "worker") std::thread(throw_up).join();
  if (act == "workers") throw_on_many_threads();
  if (act == "foreign") abort_on_a_foreign_thread();
  return "0.0 failed: it is still alive";
}
