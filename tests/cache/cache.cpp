// Prepared models: the key, listing and pruning, and that whatever goes wrong ends in right answers.

#include <asm/prctl.h>
#include <cpuid.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "cache.hpp"

ENGINE_CASE(list_and_prune) {
  CHECK(visit().empty());
  use();
  const ebb_model model = load(generated("heavy1"), cached());
  CHECK(info_of(model).prepared && memory_of(model).mapped_bytes >= 16 * MIB &&
        memory_of(model).live_bytes < 8 * MIB);
  const std::vector<Entry> entries = visit();
  CHECK_INT(entries.size(), ==, 1);
  CHECK(entries[0].state == EBB_CACHE_VALID && has(entries[0].source, "/heavy1.onnx"));
  CHECK(!entries[0].runtime_version.empty() && has(required_env("EBB_RUNTIME"), entries[0].runtime_version));
  CHECK(entries[0].size_bytes >= 16 * MIB && labs(entries[0].last_used - time(nullptr)) < 200);

  sleep_ms(1100);  // last_used counts seconds.
  use(generated("heavy2"), 2);
  CHECK(has(visit()[0].source, "heavy2"));
  sleep_ms(1100);
  use();
  CHECK(has(visit()[0].source, "heavy1"));

  // What is not Ebb's is neither listed nor removed.
  CHECK(mkdir("cache/photos", 0755) == 0);
  write_file("cache/notes.txt", "mine");
  CHECK_INT(visit(EBB_CACHE_VALID).size(), ==, 2);
  visit(EBB_CACHE_BROKEN);
  CHECK_INT(list_folder("cache").size(), ==, 2);
  check_heavy(model, 1);
}

ENGINE_CASE(the_key_covers_options) {
  use();
  const ebb_pair setting{"session.disable_prepacking", "1"};
  const ebb_number dimension{"batch", 2};
  std::vector<ebb_model_options> variants(3, cached());
  variants[0].optimization = EBB_OPTIMIZE_BASIC;
  variants[1].settings = &setting;
  variants[1].setting_count = 1;
  variants[2].dimensions = &dimension;
  variants[2].dimension_count = 1;
  for (const ebb_model_options &options : variants) use(generated("heavy1"), 1, options);
  CHECK_INT(count(EBB_CACHE_VALID), ==, 4);

  const ebb_pair two[] = {{"a", "x"}, {"b", "y"}}, one_like_them{"a", "x s1:b y"};
  for (const size_t count : {1, 2}) {
    auto options = cached();
    options.settings = count == 1 ? &one_like_them : two;
    options.setting_count = count;
    use(generated("heavy1"), 1, options);
  }
  CHECK_INT(count(EBB_CACHE_VALID), ==, 6);
}

// The processor is made to trap the instruction, and the handler answers with one bit changed.
static void answer_cpuid_with_other_vnni(int, siginfo_t *, void *interrupted) {
  greg_t *registers = static_cast<ucontext_t *>(interrupted)->uc_mcontext.gregs;
  CHECK(memcmp(reinterpret_cast<void *>(registers[REG_RIP]), "\x0f\xa2", 2) == 0);
  const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
  syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
  unsigned a, b, c, d;
  __cpuid_count(leaf, subleaf, a, b, c, d);
  syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
  registers[REG_RAX] = leaf == 7 && subleaf == 1 ? a ^ bit_AVXVNNI : a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

ENGINE_CASE(the_key_covers_the_processor) {
  auto options = cached();
  options.threads = 1;
  use(generated("heavy1"), 1, options);
  struct sigaction action = {};
  action.sa_sigaction = answer_cpuid_with_other_vnni;
  action.sa_flags = SA_SIGINFO;
  CHECK(sigaction(SIGSEGV, &action, nullptr) == 0);
  const bool is_disguised = syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) == 0;  // Not every processor can.
  use(generated("heavy1"), 1, options);
  syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
  CHECK_INT(count(EBB_CACHE_VALID), ==, is_disguised ? 2 : 1);
}

