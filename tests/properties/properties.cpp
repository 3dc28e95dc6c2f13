// Seeded property tests: random call orders, handles, shapes and struct sizes, each against a simple oracle.

#include <deque>

#include "engine.hpp"

enum Kind { ENGINE, MODEL, RESULT, VALUE, TOKEN, ADAPTER, BINDING, KINDS };

enum Call {
  START_OR_STOP,
  LOAD,
  CREATE_TENSOR,
  CREATE_TOKEN,
  RESULT_VALUE,
  RESULT_TENSOR,
  VALUE_TENSOR,
  CANCEL,
  ENGINE_MEMORY,
  TRIM,
  RELEASE_MODEL_OR_RUN,
  RELEASE_RESULT,
  RELEASE_VALUE,
  RELEASE_TOKEN,
  LOAD_OR_RELEASE_ADAPTER,
  BIND,
  REBIND,
  RUN_BOUND,
  SUBMIT,
  BINDING_RESULT,
  RELEASE_BINDING,
  RUN
};

// A run is drawn this many times as often as each other call.
constexpr int RUN_WEIGHT = 4;

// What the oracle knows of a handle. Every tensor here is three floats, all equal to `content`.
struct Known {
  uint64_t id;
  Kind kind;
  uint64_t engine;
  bool live;
  float content;  // For a token, whether it is cancelled. For a binding, its next input.
  // A binding feeds its output back. It has a result once a run has ended.
  bool is_background = false, has_result = false;
  float result = 0;
};

class Walk {
 public:
  explicit Walk(uint64_t seed) : random_{seed}, seed_(seed) {}

  void take(int steps) {
    for (step_ = 0; step_ < steps; step_++) step();
    for (const Known &handle : known_) {
      if (handle.kind == ENGINE && handle.live) OK(shutdown, ebb_engine{handle.id});
    }
    CHECK_INT(successes_, >, steps / 5);
    CHECK_INT(steps - successes_, >, steps / 10);
  }

 private:
  // Mostly a live handle of that kind; otherwise a stale one, one of another kind, or a forgery.
  Known pick(Kind kind) {
    const uint64_t roll = random_.below(20);
    std::vector<Known> fitting;
    for (const Known &handle : known_) {
      if (roll < 3 || (handle.kind == kind && (handle.live || roll < 5))) fitting.push_back(handle);
    }
    if (fitting.empty()) return {random_.next() | 1, kind, 0, false, 0};
    Known handle = fitting[random_.below(fitting.size())];
    if (roll == 0) {
      handle.id ^= uint64_t{1} << random_.below(64);
      const Known *hit = find(handle.id);
      handle = hit ? *hit : Known{handle.id, kind, 0, false, 0};
    }
    handle.live &= handle.kind == kind;
    return handle;
  }

  Known *find(uint64_t id) {
    const auto at =
        std::find_if(known_.begin(), known_.end(), [&](const Known &handle) { return handle.id == id; });
    return at == known_.end() ? nullptr : &*at;
  }

  bool expect(ebb_status got, bool valid, ebb_status if_valid = EBB_OK) {
    const ebb_status want = valid ? if_valid : EBB_INVALID_HANDLE;
    if (got != want)
      FAIL("seed %lu, step %d, call %d: status %d, not %d: %s", seed_, step_, call_, got, want,
           error_.message);
    successes_ += got == EBB_OK;
    return got == EBB_OK;
  }

  void record(bool made, uint64_t id, Kind kind, uint64_t owner, float content = 0) {
    CHECK(made ? id != 0 && !find(id) : id == 0);
    if (made) known_.push_back({id, kind, owner, true, content});
  }

  template <class Handle>
  void release(Kind kind, ebb_status (*entry)(Handle, ebb_error *)) {
    const Known handle = pick(kind);
    if (!expect(entry({handle.id}, &error_), handle.live)) return;
    for (Known &other : known_) other.live &= other.id != handle.id && other.engine != handle.id;
  }

  void start_or_stop() {
    const auto live = [](const Known &handle) { return handle.kind == ENGINE && handle.live; };
    if (std::count_if(known_.begin(), known_.end(), live) < 3) {
      auto options = sharing(random_.below(3) ? "walk" : nullptr);
      options.threads = 1;
      const ebb_engine started = start(options);
      record(true, started.id, ENGINE, started.id);
    } else if (random_.below(20) == 0) {
      release(ENGINE, ebb->shutdown);
    }
  }

