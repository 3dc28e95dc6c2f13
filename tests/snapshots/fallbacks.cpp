// Where a snapshot would be wrong or unsafe, the model loads without one, and the log says why.

#include <sys/auxv.h>
#include <sys/syscall.h>

#include <cerrno>
#include <climits>

#include "snapshots.hpp"

// Stand-ins for libc's functions, which can play another system and which watch the protections.

static bool is_secure;
// How many more mappings at a fixed address there is room for.
static int room = INT_MAX;
static std::atomic<int> writable_code;

extern "C" unsigned long __getauxval(unsigned long);
extern "C" unsigned long getauxval(unsigned long type) {
  return type == AT_SECURE ? is_secure : __getauxval(type);
}

extern "C" void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  writable_code += protection & PROT_WRITE && protection & PROT_EXEC;
  if (flags & MAP_FIXED_NOREPLACE && room-- <= 0) return errno = ENOMEM, MAP_FAILED;
  return reinterpret_cast<void *>(syscall(SYS_mmap, address, size, protection, flags, fd, offset));
}
extern "C" void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

extern "C" int mprotect(void *address, size_t size, int protection) {
  writable_code += protection & PROT_WRITE && protection & PROT_EXEC;
  return syscall(SYS_mprotect, address, size, protection);
}

// For what changes the environment, or fills the stack or libc's heap. The child has an engine too.
static void in_child(void (*body)()) {
  end_cycle();
  pid_t child;
  if (forked(&child)) {
    begin_cycle();
    body();
    _exit(0);
  }
  CHECK_INT(outcome_of(child), ==, 0);
  begin_cycle();
}

ENGINE_CASE(unseeded_models_draw_anew_at_each_start) {
  for (const std::string &path :
       {generated("unseeded"), generated("unseeded", ".ort"), generated("unseeded_in_branch"),
        generated("unseeded_in_function"), generated("unseeded_dropout")}) {
    const std::string first = draw(wake(WITHOUT, path, "random operator with no seed"));
    CHECK(draw(wake(WITHOUT, path, "random operator with no seed")) != first);
  }
  CHECK(snapshots().empty());
}

ENGINE_CASE(a_profiler_needs_a_load) {
  restored(iris_path());
  auto options = snapshotted();
  options.profile_prefix = "profile";
  const ebb_model model = wake(WITHOUT, iris_path(), "to write a profile", options);
  check_iris(model);
  char path[4096];
  OK(end_profiling, model, path, sizeof path);
  CHECK(has(read_file(path), "model_run"));
}

ENGINE_CASE(some_settings_need_a_load) {
  const std::pair<ebb_pair, const char *> settings[] = {
      {{"session.optimized_model_filepath", "saved.onnx"}, "a profile or a model"},
      {{"session.model_external_initializers_file_folder_path", "."}, "use data_dir"}};
  for (const auto &[setting, reason] : settings) {
    auto options = snapshotted();
    options.settings = &setting;
    options.setting_count = 1;
    check_iris(wake(WITHOUT, iris_path(), reason, options));
  }
  CHECK(!read_file("saved.onnx").empty());
}

ENGINE_CASE(a_provider_needs_a_load) {
  const ebb_provider providers[] = {{"absent", nullptr, 0}, {"cpu", nullptr, 0}};
  auto options = snapshotted();
  options.providers = providers;
  options.provider_count = COUNT(providers);
  auto of_engine = engine_options();
  of_engine.isolation = EBB_OWN_PROCESS;
  check_iris(wake(WITHOUT, iris_path(), "only for the CPU", options, of_engine));
}

ENGINE_CASE(a_locale_cannot_be_saved_and_the_prepared_entry_stays) {
  in_child([] {
    const auto identity = [] {
      struct stat graph;
      CHECK(visit().size() == 1 && stat(("cache/" + visit()[0].name + "/model.onnx").c_str(), &graph) == 0);
      return graph.st_mtim.tv_nsec;
    };
    load(generated("lower_case"), cached());
    const long before = identity();
    CHECK(info_of(wake(WITHOUT, generated("lower_case"), "has opened a locale")).prepared);
    CHECK_INT(identity(), ==, before);
  });
}

ENGINE_CASE(none_is_made_in_a_read_only_cache) {
  CHECK(mkdir("cache", 0555) == 0);
  check_iris(wake(WITHOUT, iris_path(), "cannot be written"));
  CHECK(list_folder("cache").empty());
}

ENGINE_CASE(weights_are_copied_into_one_only_within_the_limit) {
  in_child([] {
    // With this no model is prepared.
    setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1", 1);
    auto options = snapshotted();
    options.weights = EBB_WEIGHTS_MAP;
    options.memory_limit = 75 * MIB;
    check_minilm(wake(WITHOUT, model_path("minilm"), "would have to be copied", options));
  });
}

// Argument: the library of the operator Triple.
ENGINE_SCENARIO(with_an_operator_library) {
  auto options = snapshotted();
  options.operator_libraries = arguments;
  options.operator_library_count = 1;
  const ebb_model model = wake(WITHOUT, generated("custom"), "an operator library", options);
  CHECK(is_filled(tensor_of(run(model, Floats({4}, 1).as("x")), "y"), 4, 3));
}

