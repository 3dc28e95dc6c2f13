// What a helper takes from its host, and what it leaves.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "isolation.hpp"

static std::string target_of(const std::string &link) {
  char target[4096];
  return {target, size_t(std::max(readlink(link.c_str(), target, sizeof target), ssize_t{0}))};
}

static void check_a_crash_and_recovery() {
  const ebb_model divide = load(generated("divide")), iris = load(iris_path());
  RUN_FAILS(EBB_CRASHED, "SIGFPE", divide, nullptr, Integers({1}, INT64_MIN).as("a"),
            Integers({1}, -1).as("b"));
  check_iris(iris);
  kill_helper();
  FAILS(EBB_CRASHED, "SIGKILL", trim, engine);
  check_iris(iris);
}

ENGINE_CASE(the_helper_dies_with_a_host_that_is_killed) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  end_cycle();
  int report[2];
  CHECK(pipe(report) == 0);
  pid_t host, helper;
  if (forked(&host)) {
    begin_cycle();
    helper = helper_of(engine);
    // This child keeps the helper's sockets open.
    if (pid_t heir; forked(&heir)) {
      close(report[1]);
      setpgid(0, getppid());
      pause();
    }
    const ebb_model endless = load(generated("endless"));
    CHECK(write(report[1], &helper, sizeof helper) == sizeof helper);
    run(endless, Floats({4}, 0).as("x"));
  }
  setpgid(host, host);
  CHECK(read(report[0], &helper, sizeof helper) == sizeof helper);
  sleep_ms(100);
  CHECK(kill(helper, SIGSTOP) == 0 && kill(host, SIGKILL) == 0);
  CHECK_INT(outcome_of(host), ==, 128 + SIGKILL);
  CHECK_INT(outcome_of(helper), ==, 128 + SIGKILL);
  CHECK(kill(-host, SIGKILL) == 0 && wait(nullptr) > 0);
  close(report[0]);
  close(report[1]);
  begin_cycle();
}

CASE(the_helper_outlives_the_threads_that_started_it) {
  touch_pool();
  host_thread thread = thread_with_stack(512 * KIB);
  const auto briefly = [&](void (*work)()) {
    spawn(
        &thread, [](void *body) -> void * { return reinterpret_cast<void (*)()>(body)(), nullptr; },
        reinterpret_cast<void *>(work));
    join(&thread);
    sleep_ms(50);
  };
  briefly([] { free(strdup("an arena")); });
  take_baseline();
  briefly([] { begin_cycle(); });
  check_iris(load(iris_path()));
  replace_helper();
  briefly([] { OK(trim, engine); });
  check_iris(load(iris_path()));
  end_cycle();
}

ENGINE_CASE(the_helper_inherits_no_descriptor_and_leaves_no_file) {
  write_file("secret", "");
  const int secret = open("secret", O_RDONLY), high = fcntl(secret, F_DUPFD, 900);
  CHECK(high >= 900);
  const size_t shared_files = list_folder("/dev/shm").size();
  OK(shutdown, engine);
  engine = start(engine_options());
  check_a_crash_and_recovery();
  const std::string folder = runtime_file("fd/");
  for (const std::string &number : list_folder(folder)) {
    const std::string target = target_of(folder + number);
    for (const char *own : {"0", "1", "2"}) CHECK(target != target_of(std::string("/proc/self/fd/") + own));
    CHECK(!has(target, "secret"));
  }
  CHECK(list_folder(".").size() == 1 && list_folder("/dev/shm").size() <= shared_files);
  close(secret);
  close(high);
}

ENGINE_CASE(a_host_may_have_closed_its_standard_streams) {
  end_cycle();
  const int saved[] = {fcntl(0, F_DUPFD, 100), fcntl(1, F_DUPFD, 100), fcntl(2, F_DUPFD, 100)};
  for (int fd : {0, 1, 2}) close(fd);
  begin_cycle();
  check_a_crash_and_recovery();
  const bool are_free = fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0;
  for (int fd : {0, 1, 2}) dup2(saved[fd], fd), close(saved[fd]);
  CHECK(are_free);
}

ENGINE_CASE(a_host_may_ignore_sigchld) {
  signal(SIGCHLD, SIG_IGN);
  restart();
  check_a_crash_and_recovery();
}