ENGINE_CASE(settings_do_not_change_the_files_of_an_entry) {
  const ebb_pair settings[] = {{"session.optimized_model_external_initializers_file_name", "other.bin"},
                               {"session.optimized_model_external_initializers_file_name", "../shared.bin"},
                               {"session.save_model_format", "ORT"}};
  for (const ebb_pair &setting : settings) {
    auto options = cached();
    options.settings = &setting;
    options.setting_count = 1;
    CHECK(use(generated("heavy1"), 1, options));
    CHECK_INT(list_folder("cache").size(), ==, 1);
    CHECK_INT(read_file("cache/" + visit().at(0).name + "/weights.bin").size(), >=, 16 * MIB);
    visit(EBB_CACHE_VALID);
  }
}

// Some runtimes read back their own packed 4-bit weights wrongly.
ENGINE_CASE(prepared_answers_are_the_same_on_every_runtime) {
  const auto answer = [](const ebb_model_options &options) {
    const ebb_tensor y = tensor_of(run(load(generated("int4"), options), Floats({2, 96}, 1).as("x")), "y");
    return std::string(static_cast<const char *>(y.data), y.size_bytes);
  };
  long runtimes = 0;
  for (const std::string version : {"1.20.1", "1.22.1", "1.28.0", "1.32.0"}) {
    restart_on(version);
    const std::string plain = answer(sized<ebb_model_options>());
    if (answer(cached()) != plain || answer(cached()) != plain)
      FAIL("%s gives another answer", version.c_str());
    CHECK_INT(count(EBB_CACHE_VALID), ==, ++runtimes);  // Each has an entry of its own.
  }
}

ENGINE_CASE(a_changed_model_makes_its_entry_stale) {
  write_file("model.onnx", read_file(generated("heavy1")));
  use("model.onnx", 1);
  overwrite_unseen("model.onnx", read_file(generated("heavy2")));
  CHECK_INT(count(EBB_CACHE_STALE), ==, 1);
  use("model.onnx", 2);
  CHECK(use("model.onnx", 2));
  visit(EBB_CACHE_STALE);
  CHECK_INT(visit().size(), ==, 1);
  CHECK(unlink("model.onnx") == 0);
  CHECK_INT(count(EBB_CACHE_STALE), ==, 1);
}

ENGINE_CASE(changed_external_data_is_noticed) {
  write_file("model.onnx", read_file(generated("external1/model")));
  write_file("weights.bin", read_file(generated("external1/weights", ".bin")));
  use("model.onnx", 1);
  CHECK(use("model.onnx", 1));
  overwrite_unseen("weights.bin", read_file(generated("external2/weights", ".bin")));
  use("model.onnx", 2);
}

ENGINE_CASE(regions_and_bytes_of_equal_size_are_told_apart) {
  const std::string both = read_file(generated("heavy1")) + read_file(generated("heavy2"));
  const size_t size = both.size() / 2;
  write_file("both.bin", both);
  const int fd = open("both.bin", O_RDONLY);
  const auto options = cached();
  for (const int scale : {1, 2, 1, 2}) {
    ebb_model models[2];
    OK(load_fd, engine, fd, (scale - 1) * size, size, &options, &models[0]);
    OK(load_bytes, engine, both.data() + (scale - 1) * size, size, &options, &models[1]);
    for (ebb_model model : models) check_heavy(model, scale);
  }
  close(fd);
}

ENGINE_CASE(a_damaged_entry_is_replaced) {
  enum Damage { EMPTIED, HALVED, REMOVED };
  use();
  const std::string folder = "cache/" + visit().at(0).name + "/";
  for (const std::string &name : list_folder(folder)) {
    for (const Damage damage : {EMPTIED, HALVED, REMOVED}) {
      const std::string path = folder + name;
      const off_t size = read_file(path).size();
      if (size == 0) continue;
      CHECK((damage == REMOVED ? unlink(path.c_str())
                               : truncate(path.c_str(), damage == HALVED ? size / 2 : 0)) == 0);
      if (count(EBB_CACHE_BROKEN) != 1) FAIL("damage %d to %s went unnoticed", damage, name.c_str());
      use();
      CHECK(use());
      CHECK_INT(visit().size(), ==, 1);
    }
  }
}

