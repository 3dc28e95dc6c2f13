// `submit` and `poll` allocate nothing and never sleep, even while other threads hold the engine's locks.
// tests/runs/signals.cpp shows that they wait for no lock by spinning either.
//
// The kernel traps every system call of the audio thread but two that cannot sleep. A thread that is in no
// call has only libc to allocate from, and this program stands in for that.

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "engine.hpp"

static thread_local bool is_audio_thread;
static std::atomic<long> allocations, forbidden_calls;

extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static void note() { allocations += is_audio_thread; }
void *malloc(size_t size) noexcept { return note(), __libc_malloc(size); }
void *calloc(size_t count, size_t size) noexcept { return note(), __libc_calloc(count, size); }
void *realloc(void *block, size_t size) noexcept { return note(), __libc_realloc(block, size); }
void free(void *block) noexcept { note(), __libc_free(block); }
int posix_memalign(void **block, size_t alignment, size_t size) noexcept {
  note();
  return (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
}

// Allows waking a futex, reading `fd`, and returning from the trap's handler.
static void forbid_sleep(int fd) {
  CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
  signal(SIGSYS, [](int) { forbidden_calls++; });
  const auto load = [](uint32_t offset) -> sock_filter { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); };
  const auto if_is = [](uint32_t value, uint8_t then_skip, uint8_t else_skip) -> sock_filter {
    return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then_skip, else_skip);
  };
  sock_filter rules[] = {
      load(offsetof(seccomp_data, nr)),
      if_is(SYS_rt_sigreturn, 6, 0),
      if_is(SYS_futex, 0, 2),
      load(offsetof(seccomp_data, args[1])),
      if_is(FUTEX_WAKE_PRIVATE, 3, 4),
      if_is(SYS_read, 0, 3),
      load(offsetof(seccomp_data, args[0])),
      if_is(fd, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
  };
  const sock_fprog program{COUNT(rules), rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  is_audio_thread = true;
}

// What the audio thread has seen. It cannot print.
struct Seen {
  long ended, pending, busy, failed, stale, other;
};

static void play(ebb_binding binding, Integers &index, Seen &seen) {
  ebb_error error;
  for (int block = 0; block < 600; block++) {
    // Every third index is out of range, so that `poll` has a message to pass on.
    index.data[0] = block % 3 ? 1 : 7;
    seen.other += ebb->submit(binding, &error) != EBB_OK;
    // If the run has ended already, this starts another.
    seen.busy += ebb->submit(binding, &error) == EBB_BUSY;
    ebb_status status;
    while ((status = ebb->poll(binding, &error)) == EBB_PENDING) seen.pending++;
    (status == EBB_OK ? seen.ended : status == EBB_RUN_FAILED ? seen.failed : seen.other)++;
    seen.stale += ebb->poll({binding.id + 1}, &error) == EBB_INVALID_HANDLE;
  }
}

// The audio thread can never end, so there is no baseline to come back to.
CASE(submit_and_poll_allocate_nothing_and_never_sleep) {
  begin_cycle();
  const ebb_model model = load(generated("gather"));
  Integers index({1}, 0);
  const ebb_binding binding = Bind{{index.as("i")}, {}, EBB_BIND_BACKGROUND}.to(model);
  int fd;
  OK(binding_descriptor, binding, &fd);

  Seen seen{};
  long allocated = -1, forbidden = -1;
  std::atomic<bool> is_done{false};
  helpers[0].spawn();
  helpers[0].start([&] {
    forbid_sleep(fd);
    play(binding, index, seen);
    allocated = allocations, forbidden = forbidden_calls;
    // Both guards can go off.
    void *volatile block = malloc(1);
    free(block);
    usleep(1);
    for (is_done = true; is_done;) continue;
  });
  const Integers other({1}, 0);
  while (!is_done) {
    const ebb_binding rival = Bind{{other.as("i")}, {}, EBB_BIND_BACKGROUND}.to(model);
    OK(submit, rival);
    ebb->poll(binding, nullptr);
    OK(release_binding, rival);
    OK(trim, engine);
    logged.clear();
  }
  CHECK_INT(allocated, ==, 0);
  CHECK_INT(forbidden, ==, 0);
  CHECK(allocations > 0 && forbidden_calls > 0);
  CHECK(seen.ended == 400 && seen.failed == 200 && seen.stale == 600 && seen.other == 0);
  CHECK(seen.pending > 0 && seen.busy > 0);
  _exit(0);
}
