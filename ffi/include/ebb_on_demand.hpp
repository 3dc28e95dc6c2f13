// ebb::OnDemand: a model that is in memory only while it is wanted, and that can be replaced while it serves.
//
//     ebb::OnDemandOptions options;
//     options.idle_time = std::chrono::seconds(60);
//     auto model = ebb::OnDemand::create("iris.onnx", options).value();
//     auto result = model.run({{"input", ebb::Tensor(flowers, {3, 4})}}).value();
//
// Each load has a plugin reference and an engine of its own, which only the model keeps alive. So dropping
// the model gives back everything and, unless the options share the engine, a bad candidate cannot disturb
// the model that is serving.
//
// What ebb.hpp says at its top holds here too. A log or progress callback must not use the OnDemand.

#ifndef EBB_ON_DEMAND_HPP
#define EBB_ON_DEMAND_HPP

#include <pthread.h>

#include <cerrno>
#include <condition_variable>
#include <cstring>

#include "ebb.hpp"

namespace ebb {

// The settings of an OnDemand. It may grow, so set its members by name.
struct OnDemandOptions {
  // The plugin's path. Empty: the search of Plugin::load.
  std::string plugin;
  // The options of each engine. During a swap there are two engines, each with its own memory limit.
  EngineOptions engine;
  // The options of each load. With a cache_dir, coming back is much faster, and with a snapshot too it
  // takes a few milliseconds.
  ModelOptions model;
  // Unloads after this long with no use. It takes one ordinary thread for as long as the OnDemand lives.
  // Without it, only unload_if_idle unloads. In a library, drop such an OnDemand before dlclose runs the
  // destructors: its thread may need the system linker's lock, which dlclose holds.
  std::optional<std::chrono::milliseconds> idle_time;
};

// An OnDemand's model, in use. The idle time starts when the last lease goes.
using Lease = std::shared_ptr<const Model>;

// ---- Whether one model can serve the requests that were written for another ----

namespace detail {

enum class Side { input, output };

inline std::string describe(const Type &type) {
  switch (type.kind) {
    case EBB_KIND_SEQUENCE:
      return "sequence<" + describe(*type.element) + ">";
    case EBB_KIND_OPTIONAL:
      return "optional<" + describe(*type.element) + ">";
    case EBB_KIND_MAP:
      return "map<" + dtype_name(type.dtype) + ", " + describe(*type.element) + ">";
    case EBB_KIND_TENSOR:
      break;
    default:
      return "a kind that Ebb cannot pass";
  }
  if (!type.shape) return dtype_name(type.dtype) + "[...]";
  std::string sizes;
  for (size_t i = 0; i < type.shape->size(); i++) {
    const int64_t size = (*type.shape)[i];
    const std::string &name = type.dimension_names[i];
    sizes += (i == 0 ? "" : ", ") + (size >= 0 ? decimal(size) : name.empty() ? "?" : name);
  }
  return dtype_name(type.dtype) + "[" + sizes + "]";
}

// An input must accept all that it did. An output must only not contradict, since exporters differ in how
// much of its shape they work out.
inline bool fits(Side side, const Type &old, const Type &now) {
  if (old.kind != now.kind || old.dtype != now.dtype) return false;
  if (old.element && now.element) return fits(side, *old.element, *now.element);
  if (!now.shape) return true;
  if (!old.shape) return side == Side::output;
  const auto size_fits = [side](int64_t was, int64_t is) {
    return is < 0 || was == is || (was < 0 && side == Side::output);
  };
  return std::equal(old.shape->begin(), old.shape->end(), now.shape->begin(), now.shape->end(), size_fits);
}

inline const Port *find_port(const std::vector<Port> &ports, const std::string &name) {
  for (const Port &port : ports) {
    if (port.name == name) return &port;
  }
  return nullptr;
}

inline Error cannot_serve(const std::string &problem) {
  return Error(EBB_INVALID_MODEL, "the new model cannot serve the old one's requests: " + problem);
}

inline Expected<> check_ports(Side side, const std::vector<Port> &old, const std::vector<Port> &now) {
  for (const Port &was : old) {
    const std::string what = (side == Side::input ? "input \"" : "output \"") + was.name + "\"";
    const Port *const is = find_port(now, was.name);
    if (!is) return cannot_serve("it has no " + what);
    if (!fits(side, was.type, is->type))
      return cannot_serve("its " + what + " is " + describe(is->type) + ", not " + describe(was.type));
  }
  return {};
}

inline Expected<> check_interface(const ModelInfo &old, const ModelInfo &now) {
  for (const Port &input : now.inputs) {
    if (input.type.kind != EBB_KIND_OPTIONAL && !find_port(old.inputs, input.name))
      return cannot_serve("it needs a further input, \"" + input.name + "\"");
  }
  if (auto done = check_ports(Side::input, old.inputs, now.inputs); !done) return done;
  return check_ports(Side::output, old.outputs, now.outputs);
}

// ---- What an OnDemand, its leases and its timer share ----

// The file is opened again much later, when the working folder may be another.
inline Expected<std::string> absolute(const std::string &path) {
  if (path.rfind('/', 0) == 0) return path;
  char folder[4096];
  if (!getcwd(folder, sizeof folder)) return Error(EBB_IO, "model \"" + path + "\": " + std::strerror(errno));
  return folder + ("/" + path);
}

struct Demand {
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Loaded {
    Model model;
    ModelInfo info;
  };