// Runs `work` in a child with a plugin and an engine of its own.
static pid_t in_child(void (*work)()) {
  end_cycle();
  const pid_t child = fork();
  begin_cycle();
  if (child != 0) return child;
  work();
  _exit(0);
}

static int await(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, WUNTRACED) == child);
  return status;
}

ENGINE_CASE(processes_prepare_at_once) {
  end_cycle();
  int gate[2];
  CHECK(pipe(gate) == 0);
  pid_t children[3];
  for (pid_t &child : children) {
    if ((child = fork()) != 0) continue;
    begin_cycle();
    close(gate[1]);
    char nothing;
    CHECK(read(gate[0], &nothing, 1) == 0);
    use();
    _exit(0);
  }
  close(gate[0]);
  close(gate[1]);
  for (pid_t child : children) CHECK_INT(await(child), ==, 0);
  begin_cycle();
  CHECK(count(EBB_CACHE_VALID) == 1 && visit().size() == 1 && use());
}

static void limit_file_size(rlim_t bytes) {
  rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  CHECK(prlimit(runtime_process(), RLIMIT_FSIZE, &limit, nullptr) == 0);
}

ENGINE_CASE(a_writer_is_killed_in_mid_write) {
  const pid_t writer = in_child([] {
    // The kernel signals the write that passes the limit, which is a sure way to stop halfway.
    signal(SIGXFSZ, [](int) { raise(SIGSTOP); });
    limit_file_size(5 * MIB);
    use();
  });
  CHECK(WIFSTOPPED(await(writer)));
  visit(EBB_CACHE_WRITING);
  const long writing = count(EBB_CACHE_WRITING);
  CHECK(kill(writer, SIGKILL) == 0 && WIFSIGNALED(await(writer)));
  CHECK_INT(writing, ==, 1);
  CHECK_INT(count(EBB_CACHE_BROKEN), ==, 1);
  use();
  CHECK(use());
  visit(EBB_CACHE_BROKEN);
  CHECK(visit().size() == 1 && list_folder("cache").size() == 1);
}

// A limit on the size of files fails writes in the kernel, as a full disk does, and needs no privilege.
ENGINE_CASE(a_full_disk) {
  signal(SIGXFSZ, SIG_IGN);
  use();
  const rlim_t whole = read_file("cache/" + visit().at(0).name + "/weights.bin").size();
  visit(EBB_CACHE_VALID);
  for (const rlim_t room : {rlim_t{0}, rlim_t{100}, whole / 2, whole - 1}) {
    logged.clear();
    limit_file_size(room);
    const bool prepared = use();
    limit_file_size(RLIM_INFINITY);
    CHECK(!prepared && has(logged, "cache") && list_folder("cache").empty());
  }
  use();
  CHECK(use());
}

ENGINE_CASE(a_read_only_cache) {
  // Root too must obey the permissions.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2];
  CHECK(syscall(SYS_capget, &header, capabilities) == 0);
  capabilities[0].effective &= ~(1u << CAP_DAC_OVERRIDE);
  capabilities[0].permitted &= ~(1u << CAP_DAC_OVERRIDE);
  CHECK(syscall(SYS_capset, &header, capabilities) == 0);
  restart();

  use();
  const std::string entry = "cache/" + visit().at(0).name;
  for (const std::string &name : list_folder(entry)) CHECK(chmod((entry + "/" + name).c_str(), 0444) == 0);
  CHECK(chmod(entry.c_str(), 0555) == 0 && chmod("cache", 0555) == 0);
  const bool old_entry = use(), new_entry = use(generated("heavy2"), 2);
  CHECK(chmod(entry.c_str(), 0755) == 0 && chmod("cache", 0755) == 0);
  CHECK(old_entry && !new_entry && has(logged, "cache"));

  logged.clear();
  write_file("file", "not a folder");
  auto options = cached();
  options.cache_dir = "file";
  CHECK(!use(generated("heavy1"), 1, options) && has(logged, "cache"));
}
