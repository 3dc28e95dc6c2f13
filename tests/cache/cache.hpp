// What the cases on prepared models share. Their cache is the folder "cache".

#ifndef EBB_TEST_CACHE_HPP
#define EBB_TEST_CACHE_HPP

#include "engine.hpp"

struct Entry {
  uint32_t state;
  std::string name, source, runtime_version;
  uint64_t size_bytes;
  int64_t last_used;
  bool is_snapshot;
};

// Lists the cache, and asks to remove the entries in that state.
inline std::vector<Entry> visit(uint32_t remove = 0) {
  struct Listing {
    std::vector<Entry> entries;
    uint32_t unwanted;
  } listing{{}, remove};
  const ebb_cache_fn see = [](void *user, const ebb_cache_entry *e) -> int32_t {
    Listing &so_far = *static_cast<Listing *>(user);
    so_far.entries.push_back(
        {e->state, e->name, e->source, e->runtime_version, e->size_bytes, e->last_used, e->snapshot == 1});
    return e->state == so_far.unwanted;
  };
  OK(visit_cache, "cache", see, &listing);
  return listing.entries;
}

inline long count(uint32_t state) {
  const std::vector<Entry> entries = visit();
  return std::count_if(entries.begin(), entries.end(),
                       [&](const Entry &entry) { return entry.state == state; });
}

inline ebb_model_options cached() {
  auto options = sized<ebb_model_options>();
  options.cache_dir = "cache";
  return options;
}

// Loads a heavy model through the cache, checks its answer, and says whether it came prepared.
inline bool use(const std::string &path, int scale, const ebb_model_options &options = cached()) {
  const ebb_model model = load(path, options);
  check_heavy(model, scale);
  const bool prepared = info_of(model).prepared;
  OK(release_model, model);
  return prepared;
}

inline bool use() { return use(generated("heavy1"), 1); }

// As `cp -p` does: the same inode, size and modification time.
inline void overwrite_unseen(const std::string &path, const std::string &bytes) {
  struct stat before;
  CHECK(stat(path.c_str(), &before) == 0);
  write_file(path, bytes);
  const timespec times[] = {before.st_atim, before.st_mtim};
  CHECK(utimensat(AT_FDCWD, path.c_str(), times, 0) == 0);
}

#endif
