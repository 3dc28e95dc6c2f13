// Whatever a helper sends or does, the host lives, and the next helper serves it.

#include <poll.h>
#include <sys/socket.h>

#include "isolation.hpp"

// The host's end of the engine's only channel. It was opened after the control socket, so it has the higher
// number.
static int find_channel() {
  for (int fd = 100; fd > STDERR_FILENO; fd--) {
    if (struct stat file; fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode)) return fd;
  }
  FAIL("the engine has no socket");
}

// Stands between the host and the helper, passes on some replies, changes the next, and hangs up.
struct Tap {
  int host, helper;

  Tap() {
    const int channel = find_channel();
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    host = ends[0];
    helper = dup(channel);
    CHECK(dup2(ends[1], channel) == channel && close(ends[1]) == 0);
  }

  // False if `from` has hung up. A descriptor that comes with the bytes goes with them.
  static bool pass(int from, int to, const std::function<void(std::string &)> &change) {
    std::string bytes(16 * KIB, 0);
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    iovec place{bytes.data(), bytes.size()};
    msghdr message{nullptr, 0, &place, 1, control, sizeof control, 0};
    const ssize_t size = recvmsg(from, &message, 0);
    if (size <= 0) return false;
    bytes.resize(size);
    change(bytes);
    place = {bytes.data(), bytes.size()};
    sendmsg(to, &message, MSG_NOSIGNAL);
    if (message.msg_controllen) close(*reinterpret_cast<int *>(CMSG_DATA(CMSG_FIRSTHDR(&message))));
    return true;
  }

  void relay(int unchanged, const std::function<void(std::string &)> &change,
             const std::atomic<bool> &is_done) {
    const auto keep = [](std::string &) {};
    while (unchanged >= 0 && !is_done) {
      pollfd ends[] = {{host, POLLIN, 0}, {helper, POLLIN, 0}};
      poll(ends, COUNT(ends), 1);
      if (ends[0].revents && !pass(host, helper, keep)) break;
      if (ends[1].revents && !pass(helper, host, unchanged-- ? keep : change)) break;
    }
    close(host);
    close(helper);
  }
};

static void read_type(const ebb_type *type, std::string &all) {
  for (int i = 0; i < type->rank; i++) all += type->dimension_names[i] + std::to_string(type->shape[i]);
  if (type->element) read_type(type->element, all);
}

// Makes a call for each kind of reply, and reads all that those give.
static void use_everything(const std::string &path, const ebb_input &input) {
  std::string all;
  if (auto info = sized<ebb_engine_info>(); ebb->engine_info(engine, &info, nullptr) == EBB_OK) {
    all = all + info.runtime_version + info.runtime_path;
    for (size_t i = 0; i < info.module_count; i++)
      all = all + info.modules[i].path + info.modules[i].build_id;
    for (size_t i = 0; i < info.provider_count; i++) all += info.providers[i];
  }
  ebb_model model;
  if (ebb->load_file(engine, path.c_str(), nullptr, &model, nullptr) != EBB_OK) return;
  const ebb_model_info info = info_of(model);
  for (size_t i = 0; i < info.input_count; i++)
    read_type(info.inputs[i].value_type, all += info.inputs[i].name);
  for (size_t i = 0; i < info.output_count; i++) read_type(info.outputs[i].value_type, all);
  for (size_t i = 0; i < info.metadata_count; i++) all = all + info.metadata[i].key + info.metadata[i].value;
  ebb_result result;
  if (ebb->run(model, &input, 1, nullptr, &result, nullptr) == EBB_OK) {
    const ebb_port &first = info.outputs[0];
    if (ebb_tensor tensor;
        info.output_count && ebb->result_tensor(result, first.name, &tensor, nullptr) == EBB_OK)
      CHECK_INT(tensor.dtype, ==, first.value_type->dtype);
    read_all(model, result);
  }
  if (ebb_binding binding; ebb->bind(model, &input, 1, nullptr, &binding, nullptr) == EBB_OK) {
    ebb->run_bound(binding, nullptr);
    if (ebb->binding_result(binding, &result, nullptr) == EBB_OK) read_all(model, result);
    OK(release_binding, binding);
  }
  OK(release_model, model);
}

