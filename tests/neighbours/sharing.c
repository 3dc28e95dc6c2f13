// Several users, engines and copies of the plugin in one process.

#include "harness.h"

typedef struct user {
  void *plugin;
  const ebb_api *api;
  ebb_engine engine;
  ebb_model iris;
} user;

static user arrive(const char *plugin, const char *runtime) {
  user new = {.plugin = open_plugin_at(plugin)};
  new.api = ebb;
  new.engine = start_engine_on(runtime, 2);
  new.iris = load_model(new.engine, iris_path());
  check_iris(new.iris);
  return new;
}

static void work(user who) {
  ebb = who.api;
  check_iris(who.iris);
}

static void leave(user who) {
  work(who);
  OK(shutdown, who.engine);
  close_plugin(who.plugin);
}

CASE(two_users_of_one_plugin) {
  const char *plugin = required_env("EBB_PLUGIN");
  take_baseline();
  user first = arrive(plugin, NULL);
  snapshot alone = take_snapshot();
  user second = arrive(plugin, NULL);
  check_minilm(load_model(second.engine, model_path("minilm")));
  CHECK_INT(take_snapshot().anonymous_bytes - alone.anonymous_bytes, >, 80 * MIB);
  leave(second);
  work(first);
  // The allocator is shared, and keeps some records of its own until the plugin is unloaded.
  long kept = take_snapshot().anonymous_bytes - alone.anonymous_bytes;
  printf("kept %ld KiB\n", kept / KIB);
  CHECK_INT(kept, <=, MIB);

  // The user who loaded the plugin may also be the first to go.
  user third = arrive(plugin, NULL);
  leave(first);
  check_both_models(third.engine);
  leave(third);
  CHECK_BASELINE();
}

static void *come_and_go(void *unused) {
  for (int i = 0; i < 30; i++) iris_cycle();
  return unused;
}

// Any user's dlopen, start, shutdown or dlclose may overlap any of another's.
CASE(users_come_and_go_on_several_threads) {
  host_thread users[3];
  prepare_threads(users, COUNT(users));
  take_baseline();
  for (size_t i = 0; i < COUNT(users); i++) spawn(&users[i], come_and_go, NULL);
  for (size_t i = 0; i < COUNT(users); i++) join(&users[i]);
  CHECK_BASELINE();
}

// Arguments: two runtimes, each followed by its version.
SCENARIO(two_versions) {
  const char *plugin = required_env("EBB_PLUGIN");
  take_baseline();
  user users[] = {arrive(plugin, arguments[0]), arrive(plugin, arguments[2])};
  for (int i = 0; i < 2; i++) {
    CHECK(strcmp(engine_info_of(users[i].engine).runtime_version, arguments[2 * i + 1]) == 0);
    check_both_models(users[i].engine);
  }
  for (int i = 0; i < 2; i++) leave(users[i]);
  CHECK_BASELINE();
}

// Arguments: two copies of the plugin. Each replaces the other in turn, as in a hot upgrade.
SCENARIO(overlapping_copies) {
  take_baseline();
  user old = arrive(arguments[0], NULL);
  for (int round = 1; round <= 100; round++) {
    user new = arrive(arguments[round % 2], NULL);
    CHECK(new.api != old.api);
    FAILS(EBB_INVALID_HANDLE, "", release_model, old.iris);
    leave(old);
    CHECK_INT(count_mappings(arguments[(round + 1) % 2]), ==, 0);
    old = new;
  }
  leave(old);
  CHECK_BASELINE();
}