ENGINE_CASE(a_host_may_collect_every_child) {
  static std::atomic<bool> is_done;
  signal(SIGCHLD, [](int) {
    const int saved = errno;
    while (waitpid(-1, nullptr, WNOHANG | __WALL) > 0) continue;
    errno = saved;
  });
  helpers[0].start([] {
    while (!is_done) waitpid(-1, nullptr, __WALL);
  });
  for (int round = 0; round < 5; round++) check_a_crash_and_recovery();
  is_done = true;
  OK(shutdown, engine);
  helpers[0].finish();
  engine = start(engine_options());
}

// A fork would have to copy the page tables, and would then write-protect each of the host's pages.
ENGINE_CASE(a_host_of_ten_gibibytes_is_not_copied) {
  const size_t size = 10 * KIB * MIB, stride = 2 * MIB;
  auto *large = static_cast<volatile char *>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  CHECK(large != MAP_FAILED && madvise(const_cast<char *>(large), size, MADV_NOHUGEPAGE) == 0);
  const auto faults_of_writing = [&] {
    rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    for (size_t at = 0; at < size; at += stride) large[at] = 1;
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  CHECK_INT(faults_of_writing(), >=, size / stride);
  check_a_crash_and_recovery();
  CHECK_INT(faults_of_writing(), <, size / stride / 10);
  CHECK_INT(peak_rss(), <, 100 * MIB);
  munmap(const_cast<char *>(large), size);
}

// It may then send its helper no signal. Only root can change its user.
ENGINE_CASE(a_host_that_has_changed_its_user_still_ends_its_helper) {
  const ebb_model endless = load(generated("endless"));
  const ebb_engine idle = start(engine_options());
  CHECK(getuid() != 0 || setresuid(65534, 65534, 65534) == 0);
  const auto options = timeout_of(20);
  RUN_FAILS(EBB_TIMED_OUT, "helper was ended", endless, &options, Floats({4}, 0).as("x"));
  OK(shutdown, idle);
  OK(shutdown, engine);
  CHECK(wait(nullptr) < 0);
  _exit(0);
}

ENGINE_CASE(signals_for_the_hosts_group_miss_the_helper) {
  end_cycle();
  CHECK(setpgid(0, 0) == 0);
  signal(SIGINT, [](int) {});
  begin_cycle();
  const pid_t helper = helper_of(engine);
  CHECK(kill(0, SIGINT) == 0);
  check_iris(load(iris_path()));
  CHECK_INT(helper_of(engine), ==, helper);
}

ENGINE_CASE(the_child_of_a_fork_leaves_the_helper_alone) {
  const ebb_model iris = load(iris_path());
  pid_t child;
  if (forked(&child)) {
    RUN_FAILS(EBB_FORKED, "fork", iris, nullptr, iris_input());
    const ebb_engine own = start(engine_options());
    check_iris(load_model(own, iris_path()));
    OK(shutdown, own);
    exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
  check_iris(iris);
}

ENGINE_CASE(a_helper_starts_again_after_the_plugins_file_has_gone) {
  end_cycle();
  write_file("libebb.so", read_file(required_env("EBB_PLUGIN")));
  plugin = open_plugin_at("./libebb.so");
  engine = start(engine_options());
  CHECK(unlink("libebb.so") == 0 && chdir("/") == 0);
  check_a_crash_and_recovery();
  ebb_engine another;
  FAILS(EBB_IO, "load the plugin again", start, nullptr, &another);
}

static long shared_bytes_of(const std::string &status_file) {
  const std::string status = read_file(status_file);
  return atol(status.c_str() + status.find("RssShmem:") + strlen("RssShmem:")) * KIB;
}

ENGINE_CASE(a_tensor_in_a_region_is_not_copied) {
  const int64_t count = 25'000'000 / sizeof(float);
  ebb_region region;
  void *data;
  OK(create_region, engine, count * sizeof(float), &region, &data);
  static_cast<float *>(data)[count - 1] = 7;
  const ebb_input input{"x", {EBB_FLOAT32, 1, &count, data, count * sizeof(float)}, {}};
  const ebb_model total = load(generated("total"));
  for (int round = 0; round < 2; round++, replace_helper()) {
    CHECK(is_filled(tensor_of(run(total, input), "y"), 1, 7));
    // The host has touched one page of it, and the helper has taken no memory for it.
    CHECK_INT(shared_bytes_of("/proc/self/status"), <, 4 * MIB);
    CHECK_INT(shared_bytes_of(runtime_file("status")), >, 20 * MIB);
    CHECK_INT(anonymous(), <, 25'000'000);
  }
  OK(release_region, region);
  FAILS(EBB_INVALID_HANDLE, "", release_region, region);
  CHECK_INT(count_mappings("memfd:ebb"), ==, 0);
}
