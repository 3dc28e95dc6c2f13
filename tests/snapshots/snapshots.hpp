// What the cases on snapshots share. Their cache is the folder "cache".

#ifndef EBB_TEST_SNAPSHOTS_HPP
#define EBB_TEST_SNAPSHOTS_HPP

#include "../cache/cache.hpp"

inline ebb_model_options snapshotted() {
  auto options = cached();
  options.snapshot = 1;
  return options;
}

// How a model came.
enum Way { WITHOUT, MADE, RESTORED };

struct Woken {
  ebb_model model;
  Way way;
};

// Makes `engine` a new one that comes with a model. `logged` has only its events, down to the level of
// information.
inline Woken start_with(const std::string &path, const ebb_model_options &options,
                        ebb_engine_options of_engine) {
  ebb_model model;
  logged.clear();
  of_engine.log_level = EBB_LOG_INFO;
  OK(start_model, &of_engine, path.c_str(), &options, &engine, &model);
  if (!info_of(model).snapshot) return {model, WITHOUT};
  if (has(logged, "without a snapshot")) FAIL("%s", logged.c_str());
  return {model, has(logged, "a snapshot is needed") ? MADE : RESTORED};
}

// The same in place of the present engine. It requires that way, and some words in the log.
inline ebb_model wake(Way way, const std::string &path, const char *words = "",
                      const ebb_model_options &options = snapshotted(),
                      const ebb_engine_options &of_engine = engine_options()) {
  OK(shutdown, engine);
  const Woken woken = start_with(path, options, of_engine);
  const char *const names[] = {"without a snapshot", "made", "restored"};
  if (woken.way != way || !has(logged, words)) {
    FAIL("%s came %s, not %s with \"%s\":\n%s", path.c_str(), names[woken.way], names[way], words,
         logged.substr(0, 2000).c_str());
  }
  return woken.model;
}

// Makes the snapshot, and then restores it.
inline ebb_model restored(const std::string &path, const ebb_model_options &options = snapshotted(),
                          const ebb_engine_options &of_engine = engine_options()) {
  wake(MADE, path, "", options, of_engine);
  return wake(RESTORED, path, "", options, of_engine);
}

inline std::vector<Entry> snapshots() {
  std::vector<Entry> entries = visit();
  const auto is_prepared = [](const Entry &entry) { return !entry.is_snapshot; };
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_prepared), entries.end());
  return entries;
}

inline Entry only_snapshot() {
  const std::vector<Entry> entries = snapshots();
  CHECK_INT(entries.size(), ==, 1);
  return entries[0];
}

// The path of the only snapshot's folder, or of a file in it.
inline std::string in_snapshot(const std::string &file = ".") {
  return "cache/" + only_snapshot().name + "/" + file;
}

// The bytes of `y`, for an `x` of ones.
inline std::string draw(ebb_model model) {
  const ebb_tensor y = tensor_of(run(model, Floats({64}, 1).as("x")), "y");
  return std::string(static_cast<const char *>(y.data), y.size_bytes);
}

#endif