  void run_step() {
    const Known model = pick(MODEL), value = pick(VALUE), token = pick(TOKEN);
    const bool by_value = random_.below(2), with_token = random_.below(4) == 0;
    const Floats x({3}, by_value ? value.content : step_);
    const ebb_input input = by_value ? ebb_input{"x", {}, {value.id}} : x.as("x");
    auto options = sized<ebb_run_options>();
    if (with_token) options.token.id = token.id;
    const auto fits = [&](const Known &handle) { return handle.live && handle.engine == model.engine; };
    const bool valid = model.live && (!by_value || fits(value)) && (!with_token || fits(token));
    const bool cancelled = with_token && fits(token) && token.content;
    ebb_result result{1};
    const ebb_status status = ebb->run({model.id}, &input, 1, &options, &result, &error_);
    // With a cancelled token and a bad value, either complaint is right.
    const bool made =
        expect(status, valid || (cancelled && status == EBB_CANCELLED), cancelled ? EBB_CANCELLED : EBB_OK);
    record(made, result.id, RESULT, model.engine, x.data[0] + 1);
  }

  // An input that lasts as long as the walk, or a value. Gives whether it is valid, and its content.
  std::pair<bool, float> bound_input(const Known &owner, ebb_input &input) {
    const Known value = pick(VALUE);
    if (random_.below(3) == 0) {
      input = {"x", {}, {value.id}};
      return {owner.live && value.live && value.engine == owner.engine, value.content};
    }
    input = lent_.emplace_back(Shape{3}, step_).as("x");
    return {owner.live, step_};
  }

  void bind() {
    const Known model = pick(MODEL);
    Bind bind{{{}}, {}, uint32_t(random_.below(4) ? EBB_BIND_BACKGROUND : 0), {{"y", "x"}}};
    const auto [valid, content] = bound_input(model, bind.inputs[0]);
    ebb_binding binding{1};
    const bool made =
        expect(ebb->bind({model.id}, bind.inputs.data(), 1, bind.options(), &binding, &error_), valid);
    record(made, binding.id, BINDING, model.engine, content);
    if (made) known_.back().is_background = bind.flags;
  }

  void use_binding() {
    const Known binding = pick(BINDING);
    const ebb_binding handle{binding.id};
    const auto note_run = [&] {
      Known &known = *find(binding.id);
      known.has_result = true;
      known.result = ++known.content;
    };
    if (call_ == REBIND) {
      ebb_input input;
      const auto [valid, content] = bound_input(binding, input);
      if (expect(ebb->rebind(handle, &input, 1, nullptr, 0, &error_), valid))
        find(binding.id)->content = content;
    } else if (call_ == RUN_BOUND) {
      if (expect(ebb->run_bound(handle, &error_), binding.live)) note_run();
    } else if (call_ == SUBMIT) {
      const ebb_status if_valid = binding.is_background ? EBB_OK : EBB_INVALID_ARGUMENT;
      int fd;
      expect(ebb->binding_descriptor(handle, &fd, &error_), binding.live, if_valid);
      if (expect(ebb->submit(handle, &error_), binding.live, if_valid)) note_run();
      // Now and then it is released under its run.
      if (binding.live && random_.below(10) == 0) {
        OK(release_binding, handle);
        find(binding.id)->live = false;
        return;
      }
      const auto finish = random_.below(2) ? ebb->wait : ebb->poll;
      ebb_status status;
      while ((status = finish(handle, &error_)) == EBB_PENDING) sched_yield();
      expect(status, binding.live, if_valid);
    } else {
      ebb_result result{1};
      const ebb_status if_valid = binding.has_result ? EBB_OK : EBB_INVALID_ARGUMENT;
      const bool made = expect(ebb->binding_result(handle, &result, &error_), binding.live, if_valid);
      record(made, result.id, RESULT, binding.engine, binding.result);
    }
  }