  Demand(std::string file, OnDemandOptions given) : options(std::move(given)), path(std::move(file)) {}

  Expected<Loaded> load(const std::string &file) const {
    const auto plugin = Plugin::load(options.plugin);
    if (!plugin) return plugin.error();
    const auto started = plugin->start_model(options.engine, file, options.model);
    if (!started) return started.error();
    auto info = started->model.info();
    if (!info) return info.error();
    return Loaded{started->model, std::move(*info)};
  }

  // Gives the model that was there before.
  Model install(const Lock &, Loaded loaded) {
    interface = std::move(loaded.info);
    failure.reset();
    last_used = Clock::now();
    loads++;
    changed.notify_all();
    return std::exchange(model, std::move(loaded.model));
  }

  std::chrono::milliseconds idle_for(const Lock &) const {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - last_used);
  }

  bool unload_if_idle(const Lock &lock, std::chrono::milliseconds idle_time) {
    const bool is_idle = model && leases == 0 && idle_for(lock) >= idle_time;
    if (is_idle) model = {};
    return is_idle;
  }

  // The timer. Leases do not wake it, so a request pays for no system call.
  void watch() {
    // The shortest wait while the model is in use, and the longest that no clock overflows on.
    const std::chrono::milliseconds shortest(10), longest(int64_t{1} << 32);
    const std::chrono::milliseconds idle_time = *options.idle_time;
    for (Lock lock(mutex); !ending;) {
      unload_if_idle(lock, idle_time);
      const auto wait = !model        ? longest
                        : leases == 0 ? idle_time - idle_for(lock)
                                      : std::max(idle_time, shortest);
      changed.wait_for(lock, std::min(wait, longest));
    }
  }

  const OnDemandOptions options;
  // Lets one swap at a time load its candidate.
  std::mutex swapping;
  // How many loads have failed. A caller reads it before it waits for `mutex`, to learn of a failure
  // meanwhile.
  std::atomic<uint64_t> failures{0};
  // Tells the timer of a load, or of the end.
  std::condition_variable changed;

  // Guards the rest. It is held through a first load and an unload, since every caller waits for those
  // anyway.
  std::mutex mutex;
  std::string path;
  Model model;
  // What callers have come to expect. It outlasts an unload.
  std::optional<ModelInfo> interface;
  std::optional<Error> failure;
  size_t leases = 0;
  Clock::time_point last_used;
  uint64_t loads = 0;
  bool ending = false;
};

// The timer's thread. std::thread could report a refusal only by an exception.
class IdleTimer {
 public:
  explicit IdleTimer(std::shared_ptr<Demand> demand) : demand_(std::move(demand)) {
    const auto watch = [](void *watched) noexcept -> void * {
      pthread_setname_np(pthread_self(), "ebb-idle");
      static_cast<Demand *>(watched)->watch();
      return nullptr;
    };
    refusal_ = pthread_create(&thread_, nullptr, watch, demand_.get());
  }
  IdleTimer(const IdleTimer &) = delete;
  ~IdleTimer() {
    if (refusal_ != 0) return;
    Demand::Lock lock(demand_->mutex);
    demand_->ending = true;
    lock.unlock();
    demand_->changed.notify_all();
    pthread_join(thread_, nullptr);
  }

  // Why the thread did not start, or 0.
  int refusal() const noexcept { return refusal_; }

 private:
  std::shared_ptr<Demand> demand_;
  pthread_t thread_{};
  int refusal_;
};

}  // namespace detail

