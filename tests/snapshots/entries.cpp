// Snapshots in the cache: what tells them apart, and that whatever goes wrong with one ends in right answers.

#include <csignal>

#include "snapshots.hpp"

ENGINE_CASE(the_key_covers_options_and_threads) {
  const std::string path = generated("arithmetic");
  const ebb_pair setting{"session.disable_prepacking", "1"};
  const ebb_number dimension{"batch", 2};
  std::vector<ebb_model_options> variants(5, snapshotted());
  variants[1].optimization = EBB_OPTIMIZE_BASIC;
  variants[2].settings = &setting;
  variants[2].setting_count = 1;
  variants[3].dimensions = &dimension;
  variants[3].dimension_count = 1;
  variants[4].threads = 3;
  for (const Way way : {MADE, RESTORED}) {
    for (const ebb_model_options &options : variants) {
      const ebb_model model = wake(way, path, "", options);
      CHECK_INT(info_of(model).inputs[0].value_type->shape[0], ==, options.dimensions ? 2 : -1);
      CHECK_INT(memory_of(model).threads, ==, options.threads ? 2 : 1);
    }
  }
  auto pooled = engine_options();
  pooled.pool = EBB_POOL_PER_ENGINE;
  wake(MADE, path, "", snapshotted(), pooled);
}

ENGINE_CASE(a_model_is_known_by_its_content) {
  write_file("model.onnx", read_file(generated("heavy1")));
  check_heavy(restored("model.onnx"), 1);
  const Entry entry = only_snapshot();
  CHECK(entry.state == EBB_CACHE_VALID && has(entry.source, "/model.onnx") && !entry.runtime_version.empty());
  overwrite_unseen("model.onnx", read_file(generated("heavy2")));
  CHECK_INT(only_snapshot().state, ==, EBB_CACHE_STALE);
  check_heavy(wake(MADE, "model.onnx"), 2);
  check_heavy(wake(RESTORED, generated("heavy1")), 1);
}

ENGINE_CASE(external_data_is_part_of_the_model) {
  write_file("model.onnx", read_file(generated("external1/model")));
  write_file("weights.bin", read_file(generated("external1/weights", ".bin")));
  const ebb_model model = restored("model.onnx");
  overwrite_unseen("weights.bin", read_file(generated("external2/weights", ".bin")));
  check_heavy(model, 1);
  check_heavy(wake(MADE, "model.onnx", "external data has changed"), 2);

  for (const auto &[part, damaged] :
       {std::pair{"\nneeds ", "\nseeds "}, {" weights.bin\n", " weights.bim\n"}}) {
    std::string manifest = read_file(in_snapshot("manifest"));
    write_file(in_snapshot("manifest"), manifest.replace(manifest.find(part), strlen(part), damaged));
    CHECK_INT(only_snapshot().state, ==, EBB_CACHE_BROKEN);
    check_heavy(wake(MADE, "model.onnx", "is damaged"), 2);
  }

  const std::string elsewhere = generated("external1", "");
  auto options = snapshotted();
  options.data_dir = elsewhere.c_str();
  check_heavy(wake(MADE, "model.onnx", "", options), 1);
}

ENGINE_CASE(weights_may_share_a_page) {
  const ebb_model model = restored(generated("chain"));
  CHECK(is_filled(tensor_of(run(model, Floats({1, 16}, 1).as("x")), "y"), 16, 16 * 16 * 16 * 16));
  OK(release_model, model);
  CHECK_INT(memory_of(engine).mapped_bytes, ==, 0);
}

ENGINE_CASE(the_runtimes_own_format_has_snapshots_too) {
  write_file("model.ort", read_file(generated("arithmetic", ".ort")));
  const ebb_model model = restored("model.ort");
  write_file("model.ort", "");
  CHECK(is_filled(tensor_of(run(model, Floats({3, 4}, 2).as("x")), "product"), 12, 4));
}

ENGINE_CASE(a_damaged_one_is_replaced) {
  const std::string path = generated("heavy1");
  restored(path);
  const std::string image = in_snapshot("image"), manifest = in_snapshot("manifest");
  const auto cut = [](const std::string &file, double part) {
    CHECK(truncate(file.c_str(), read_file(file).size() * part) == 0);
  };
  const auto flip = [](const std::string &file, double place) {
    std::string bytes = read_file(file);
    bytes[bytes.size() * place] ^= 1;
    overwrite_unseen(file, bytes);
  };
  const std::function<void()> harms[] = {
      [&] { cut(image, 0); },         [&] { cut(image, 0.5); },         [&] { cut(image, 0.9999); },
      [&] { flip(image, 0); },        [&] { flip(image, 0.5); },        [&] { flip(image, 0.9999); },
      [&] { cut(manifest, 0); },      [&] { cut(manifest, 0.3); },      [&] { flip(manifest, 0); },
      [&] { unlink(image.c_str()); }, [&] { unlink(manifest.c_str()); }};
  for (const auto &harm : harms) {
    // Nobody may change an image that is mapped.
    wake(WITHOUT, iris_path(), "", sized<ebb_model_options>());
    harm();
    CHECK_INT(only_snapshot().state, ==, EBB_CACHE_BROKEN);
    check_heavy(wake(MADE, path, "is damaged"), 1);
    CHECK_INT(only_snapshot().state, ==, EBB_CACHE_VALID);
  }
}