ENGINE_CASE(replies_that_are_changed_on_their_way_do_no_harm) {
  const Array<ebb_bytes, EBB_STRING> texts({3}, {"tide", 4});
  const Floats x({2, 4}, 1);
  const std::pair<std::string, ebb_input> subjects[] = {
      {iris_path(), iris_input()}, {generated("texts"), texts.as("x")}, {generated("arithmetic"), x.as("x")}};
  Random random{16};
  int changed = 0;
  const auto change = [&](std::string &bytes) {
    changed++;
    const char choices[] = {0, 1, 2, 8, 0x7f, char(0xff), char(random.next())};
    for (int count = 1 + random.below(3); count--;) {
      // Most of a reply is the upper bytes of small numbers.
      size_t at = random.below(bytes.size());
      for (int tries = 0; tries < 4 && bytes[at] == 0; tries++) at = random.below(bytes.size());
      bytes[at] = choices[random.below(COUNT(choices))];
    }
    if (random.below(10) == 0) bytes.resize(1 + random.below(2 * bytes.size()));
  };
  const int rounds = exhaustive() ? 10'000 : 100;
  for (int round = 0; round < rounds; round++) {
    OK(trim, engine);
    Tap tap;
    std::atomic<bool> is_done{false};
    const int unchanged = random.below(8);
    const auto &[path, input] = subjects[round % COUNT(subjects)];
    helpers[0].start([&] { tap.relay(unchanged, change, is_done); });
    use_everything(path, input);
    is_done = true;
    helpers[0].finish();
    ebb_error error;
    if (const ebb_status status = ebb->trim(engine, &error)) CHECK_INT(status, ==, EBB_CRASHED);
    logged.clear();
  }
  CHECK_INT(changed, >, rounds * 3 / 4);
  check_iris(load(iris_path()));
}

// The argument is the library of vandal.c.
ENGINE_SCENARIO(vandalize) {
  auto engines = engine_options();
  engines.memory_limit = 200 * MIB;
  engines.log = [](void *, const ebb_log_event *event) { CHECK(strlen(event->message) < MIB); };
  restart(engines);
  ebb_region region;
  void *data;
  OK(create_region, engine, MIB, &region, &data);
  const int64_t count = 3;
  const ebb_model step = load(generated("step"));
  const struct {
    const char *name;
    ebb_status status;
  } acts[] = {{"spoil", EBB_OK},
              {"babble", EBB_CRASHED},
              {"hand", EBB_CRASHED},
              {"close", EBB_CRASHED},
              {"spawn", EBB_CRASHED},
              {"print", EBB_CANCELLED},
              {"allocate", EBB_OUT_OF_MEMORY}};
  for (const auto &[name, status] : acts) {
    OK(release_result, run(step, {"x", {EBB_FLOAT32, 1, &count, data, count * sizeof(float)}, {}}));
    const ebb_result earlier = run(step, Floats({100'000}, 1).as("x"));
    const pid_t helper = helper_of(engine);
    write_file("act", name);
    auto options = sized<ebb_model_options>();
    options.operator_libraries = arguments;
    options.operator_library_count = 1;
    options.token = new_token();
    helpers[0].start([&, status = status] {
      if (status != EBB_CANCELLED) return;
      sleep_ms(100);
      OK(cancel, options.token);
    });
    ebb_model model;
    ebb_error error;
    if (ebb->load_file(engine, generated("step").c_str(), &options, &model, &error) != status)
      FAIL("%s: %s", name, error.message);
    helpers[0].finish();
    if (status == EBB_OK) OK(release_model, model);
    if (status != EBB_OK) CHECK(is_gone(helper));
    memset(data, 0, MIB);
    CHECK(is_filled(tensor_of(earlier, "y"), 100'000, 2));
    check_step(step);
  }
}