ENGINE_CASE(a_variable_that_the_runtime_reads_is_obeyed) {
  in_child([] {
    // These only switch off its telemetry.
    setenv("CI", "true", 1);
    setenv("GITHUB_ACTIONS", "true", 1);
    restored(iris_path());
    setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1", 1);
    check_iris(wake(WITHOUT, iris_path(), "\"ORT_LOAD_CONFIG_FROM_MODEL\" is set"));
  });
}

ENGINE_CASE(a_taken_address_is_left_alone) {
  const ebb_model first = restored(iris_path());
  const ebb_engine own = engine;
  char *const address = reinterpret_cast<char *>(engine_info_of(engine).modules[0].base);
  const Woken second = start_with(iris_path(), snapshotted(), engine_options());
  CHECK(second.way == WITHOUT && has(logged, "is taken") && info_of(second.model).prepared);
  check_iris(second.model);
  check_iris(first);
  OK(shutdown, own);

  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  CHECK(mmap(address, 4096, PROT_READ | PROT_WRITE, flags, -1, 0) == address);
  strcpy(address, "the host's");
  check_iris(wake(WITHOUT, iris_path(), "is taken"));
  CHECK(strcmp(address, "the host's") == 0 && munmap(address, 4096) == 0);
  check_iris(wake(RESTORED, iris_path()));
}

// The mappings fail in turn: a sample of them as one is made, and then each as it is restored.
ENGINE_CASE(a_small_address_space_has_no_room) {
  const std::string path = generated("chain");
  for (const int steps : {7, 1}) {
    int failures = 0;
    for (Way way = WITHOUT; way == WITHOUT; failures++) {
      room = failures < 8 ? failures : failures * steps;
      OK(shutdown, engine);
      const Woken woken = start_with(path, snapshotted(), engine_options());
      way = woken.way;
      CHECK(way != WITHOUT || has(logged, "the address space has no room"));
      CHECK(is_filled(tensor_of(run(woken.model, Floats({1, 16}, 1).as("x")), "y"), 16, 16 * 16 * 16 * 16));
      restart();
    }
    CHECK_INT(failures, >, 6);
  }
}

ENGINE_CASE(a_set_user_id_process_neither_uses_nor_makes_one) {
  auto of_engine = engine_options();
  of_engine.runtime_path = required_env("EBB_RUNTIME");
  restored(iris_path());
  is_secure = true;
  check_iris(wake(WITHOUT, iris_path(), "set-user-id", snapshotted(), of_engine));
  check_heavy(wake(WITHOUT, generated("heavy1"), "set-user-id", snapshotted(), of_engine), 1);
  CHECK_INT(snapshots().size(), ==, 1);
}

ENGINE_CASE(what_others_can_write_is_not_used) {
  umask(0);
  load(iris_path(), cached());
  restored(iris_path());
  for (const std::string &path :
       {std::string("cache"), in_snapshot(), in_snapshot("image"), in_snapshot("manifest")}) {
    struct stat before;
    CHECK(stat(path.c_str(), &before) == 0);
    for (const mode_t bit : {S_IWGRP, S_IWOTH}) {
      CHECK(chmod(path.c_str(), before.st_mode | bit) == 0);
      check_iris(wake(WITHOUT, iris_path(), "others can write"));
    }
    CHECK(chmod(path.c_str(), before.st_mode) == 0);
    // Only root can give a file away.
    if (chown(path.c_str(), 12345, -1) == 0) {
      check_iris(wake(WITHOUT, iris_path(), "another user"));
      CHECK(chown(path.c_str(), before.st_uid, -1) == 0);
    }
    check_iris(wake(RESTORED, iris_path()));
  }
}

ENGINE_CASE(no_page_is_both_writable_and_executable) {
  check_iris(restored(iris_path()));
  CHECK(count_mappings("/image") > 0 && count_mappings(" rwx") == 0 && writable_code == 0);
  // The stand-in does see the plugin's calls.
  room = 0;
  wake(WITHOUT, iris_path());
}

static void __attribute__((noinline)) fill_the_stack(const std::string &text) {
  volatile char stack[512 * KIB];
  for (size_t i = 0; i < sizeof stack; i++) stack[i] = text[i % text.size()];
}

ENGINE_CASE(it_holds_nothing_of_the_host) {
  in_child([] {
    const std::string secret = "hush9q7w";
    for (const char *name : {"SECRET", "HOME", "USER", "TMPDIR", "TZ"}) setenv(name, secret.c_str(), 1);
    setenv("LD_LIBRARY_PATH", ("/" + secret).c_str(), 1);
    std::vector<char *> blocks;
    for (size_t size = 16; size < 64 * KIB; size += size / 8) {
      blocks.push_back(static_cast<char *>(malloc(size)));
      for (size_t i = 0; i < size; i++) blocks.back()[i] = secret[i % secret.size()];
    }
    for (char *block : blocks) free(block);
    fill_the_stack(secret);
    wake(MADE, generated("heavy1"));
    const std::string image = read_file(in_snapshot("image"));
    CHECK(has(image, "MatMul") && !has(image, secret) && !has(read_file(in_snapshot("manifest")), secret));
  });
}
