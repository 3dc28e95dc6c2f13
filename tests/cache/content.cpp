// A model is known by its content: the same content has one entry, and other content never gets that entry.

#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "cache.hpp"

// A load through the cache, and what its progress shows.
struct Observed {
  bool hashed = false, saved = false;
  std::function<void(const ebb_progress &)> on_event = [](const ebb_progress &) {};

  ebb_model_options options() {
    ebb_model_options options = cached();
    options.progress_user = this;
    options.progress = [](void *user, const ebb_progress *event) {
      Observed &seen = *static_cast<Observed *>(user);
      seen.hashed |= event->stage == EBB_STAGE_SCAN && event->done_bytes > 0;
      seen.saved |= event->stage == EBB_STAGE_PREPARE;
      seen.on_event(*event);
    };
    return options;
  }
};

// Requires that a heavy model comes from an entry that was there already.
static Observed reuse(const std::string &path, int scale) {
  Observed seen;
  CHECK(use(path, scale, seen.options()) && !seen.saved);
  return seen;
}

static void copy(const std::string &from, const std::string &to) { write_file(to, read_file(from)); }

// A file that stays mapped for writing, with every page dirty, so that further stores leave its times alone.
class MappedFile {
 public:
  MappedFile(const std::string &path, const std::string &first) : size_(read_file(first).size()) {
    const int fd = open(path.c_str(), O_RDWR | O_CREAT, 0644);
    CHECK(ftruncate(fd, size_) == 0);
    bytes_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(bytes_ != MAP_FAILED && close(fd) == 0);
    store(first);
  }
  ~MappedFile() { munmap(bytes_, size_); }
  void store(const std::string &source) { memcpy(bytes_, read_file(source).data(), size_); }

 private:
  size_t size_;
  void *bytes_;
};

// A file on tmpfs, which goes with its descriptor.
struct MemoryFile {
  int fd = memfd_create("model", 0);
  std::string path = "/proc/self/fd/" + std::to_string(fd);
  ~MemoryFile() { close(fd); }
};

ENGINE_CASE(the_same_content_has_one_entry) {
  copy(generated("heavy1"), "model.onnx");
  use("model.onnx", 1);
  CHECK(chmod("model.onnx", 0400) == 0);
  reuse("model.onnx", 1);
  CHECK(link("model.onnx", "linked.onnx") == 0);
  reuse("linked.onnx", 1);
  copy("model.onnx", "copied.onnx");
  reuse("copied.onnx", 1);

  CHECK(unlink("model.onnx") == 0 && unlink("linked.onnx") == 0);
  CHECK(count(EBB_CACHE_VALID) == 1 && has(visit()[0].source, "/copied.onnx"));

  const std::string bytes = read_file("copied.onnx");
  write_file("bundle.bin", "odd" + bytes + "end");
  const int fd = open("bundle.bin", O_RDONLY);
  CHECK(lseek(fd, 5, SEEK_SET) == 5);
  Observed seen;
  const auto options = seen.options();
  ebb_model models[2];
  OK(load_fd, engine, fd, 3, bytes.size(), &options, &models[0]);
  OK(load_bytes, engine, bytes.data(), bytes.size(), &options, &models[1]);
  for (ebb_model model : models) CHECK(info_of(model).prepared);
  CHECK(!seen.saved && visit().size() == 1 && lseek(fd, 0, SEEK_CUR) == 5);
  close(fd);
}

// The state of a cache and its one entry, which any write would change.
static std::string state_of(const std::string &entry) {
  std::vector<std::string> paths = {"cache", entry};
  for (const std::string &name : list_folder(entry)) paths.push_back(entry + "/" + name);
  std::string state;
  for (const std::string &path : paths) {
    struct stat file;
    CHECK(stat(path.c_str(), &file) == 0);
    state += path + std::to_string(file.st_ctim.tv_sec) + "." + std::to_string(file.st_ctim.tv_nsec);
  }
  return state;
}

// As a cache that was prepared in an image serves a container, where every stamp is another.
ENGINE_CASE(a_read_only_cache_serves_a_copy_and_is_not_written) {
  use(generated("external1/model"), 1);
  const std::string entry = "cache/" + visit().at(0).name;
  CHECK(chmod(entry.c_str(), 0555) == 0 && chmod("cache", 0555) == 0);
  copy(generated("external1/model"), "model.onnx");
  copy(generated("external1/weights", ".bin"), "weights.bin");
  const std::string before = state_of(entry);
  reuse("model.onnx", 1);
  const std::string after = state_of(entry);
  CHECK(chmod(entry.c_str(), 0755) == 0 && chmod("cache", 0755) == 0);
  CHECK(before == after && logged.empty());
}

ENGINE_CASE(only_a_good_stamp_spares_the_hash) {
  MemoryFile in_memory;
  copy(generated("heavy1"), in_memory.path);
  use(in_memory.path, 1);
  CHECK(reuse(in_memory.path, 1).hashed);

  copy(generated("heavy1"), "model.onnx");
  CHECK(reuse("model.onnx", 1).hashed);
  struct statfs system;
  struct stat file;
  CHECK(statfs(".", &system) == 0 && stat("model.onnx", &file) == 0);
  const bool is_on_disk = system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC;
  const unsigned LOOP_MAJOR = 7;
  if (is_on_disk && major(file.st_dev) != LOOP_MAJOR) CHECK(!reuse("model.onnx", 1).hashed);
}