ENGINE_CASE(any_change_to_a_manifest_ends_in_right_answers) {
  restored(iris_path());
  const std::string manifest = in_snapshot("manifest");
  Random random{17};
  for (int round = 0; round < (exhaustive() ? 1000 : 20); round++) {
    std::string text = read_file(manifest);
    const size_t place = random.below(text.size());
    text.replace(place, round % 2 ? 1 : random.below(200), round % 2, char(random.next()));
    write_file(manifest, text);
    OK(shutdown, engine);
    const Woken iris = start_with(iris_path(), snapshotted(), engine_options());
    check_iris(iris.model);
    // It may now claim to be of a later release.
    if (iris.way == WITHOUT) {
      unlink(manifest.c_str());
      wake(MADE, iris_path());
    }
  }
}

ENGINE_CASE(it_goes_with_the_prepared_entry_that_has_its_weights) {
  const std::string path = generated("heavy1");
  const ebb_model model = restored(path);
  CHECK_INT(visit().size(), ==, 2);
  const ebb_cache_fn prepared = [](void *, const ebb_cache_entry *entry) -> int32_t {
    return !entry->snapshot;
  };
  OK(visit_cache, "cache", prepared, nullptr);
  CHECK_INT(only_snapshot().state, ==, EBB_CACHE_STALE);
  check_heavy(model, 1);
  const ebb_model again = wake(MADE, path, "is gone");
  visit(EBB_CACHE_VALID);
  CHECK(list_folder("cache").empty());
  check_heavy(again, 1);
}

ENGINE_CASE(other_formats_are_made_again_or_left_alone) {
  const auto set_format = [](const std::string &manifest, char format) {
    std::string text = read_file(manifest);
    CHECK(text.rfind("ebb-snapshot 1\n", 0) == 0);
    write_file(manifest, text.replace(strlen("ebb-snapshot "), 1, 1, format));
  };
  restored(iris_path());
  const std::string manifest = in_snapshot("manifest");
  set_format(manifest, '0');
  CHECK_INT(only_snapshot().state, ==, EBB_CACHE_STALE);
  check_iris(wake(MADE, iris_path(), "an older Ebb"));

  // Making any snapshot prunes the old.
  set_format(manifest, '0');
  wake(MADE, generated("step"));
  CHECK(has(only_snapshot().source, "step.onnx"));

  set_format(in_snapshot("manifest"), '2');
  wake(WITHOUT, generated("step"), "a newer Ebb");
  CHECK_INT(only_snapshot().state, ==, EBB_CACHE_NEWER);
}

// Starts a process that makes the snapshot, or restores it, and checks the answer.
static pid_t start_maker() {
  pid_t child;
  if (forked(&child)) {
    plugin = open_plugin();
    check_heavy(start_with(generated("heavy1"), snapshotted(), engine_options()).model, 1);
    _exit(0);
  }
  return child;
}

ENGINE_CASE(makers_at_once_leave_one) {
  for (int round = 0; round < (exhaustive() ? 30 : 2); round++) {
    end_cycle();
    const pid_t makers[] = {start_maker(), start_maker(), start_maker(), start_maker()};
    for (const pid_t maker : makers) CHECK_INT(outcome_of(maker), ==, 0);
    begin_cycle();
    check_heavy(wake(RESTORED, generated("heavy1")), 1);
    CHECK(visit(EBB_CACHE_VALID).size() == 2 && list_folder("cache").empty());
  }
}

// The size of the image that is being written, or -1.
static long size_of_draft() {
  for (const std::string &name : list_folder("cache")) {
    struct stat image;
    if (name.rfind("snapshot-", 0) != 0 && stat(("cache/" + name + "/image").c_str(), &image) == 0)
      return image.st_size;
  }
  return -1;
}

ENGINE_CASE(a_maker_is_killed_while_it_writes) {
  use();
  int abandoned = 0;
  Random random{5};
  for (int round = 0; round < (exhaustive() ? 200 : 6); round++) {
    end_cycle();
    const pid_t maker = start_maker();
    // Its first pages are written as the runtime starts, and the others after the load.
    const long enough = round % 2 ? 64 * KIB + random.below(MIB) : 0;
    const auto is_published = [] {
      const auto names = list_folder("cache");
      return std::any_of(names.begin(), names.end(),
                         [](auto &name) { return name.rfind("snapshot-", 0) == 0; });
    };
    while (size_of_draft() < enough && !is_published()) usleep(100);
    kill(maker, SIGKILL);
    outcome_of(maker);
    begin_cycle();
    abandoned += count(EBB_CACHE_BROKEN);
    OK(shutdown, engine);
    const Woken woken = start_with(generated("heavy1"), snapshotted(), engine_options());
    CHECK(woken.way != WITHOUT);
    check_heavy(woken.model, 1);
    const ebb_cache_fn every_snapshot = [](void *, const ebb_cache_entry *entry) -> int32_t {
      return entry->snapshot;
    };
    OK(visit_cache, "cache", every_snapshot, nullptr);
    CHECK_INT(list_folder("cache").size(), ==, 1);
  }
  CHECK_INT(abandoned, >, 0);
}