// A model that loads on first use, and after an idle time unloads itself, its engine and the plugin. It is a
// shared reference, like the classes of ebb.hpp.
//
// A Result that you keep stays readable, and keeps its engine loaded until it goes. Each load has a new
// engine, so hold one Lease for as long as you feed Values back or use a Binding.
class OnDemand {
 public:
  // Loads nothing yet. The file is read at each load, so it has to stay there.
  static Expected<OnDemand> create(const std::string &path, OnDemandOptions options = {}) {
    const auto file = detail::absolute(path);
    if (!file) return file.error();
    OnDemand created;
    created.demand_.reset(new detail::Demand(*file, std::move(options)));
    if (!created.demand_->options.idle_time) return created;
    created.timer_.reset(new detail::IdleTimer(created.demand_));
    if (const int refusal = created.timer_->refusal())
      return Error(EBB_BUSY, std::string("cannot start the idle timer's thread: ") + std::strerror(refusal));
    return created;
  }

  // Gives the model, and keeps it loaded while the lease lives. Callers that arrive during a load share its
  // outcome; after a failure, the next caller tries again.
  Expected<Lease> get() const {
    if (!demand_) return detail::empty_object();
    const uint64_t failures_on_arrival = demand_->failures;
    Lock lock(demand_->mutex);
    if (!demand_->model) {
      if (demand_->failure && demand_->failures != failures_on_arrival) return *demand_->failure;
      auto loaded = demand_->load(demand_->path);
      if (!loaded) {
        demand_->failure = loaded.error();
        demand_->failures++;
        return loaded.error();
      }
      demand_->install(lock, std::move(*loaded));
    }
    const Model *const leased = new Model(demand_->model);
    demand_->leases++;
    lock.unlock();
    return Lease(leased, [demand = demand_](const Model *model) {
      // Before the count falls. Otherwise an unload could return while this still holds the model.
      delete model;
      const Lock relock(demand->mutex);
      demand->leases--;
      demand->last_used = detail::Demand::Clock::now();
    });
  }

  // As Model::run, loading first if need be.
  Expected<Result> run(const std::vector<Input> &inputs, const RunOptions &options = {}) const {
    const auto lease = get();
    if (!lease) return lease.error();
    return (*lease)->run(inputs, options);
  }

  // Loads the model at `path` while the old one serves, then lets it take over. Runs under way end on the old
  // model, which goes with the last of them.
  //
  // The old model stays if the new one fails to load, or if its inputs and outputs would not suit the same
  // requests. Those are known once the old one has been loaded.
  Expected<> swap(const std::string &path) const {
    return swap_with(path, [this](const Model &candidate) -> Expected<> {
      const auto info = candidate.info();
      if (!info) return info.error();
      const Lock lock(demand_->mutex);
      return demand_->interface ? detail::check_interface(*demand_->interface, *info) : Expected<>();
    });
  }

  // As swap, but `check` alone decides whether the new model is good, for example by running it. It must not
  // start another swap.
  Expected<> swap_with(const std::string &path, const std::function<Expected<>(const Model &)> &check) const {
    if (!demand_) return detail::empty_object();
    const Lock swapping(demand_->swapping);
    const auto file = detail::absolute(path);
    if (!file) return file.error();
    auto candidate = demand_->load(*file);
    if (!candidate) return candidate.error();
    if (auto done = check(candidate->model); !done) return done;
    Lock lock(demand_->mutex);
    demand_->path = *file;
    const Model old = demand_->install(lock, std::move(*candidate));
    // Callers need not wait for the old engine's shutdown.
    lock.unlock();
    return {};
  }

  // Unloads if no lease is held and none was for `idle_time`, and says whether it did. This serves a program
  // that has a timer of its own, or that hears of memory pressure.
  bool unload_if_idle(std::chrono::milliseconds idle_time = {}) const {
    return demand_ && demand_->unload_if_idle(Lock(demand_->mutex), idle_time);
  }

  // Whether the model is loaded. It waits for a first load or an unload that is under way.
  bool is_loaded() const {
    if (!demand_) return false;
    const Lock lock(demand_->mutex);
    return static_cast<bool>(demand_->model);
  }

  // How many times a model has been loaded and put to use, swaps included.
  uint64_t load_count() const { return read(&detail::Demand::loads); }
  // The file of the model that serves requests.
  std::string path() const { return read(&detail::Demand::path); }
  // False when empty.
  explicit operator bool() const noexcept { return demand_ != nullptr; }

 private:
  using Lock = detail::Demand::Lock;

  template <class T>
  T read(T detail::Demand::*member) const {
    if (!demand_) return T();
    const Lock lock(demand_->mutex);
    return (*demand_).*member;
  }

  std::shared_ptr<detail::Demand> demand_;
  std::shared_ptr<detail::IdleTimer> timer_;
};

}  // namespace ebb

#endif  // EBB_ON_DEMAND_HPP