  void step() {
    const Known owner = pick(ENGINE), result = pick(RESULT), value = pick(VALUE), token = pick(TOKEN);
    const Floats x({3}, step_);
    ebb_tensor view = x.view();
    auto memory = sized<ebb_memory>();
    ebb_model new_model{1};
    ebb_value new_value{1};
    ebb_token new_token{1};
    ebb_adapter new_adapter{1};
    bool done;
    switch (call_ = random_.below(RUN + RUN_WEIGHT)) {
      case START_OR_STOP:
        return start_or_stop();
      case LOAD:
        done = expect(ebb->load_file({owner.id}, generated("step").c_str(), nullptr, &new_model, &error_),
                      owner.live);
        return record(done, new_model.id, MODEL, owner.id);
      case CREATE_TENSOR:
        done = expect(ebb->create_tensor({owner.id}, &view, &new_value, &error_), owner.live);
        return record(done, new_value.id, VALUE, owner.id, step_);
      case CREATE_TOKEN:
        done = expect(ebb->create_token({owner.id}, &new_token, &error_), owner.live);
        return record(done, new_token.id, TOKEN, owner.id);
      case RESULT_VALUE:
        done = expect(ebb->result_value({result.id}, "y", &new_value, &error_), result.live);
        return record(done, new_value.id, VALUE, result.engine, result.content);
      case RESULT_TENSOR:
        if (expect(ebb->result_tensor({result.id}, "y", &view, &error_), result.live))
          CHECK(is_filled(view, 3, result.content));
        return;
      case VALUE_TENSOR:
        if (expect(ebb->value_tensor({value.id}, &view, &error_), value.live))
          CHECK(is_filled(view, 3, value.content));
        return;
      case CANCEL:
        if (expect(ebb->cancel({token.id}, &error_), token.live)) find(token.id)->content = 1;
        return;
      case ENGINE_MEMORY:
        if (expect(ebb->engine_memory({owner.id}, &memory, &error_), owner.live)) checked(memory);
        return;
      case TRIM:
        expect(ebb->trim({owner.id}, &error_), owner.live);
        return;
      case RELEASE_MODEL_OR_RUN:
        return random_.below(2) ? release(MODEL, ebb->release_model) : run_step();
      case RELEASE_RESULT:
        return release(RESULT, ebb->release_result);
      case RELEASE_VALUE:
        return release(VALUE, ebb->release_value);
      case RELEASE_TOKEN:
        return release(TOKEN, ebb->release_token);
      case LOAD_OR_RELEASE_ADAPTER:
        if (random_.below(2)) return release(ADAPTER, ebb->release_adapter);
        done = expect(ebb->load_adapter_file({owner.id}, generated("adapter1", ".onnx_adapter").c_str(),
                                             &new_adapter, &error_),
                      owner.live);
        return record(done, new_adapter.id, ADAPTER, owner.id);
      case BIND:
        return bind();
      case REBIND:
      case RUN_BOUND:
      case SUBMIT:
      case BINDING_RESULT:
        return use_binding();
      case RELEASE_BINDING:
        return random_.below(2) ? release(BINDING, ebb->release_binding) : run_step();
      default:
        return run_step();
    }
  }

  Random random_;
  uint64_t seed_;
  int step_ = 0, call_ = 0, successes_ = 0;
  ebb_error error_{};
  std::vector<Known> known_;
  std::deque<Floats> lent_;
};

ENGINE_CASE(random_call_orders_and_handles) {
  for (uint64_t seed = 1; seed <= (exhaustive() ? 40 : 3); seed++) {
    Walk(seed).take(3000);
    restart();
  }
}

ENGINE_CASE(random_shapes) {
  const ebb_model model = load(generated("arithmetic"));
  const Floats memory({4 * 64}, 1);
  const int64_t sizes[] = {0,        1,        3,         4,        4, 4, 4, 64, -1, -4, INT32_MAX + 1L,
                           1L << 60, 1L << 62, INT64_MAX, INT64_MIN};
  Random random{2};
  int accepted = 0;
  for (int i = 0; i < 20000; i++) {
    Shape shape(random.below(2) ? 2 : random.below(6));
    uint64_t bytes = sizeof(float);
    for (int64_t &size : shape) {
      size = sizes[random.below(COUNT(sizes))];
      bytes *= size;
    }
    const int32_t dtype = random.below(4) ? EBB_FLOAT32 : int32_t(random.below(32)) - 2;
    // The size may be wrong, but never claims memory that is not there.
    const uint64_t claimed = std::min(random.below(4) ? bytes : random.below(64), memory.view().size_bytes);
    const ebb_input input{
        "x", {dtype, uint32_t(shape.size()), shape.data(), memory.data.data(), claimed}, {}};
    const bool valid = dtype == EBB_FLOAT32 && shape.size() == 2 && shape[0] >= 0 && shape[0] <= 64 &&
                       shape[1] == 4 && claimed == bytes;
    ebb_result result;
    if (!valid) {
      FAILS(EBB_INVALID_ARGUMENT, "x", run, model, &input, 1, nullptr, &result);
      continue;
    }
    result = run(model, input);
    CHECK(is_filled(tensor_of(result, "sum"), shape[0] * 4, 2));
    OK(release_result, result);
    accepted++;
  }
  CHECK_INT(accepted, >, 100);
}