ENGINE_CASE(an_entry_remembers_only_its_latest_places) {
  copy(iris_path(), "0.onnx");
  size_t sizes[2];
  for (int step = 0; step < 200; step++) {
    const std::string path = std::to_string(step + 1) + ".onnx";
    CHECK(symlink("0.onnx", path.c_str()) == 0);
    OK(release_model, load(path, cached()));
    sizes[step / 100] = read_file("cache/" + visit().at(0).name + "/manifest").size();
  }
  CHECK_INT(sizes[1], <, sizes[0] + 200);
}

static void rewrite_model_through_a_mapping(const std::string &path) {
  MappedFile file(path, generated("heavy1"));
  use(path, 1);
  reuse(path, 1);
  file.store(generated("heavy2"));
  CHECK_INT(count(EBB_CACHE_STALE), ==, 1);
  CHECK(use(path, 2));
  file.store(generated("heavy1"));
  reuse(path, 1);
}

ENGINE_CASE(a_model_is_rewritten_through_a_mapping) { rewrite_model_through_a_mapping("model.onnx"); }

ENGINE_CASE(a_model_on_tmpfs_is_rewritten_through_a_mapping) {
  rewrite_model_through_a_mapping(MemoryFile().path);
}

// In the folder that is its argument.
ENGINE_SCENARIO(rewrite_data_through_a_mapping) {
  const std::string folder = arguments[0];
  copy(generated("external1/model"), folder + "/model.onnx");
  MappedFile data(folder + "/weights.bin", generated("external1/weights", ".bin"));
  use(folder + "/model.onnx", 1);
  data.store(generated("external2/weights", ".bin"));
  CHECK(use(folder + "/model.onnx", 2));
}

ENGINE_CASE(a_model_that_changes_during_its_load_leaves_no_wrong_entry) {
  MemoryFile in_memory;
  for (const std::string &path : {std::string("model.onnx"), in_memory.path}) {
    for (const uint32_t stage : {EBB_STAGE_SCAN, EBB_STAGE_PREPARE}) {
      MappedFile file(path, generated("heavy1"));
      Observed seen;
      bool is_changed = false;
      seen.on_event = [&](const ebb_progress &event) {
        const bool is_time = event.stage == stage && event.done_bytes > 0;
        if (is_time && !std::exchange(is_changed, true)) file.store(generated("heavy2"));
      };
      logged.clear();
      CHECK(!use(path, 2, seen.options()));
      CHECK(has(logged, "changed while") && visit().empty());
    }
  }
}

// The arguments are a model that takes a second attempt, and two versions of its data.
ENGINE_SCENARIO(relink_data_between_attempts) {
  copy(arguments[0], "model.onnx");
  copy(arguments[1], "first.bin");
  copy(arguments[2], "second.bin");
  CHECK(symlink("first.bin", "data.bin") == 0);
  Observed seen;
  seen.on_event = [&](const ebb_progress &) {
    if (seen.saved) CHECK(unlink("data.bin") == 0 && symlink("second.bin", "data.bin") == 0);
  };
  auto options = seen.options();
  const ebb_pair moves_shapes{"ebb.weights_threshold", "1"};
  options.settings = &moves_shapes;
  options.setting_count = 1;
  CHECK(!info_of(load("model.onnx", options)).prepared);
  CHECK(has(logged, "changed while") && visit().empty());
}

ENGINE_CASE(a_cancel_stops_the_hash) {
  Observed seen;
  auto options = seen.options();
  options.token = new_token();
  uint64_t done = 0;
  seen.on_event = [&](const ebb_progress &event) {
    if ((done = event.done_bytes) > 0) OK(cancel, options.token);
  };
  ebb_model model;
  FAILS(EBB_CANCELLED, "", load_file, engine, generated("heavy1").c_str(), &options, &model);
  CHECK(seen.hashed && done < 2 * MIB && !seen.saved);
}

// Loads a model of tests/generate/cache.py, and prints how, what it answers, and what was logged. The
// arguments are the model, and then any of "bytes", "limit BYTES", "library PATH" and "setting KEY VALUE".
ENGINE_SCENARIO(one_load) {
  Observed seen;
  auto options = seen.options();
  std::string bytes;
  ebb_pair setting;
  for (char **word = arguments + 1; *word; word++) {
    const std::string option = *word;
    if (option == "bytes") bytes = read_file(arguments[0]);
    if (option == "limit") options.memory_limit = atol(*++word);
    if (option == "library") {
      options.operator_libraries = ++word;
      options.operator_library_count = 1;
    }
    if (option == "setting") {
      setting = {word[1], word[2]};
      options.settings = &setting;
      options.setting_count = 1;
      word += 2;
    }
  }
  ebb_model model;
  if (bytes.empty())
    model = load(arguments[0], options);
  else
    OK(load_bytes, engine, bytes.data(), bytes.size(), &options, &model);
  const ebb_tensor y = tensor_of(run(model, Floats({1, 512}, 1).as("x")), "y");
  const char *way = !info_of(model).prepared ? "plain" : seen.saved ? "saved" : "reused";
  printf("%s\n%d\n%g\n%s", way, seen.hashed, *static_cast<const float *>(y.data), logged.c_str());
}

ENGINE_SCENARIO(prune_stale) {
  const char *const STATES[] = {"", "valid", "stale", "broken", "writing", "newer"};
  for (const Entry &entry : visit(EBB_CACHE_STALE))
    printf("%s %s\n", STATES[entry.state], entry.source.c_str());
}