// A zeroed struct of any size that ends at an unreadable page, so that going past its size crashes.
class AtEdge {
 public:
  explicit AtEdge(uint32_t size) : size_(size), room_((std::max(size, 4u) + 7) / 8 * 8) {
    CHECK(pages_ != MAP_FAILED && mprotect(pages_ + HALF, HALF, PROT_NONE) == 0);
    memcpy(bytes(), &size, sizeof size);
  }
  ~AtEdge() { munmap(pages_, 2 * HALF); }
  char *bytes() const { return pages_ + HALF - room_; }
  void fill_from(uint32_t offset, int byte) const {
    memset(bytes() + offset, byte, room_ - std::min(offset, room_));
  }
  bool is_filled(uint32_t from, uint32_t to, char byte) const {
    return from >= to || std::count(bytes() + from, bytes() + to, byte) == to - from;
  }
  bool rest_is(char byte) const { return is_filled(std::max(size_, 4u), room_, byte); }

 private:
  static constexpr size_t HALF = 64 * KIB;
  char *pages_ = static_cast<char *>(
      mmap(nullptr, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  uint32_t size_, room_;
};

// A smaller struct than today's is either accepted or refused, but never overrun.
template <class Options, class Call>
static void vary_options(int rounds, Call call) {
  Random random{sizeof(Options)};
  while (rounds--) {
    const uint32_t size =
        random.below(3) ? sizeof(Options) + random.below(100) : random.below(sizeof(Options));
    const AtEdge options(size);
    options.fill_from(std::max(size, 4u), 0xff);
    const bool unknown = size > sizeof(Options) && random.below(2);
    if (unknown) options.bytes()[sizeof(Options) + random.below(size - sizeof(Options))] = 1;
    const ebb_status status = call(reinterpret_cast<const Options *>(options.bytes()));
    if (size < sizeof(Options) && status == EBB_INVALID_ARGUMENT) continue;
    if (status != (unknown ? EBB_UNSUPPORTED : EBB_OK))
      FAIL("size %u of %zu gave status %d", size, sizeof(Options), status);
  }
}

template <class Report, class Subject>
static void vary_report(ebb_status (*entry)(Subject, Report *, ebb_error *), Subject subject) {
  // Every size is tried, but for the middle of a long struct.
  const auto stride = [](uint32_t size) { return size > 200 && size < sizeof(Report) - 100 ? 97 : 1; };
  for (uint32_t size = 0; size < sizeof(Report) + 40; size += stride(size)) {
    const AtEdge report(size);
    report.fill_from(4, 0x55);
    const ebb_status status = entry(subject, reinterpret_cast<Report *>(report.bytes()), nullptr);
    CHECK(report.rest_is(0x55));
    if (size < sizeof(Report) && status == EBB_INVALID_ARGUMENT) continue;
    CHECK(status == EBB_OK && size >= 4 && report.is_filled(sizeof(Report), size, 0));
  }
}

ENGINE_CASE(random_struct_sizes) {
  const ebb_model model = load(iris_path());
  const ebb_input input = iris_input();
  vary_options<ebb_engine_options>(30, [](const ebb_engine_options *options) {
    ebb_engine other;
    const ebb_status status = ebb->start(options, &other, nullptr);
    return status == EBB_OK ? ebb->shutdown(other, nullptr) : status;
  });
  vary_options<ebb_model_options>(100, [](const ebb_model_options *options) {
    ebb_model other;
    const ebb_status status = ebb->load_file(engine, iris_path(), options, &other, nullptr);
    return status == EBB_OK ? ebb->release_model(other, nullptr) : status;
  });
  vary_options<ebb_run_options>(300, [&](const ebb_run_options *options) {
    ebb_result result;
    return ebb->run(model, &input, 1, options, &result, nullptr);
  });
  vary_options<ebb_bind_options>(100, [&](const ebb_bind_options *options) {
    ebb_binding binding;
    return ebb->bind(model, &input, 1, options, &binding, nullptr);
  });
  vary_report(ebb->engine_memory, engine);
  vary_report(ebb->engine_info, engine);
  vary_report(ebb->model_memory, model);
  vary_report(ebb->model_info, model);
  vary_report(ebb->value_info, value_of(run(model, input), "output_probability"));
  vary_report(ebb->find_runtime, required_env("EBB_RUNTIME"));
}
