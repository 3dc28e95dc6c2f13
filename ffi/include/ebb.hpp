// Ebb for C++17: a header-only wrapper that loads the plugin, owns its handles and unloads it.
//
//     auto engine = ebb::Plugin::load().value().start().value();
//     auto model = engine.load_file("iris.onnx").value();
//     auto result = model.run({{"input", ebb::Tensor(flowers, {3, 4})}}).value();
//
// - A call that can fail returns Expected<T>. Its value() throws ebb::Error, or prints the error and aborts
//   under -fno-exceptions, where you test it first.
// - Plugin, Engine, Model, Binding, Result, Value, Token, Adapter and Region are shared references, like
//   std::shared_ptr. Each keeps its engine and the plugin alive, so they may be destroyed in any order, on
//   any thread. Assign {} to drop one early. A call on an empty one gives EBB_INVALID_HANDLE.
// - Const member functions may be called from many threads at once.
// - A callback must not throw: that ends the process.
// - It brings no GNU unique symbol, which would keep a library that includes it loaded for ever. So it does
//   without std::to_string, std::make_shared and a map's operator[], and its variables are hidden.
//
// ebb.h is the reference for what each call and option does. Before glibc 2.34, link libdl and libpthread,
// as `pkg-config --libs ebb` does.

#ifndef EBB_HPP
#define EBB_HPP

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ebb.h"

namespace ebb {

// ---- Errors ----

// Why a call failed. It owns its text, so it outlives the plugin.
class Error : public std::exception {
 public:
  Error(ebb_status status, std::string message) : status_(status), message_(std::move(message)) {}
  ebb_status status() const noexcept { return status_; }
  const char *what() const noexcept override { return message_.c_str(); }

 private:
  ebb_status status_;
  std::string message_;
};

template <class T = void>
class Expected;

// Success, or an Error.
template <>
class [[nodiscard]] Expected<void> {
 public:
  Expected() = default;
  Expected(Error error) : error_(std::move(error)) {}
  explicit operator bool() const noexcept { return !error_; }
  ebb_status status() const noexcept { return error_ ? error_->status() : EBB_OK; }
  // Empty after success.
  const char *message() const noexcept { return error_ ? error_->what() : ""; }
  Error error() const { return error_.value_or(Error(EBB_OK, "")); }

  // Throws the error, if there is one. Without exceptions, prints it and aborts.
  void value() const {
    if (!error_) return;
#ifdef __cpp_exceptions
    throw *error_;
#else
    std::fprintf(stderr, "ebb: %s\n", error_->what());
    std::abort();
#endif
  }

 private:
  std::optional<Error> error_;
};

// A T, or an Error. `*` and `->` check, as value() does.
template <class T>
class [[nodiscard]] Expected : public Expected<void> {
 public:
  Expected(T value) : value_(std::move(value)) {}
  Expected(Error error) : Expected<void>(std::move(error)) {}
  T &value() & { return Expected<void>::value(), *value_; }
  const T &value() const & { return Expected<void>::value(), *value_; }
  // By value, so that `for (auto x : call().value())` does not dangle.
  T value() && { return std::move(value()); }
  T &operator*() & { return value(); }
  const T &operator*() const & { return value(); }
  T operator*() && { return std::move(value()); }
  T *operator->() { return &value(); }
  const T *operator->() const { return &value(); }

 private:
  std::optional<T> value_;
};

// ---- Ownership ----

class Engine;
class Model;
class Plugin;
class Result;
class Value;

namespace detail {

struct Library {
  explicit Library(void *opened) : handle(opened) {}
  Library(const Library &) = delete;
  ~Library() { dlclose(handle); }
  void *handle;
  const ebb_api *api = nullptr;
};

using LogFn = std::function<void(const ebb_log_event &)>;

struct Session {
  Session(std::shared_ptr<Library> from, LogFn sink) : library(std::move(from)), log(std::move(sink)) {}
  Session(const Session &) = delete;
  ~Session() {
    if (running) library->api->shutdown(engine, nullptr);
  }
  std::shared_ptr<Library> library;
  LogFn log;
  ebb_engine engine{};
  std::atomic<bool> running{false};
};

template <class Id>
using ReleaseEntry = ebb_status (*ebb_api::*)(Id, ebb_error *);

inline Error empty_object() {
  return Error(EBB_INVALID_HANDLE, "this ebb object is empty: it was never set, or was moved from");
}

// Calls one entry of the table, adding the error argument.
template <class Entry, class... Args>
Expected<> call(const Library *library, Entry ebb_api::*entry, Args... args) {
  if (!library) return empty_object();
  ebb_error error;
  error.message[0] = '\0';
  const ebb_status status = (library->api->*entry)(args..., &error);
  if (status != EBB_OK) return Error(status, error.message);
  return {};
}

// What everything that belongs to an engine shares.
template <class Id>
class Handle {
 public:
  // The C handle, for use with Plugin::api(). This object still owns it.
  Id get() const noexcept { return id_; }
  // False when empty.
  explicit operator bool() const noexcept { return session_ != nullptr; }

  Handle() = default;
  Handle(const Handle &) = default;
  Handle(Handle &&other) noexcept { swap(other); }
  Handle &operator=(Handle other) noexcept { return swap(other), *this; }

 protected:
  template <class Entry, class... Args>
  Expected<> call(Entry ebb_api::*entry, Args... args) const {
    return detail::call(session_ ? session_->library.get() : nullptr, entry, id_, args...);
  }

  // Calls an entry whose last argument is a report.
  template <class Report>
  Expected<Report> report(ebb_status (*ebb_api::*entry)(Id, Report *, ebb_error *)) const {
    Report filled{};
    filled.struct_size = sizeof filled;
    if (auto done = call(entry, &filled); !done) return done.error();
    return filled;
  }

  // Calls an entry whose last argument is a new handle, and takes ownership of that.
  template <class Child, class ChildId, class Entry, class... Args>
  Expected<Child> create(ReleaseEntry<ChildId> release, Entry ebb_api::*entry, Args... args) const {
    ChildId id{};
    if (auto done = call(entry, args..., &id); !done) return done.error();
    return adopt<Child>(release, id);
  }

  template <class Child, class ChildId>
  Child adopt(ReleaseEntry<ChildId> release, ChildId id) const {
    Child child;
    Handle<ChildId> &handle = child;
    handle.id_ = id;
    handle.session_ = session_;
    handle.owner_.reset(session_.get(), [session = session_, release, id](Session *) {
      if (session->running && id.id != 0) (session->library->api->*release)(id, nullptr);
    });
    return child;
  }

  Id id_{};
  std::shared_ptr<Session> session_;
  std::shared_ptr<Session> owner_;  // Its deleter releases id_.

 private:
  template <class>
  friend class Handle;

  void swap(Handle &other) noexcept {
    std::swap(id_, other.id_);
    session_.swap(other.session_);
    owner_.swap(other.owner_);
  }
};

inline const char *or_null(const std::string &text) { return text.empty() ? nullptr : text.c_str(); }

template <class Fn, class Event>
void forward(void *user, const Event *event) noexcept {
  (*static_cast<const Fn *>(user))(*event);
}

// Views each item of a container as what the C ABI takes.
template <class Range, class View>
auto views(const Range &range, View view) {
  std::vector<decltype(view(*std::begin(range)))> all;
  all.reserve(std::size(range));
  for (const auto &item : range) all.push_back(view(item));
  return all;
}

inline std::vector<ebb_pair> pairs(const std::map<std::string, std::string> &settings) {
  return views(settings, [](auto &setting) {
    return ebb_pair{setting.first.c_str(), setting.second.c_str()};
  });
}

inline std::vector<const char *> c_strings(const std::vector<std::string> &texts) {
  return views(texts, [](const std::string &text) { return text.c_str(); });
}

inline std::string decimal(long long number) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "%lld", number);
  return digits;
}

inline std::string dtype_name(int32_t dtype) {
  // In the order of their numbers, which start at 1.
  const char *const names[] = {"float32",  "uint8",        "int8",           "uint16",     "int16",
                               "int32",    "int64",        "string",         "bool",       "float16",
                               "float64",  "uint32",       "uint64",         "complex64",  "complex128",
                               "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
                               "uint4",    "int4",         "float4e2m1",     "float8e8m0", "uint2",
                               "int2"};
  if (dtype < 1 || static_cast<size_t>(dtype) > std::size(names)) return "element type " + decimal(dtype);
  return names[dtype - 1];
}

template <class T>
constexpr int32_t integer_dtype() {
  static_assert(std::is_integral_v<T> && sizeof(T) <= 8,
                "no ONNX element type for T: specialize ebb::dtype_of, or pass the dtype and the bytes");
  constexpr bool sign = std::is_signed_v<T>;
  if (sizeof(T) == 1) return sign ? EBB_INT8 : EBB_UINT8;
  if (sizeof(T) == 2) return sign ? EBB_INT16 : EBB_UINT16;
  if (sizeof(T) == 4) return sign ? EBB_INT32 : EBB_UINT32;
  return sign ? EBB_INT64 : EBB_UINT64;
}

}  // namespace detail

// ---- Tensors ----

// The ONNX element type of T. Specialize it for your own half or complex type.
template <class T>
[[gnu::visibility("hidden")]] inline constexpr int32_t dtype_of = detail::integer_dtype<T>();
template <>
inline constexpr int32_t dtype_of<float> = EBB_FLOAT32;
template <>
inline constexpr int32_t dtype_of<double> = EBB_FLOAT64;
template <>
inline constexpr int32_t dtype_of<bool> = EBB_BOOL;
template <>
inline constexpr int32_t dtype_of<ebb_bytes> = EBB_STRING;

using Shape = std::vector<int64_t>;

// A tensor's elements. If they belong to a Result or a Value, it keeps them alive.
template <class T>
class Elements {
 public:
  const T *data() const noexcept { return data_; }
  size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  const T *begin() const noexcept { return data_; }
  const T *end() const noexcept { return data_ + size_; }
  const T &operator[](size_t index) const noexcept { return data_[index]; }

 private:
  friend class Tensor;
  const T *data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
};

// A dense, row-major view. One that you construct borrows your memory, which must outlive its use.
// One from a Result or a Value keeps its memory alive, unless you call Engine::shutdown.
class Tensor {
 public:
  Tensor() = default;
  // Any element type, as bytes.
  Tensor(int32_t dtype, Shape shape, const void *data, uint64_t size_bytes)
      : dtype_(dtype), shape_(std::move(shape)), data_(data), size_bytes_(size_bytes) {}
  // `count` elements at `data`. The shape of a scalar is {}.
  template <class T>
  Tensor(const T *data, size_t count, Shape shape)
      : Tensor(dtype_of<T>, std::move(shape), data, count * sizeof(T)) {}
  // An array, std::array, std::vector or std::span.
  template <class Range>
  Tensor(const Range &elements, Shape shape)
      : Tensor(std::data(elements), std::size(elements), std::move(shape)) {}
  // A vector that is moved in is kept.
  template <class T>
  Tensor(std::vector<T> &&elements, Shape shape) {
    const std::shared_ptr<const std::vector<T>> kept(new std::vector<T>(std::move(elements)));
    *this = Tensor(*kept, std::move(shape));
    owner_ = kept;
  }

  // A string tensor, with its own copy of the text.
  static Tensor of_strings(std::vector<std::string> texts, Shape shape) {
    const auto kept = std::shared_ptr<Texts>(new Texts{std::move(texts), {}});
    kept->second = detail::views(kept->first, [](const std::string &s) {
      return ebb_bytes{s.data(), s.size()};
    });
    Tensor tensor(kept->second, std::move(shape));
    tensor.owner_ = kept;
    return tensor;
  }

  int32_t dtype() const noexcept { return dtype_; }
  const Shape &shape() const noexcept { return shape_; }
  const void *data() const noexcept { return data_; }
  uint64_t size_bytes() const noexcept { return size_bytes_; }
  // The C view, valid while this object is.
  ebb_tensor get() const noexcept {
    return {dtype_, static_cast<uint32_t>(shape_.size()), shape_.data(), data_, size_bytes_};
  }

  // The elements, with no copy. Fails unless T is the element type.
  template <class T>
  Expected<Elements<T>> as() const {
    if (dtype_ != dtype_of<T>) {
      return Error(EBB_INVALID_ARGUMENT, "the tensor holds " + detail::dtype_name(dtype_) +
                                             ", but was read as " + detail::dtype_name(dtype_of<T>));
    }
    Elements<T> elements;
    elements.data_ = static_cast<const T *>(data_);
    elements.size_ = size_bytes_ / sizeof(T);
    elements.owner_ = owner_;
    return elements;
  }

  // A copy of a string tensor's elements.
  Expected<std::vector<std::string>> strings() const {
    const auto elements = as<ebb_bytes>();
    if (!elements) return elements.error();
    return detail::views(*elements, [](const ebb_bytes &s) {
      return s.size ? std::string(static_cast<const char *>(s.data), s.size) : std::string();
    });
  }

 private:
  friend class Result;
  friend class Value;
  using Texts = std::pair<std::vector<std::string>, std::vector<ebb_bytes>>;

  Tensor(const ebb_tensor &view, std::shared_ptr<const void> owner)
      : Tensor(view.dtype, Shape(view.shape, view.shape + view.rank), view.data, view.size_bytes) {
    owner_ = std::move(owner);
  }

  int32_t dtype_ = 0;
  Shape shape_;
  const void *data_ = nullptr;
  uint64_t size_bytes_ = 0;
  std::shared_ptr<const void> owner_;
};

// Your memory, for a run to write an output into.
class Buffer {
 public:
  Buffer() = default;
  // Any element type but strings, as bytes.
  Buffer(int32_t dtype, Shape shape, void *data, uint64_t size_bytes)
      : view_(dtype, std::move(shape), data, size_bytes) {}
  template <class T>
  Buffer(T *data, size_t count, Shape shape)
      : Buffer(dtype_of<T>, std::move(shape), data, count * sizeof(T)) {}
  template <class Range>
  Buffer(Range &elements, Shape shape) : Buffer(std::data(elements), std::size(elements), std::move(shape)) {}

  // The C view, valid while this object is.
  ebb_buffer get() const noexcept {
    const ebb_tensor view = view_.get();
    return {view.dtype, view.rank, view.shape, const_cast<void *>(view.data), view.size_bytes};
  }

 private:
  Tensor view_;
};

// ---- Values, results, tokens, adapters and regions ----

// A tensor, sequence, map or empty optional that an engine holds. It can be the input of a run.
class Value : public detail::Handle<ebb_value> {
 public:
  // Its kind, and how many parts element() offers.
  Expected<ebb_value_info> info() const { return report(&ebb_api::value_info); }

  Expected<Tensor> tensor() const {
    ebb_tensor view{};
    if (auto done = call(&ebb_api::value_tensor, &view); !done) return done.error();
    return Tensor(view, owner_);
  }

  // A sequence's element, or a map's keys (0) or values (1).
  Expected<Value> element(uint64_t index) const {
    return create<Value>(&ebb_api::release_value, &ebb_api::value_element, index);
  }
};

// The outputs of one run. It outlives its model.
class Result : public detail::Handle<ebb_result> {
 public:
  Expected<Tensor> tensor(const std::string &name) const {
    ebb_tensor view{};
    if (auto done = call(&ebb_api::result_tensor, name.c_str(), &view); !done) return done.error();
    return Tensor(view, owner_);
  }

  // An output of any kind, with no copy.
  Expected<Value> value(const std::string &name) const {
    return create<Value>(&ebb_api::release_value, &ebb_api::result_value, name.c_str());
  }
};

// Stops the loads and runs that it is given to.
class Token : public detail::Handle<ebb_token> {
 public:
  // For good, from any thread, and also from a callback. In a signal handler it allocates only if it fails.
  Expected<> cancel() const { return call(&ebb_api::cancel); }
};

// LoRA weights, for RunOptions::adapters.
class Adapter : public detail::Handle<ebb_adapter> {};

// Elements for your Tensors and Buffers, which even an isolated engine uses with no copy. It must outlive
// their use, and must not be read after Engine::shutdown.
template <class T>
class Region : public detail::Handle<ebb_region> {
 public:
  T *data() const noexcept { return session_ ? data_ : nullptr; }
  size_t size() const noexcept { return session_ ? size_ : 0; }
  T *begin() const noexcept { return data(); }
  T *end() const noexcept { return data() + size(); }
  T &operator[](size_t index) const noexcept { return data_[index]; }

 private:
  friend class Engine;
  T *data_ = nullptr;
  size_t size_ = 0;
};

// ---- The arguments of a run ----

// One input of a run. To pass an empty optional, leave the input out.
struct Input {
  Input(std::string input, Tensor view) : name(std::move(input)), tensor(std::move(view)) {}
  Input(std::string input, Value held) : name(std::move(input)), value(std::move(held)) {}
  std::string name;
  Tensor tensor;
  Value value;
};

// One chosen output. With a buffer, it is written there and is not part of the result.
struct Output {
  Output(const char *output) : name(output) {}
  Output(std::string output, Buffer into = {}) : name(std::move(output)), buffer(std::move(into)) {}
  std::string name;
  Buffer buffer;
};

// As ebb_run_options. This and the other option structs may grow, so set their members by name.
struct RunOptions {
  std::vector<Output> outputs;
  // A deadline that has passed, zero or less, counts as one millisecond.
  std::optional<std::chrono::milliseconds> timeout;
  Token token;
  // As EBB_RUN_IN_PLACE: an output's Buffer may be the memory of an input's Tensor.
  bool in_place = false;
  std::map<std::string, std::string> settings;
  std::vector<Adapter> adapters;
};

namespace detail {

inline std::vector<ebb_input> raw_inputs(const std::vector<Input> &inputs) {
  return views(inputs, [](const Input &input) {
    return ebb_input{input.name.c_str(), input.tensor.get(), input.value.get()};
  });
}

inline std::vector<ebb_output> raw_outputs(const std::vector<Output> &outputs) {
  return views(outputs, [](const Output &output) {
    return ebb_output{output.name.c_str(), output.buffer.get()};
  });
}

// The C view of RunOptions, valid while both are.
struct RawRunOptions : ebb_run_options {
  explicit RawRunOptions(const RunOptions &from)
      : ebb_run_options(),
        output_list(raw_outputs(from.outputs)),
        setting_list(pairs(from.settings)),
        adapter_list(views(from.adapters, [](const Adapter &adapter) { return adapter.get(); })) {
    struct_size = sizeof(ebb_run_options);
    if (from.timeout)
      timeout_ms = static_cast<uint32_t>(std::clamp<int64_t>(from.timeout->count(), 1, UINT32_MAX));
    outputs = output_list.data();
    output_count = output_list.size();
    token = from.token.get();
    flags = from.in_place ? EBB_RUN_IN_PLACE : 0;
    settings = setting_list.data();
    setting_count = setting_list.size();
    adapters = adapter_list.data();
    adapter_count = adapter_list.size();
  }
  RawRunOptions(const RawRunOptions &) = delete;

  std::vector<ebb_output> output_list;
  std::vector<ebb_pair> setting_list;
  std::vector<ebb_adapter> adapter_list;
};

// Owns a binding, and keeps the inputs whose elements its runs read.
struct Bound {
  Bound(std::shared_ptr<Session> of, std::vector<Input> given)
      : session(std::move(of)), inputs(std::move(given)) {}
  Bound(const Bound &) = delete;
  ~Bound() {
    if (!session || !session->running || id.id == 0) return;
    const ebb_api &api = *session->library->api;
    api.release_binding(id, nullptr);
    // Inside a callback that is refused, and a submitted run may still be reading the inputs.
    while (api.poll(id, nullptr) == EBB_PENDING) usleep(200);
  }

  std::shared_ptr<Session> session;
  ebb_binding id{};
  std::recursive_mutex rebinding;  // So that a callback is refused, and does not wait for itself.
  std::vector<Input> inputs;
};

}  // namespace detail

// ---- Bindings ----

// As ebb_feedback.
struct Feedback {
  std::string output, input;
};

// As ebb_bind_options.
struct BindOptions {
  RunOptions run;
  std::vector<Feedback> feedback;
  // As EBB_BIND_BACKGROUND: the binding can be submitted.
  bool background = false;
};

// A run whose arguments were given once. Your memory behind its Tensors and Buffers must outlive it, or their
// replacement. When the last copy goes, a submitted run is cancelled and awaited.
class Binding : public detail::Handle<ebb_binding> {
 public:
  Binding() = default;

  // Runs on the calling thread.
  Expected<> run() const { return call(&ebb_api::run_bound); }

  // Runs on one of the engine's threads. Leave the memory alone until the run has ended. This and poll()
  // never wait, and allocate only if they fail.
  Expected<> submit() const { return call(&ebb_api::submit); }

  // False while the submitted run goes on. Then true, or that run's error.
  Expected<bool> poll() const {
    if (!session_) return detail::empty_object();
    ebb_error error;
    const ebb_status status = session_->library->api->poll(id_, &error);
    if (status != EBB_OK && status != EBB_PENDING) return Error(status, error.message);
    return status == EBB_OK;
  }

  // Waits for the submitted run, and gives its outcome.
  Expected<> wait() const { return call(&ebb_api::wait); }

  // For poll(2) or epoll: readable when a submitted run ends. The binding owns it.
  Expected<int> descriptor() const {
    int fd = -1;
    if (auto done = call(&ebb_api::binding_descriptor, &fd); !done) return done.error();
    return fd;
  }

  // The outputs that have no buffer, of the last run that succeeded.
  Expected<Result> result() const {
    return create<Result>(&ebb_api::release_result, &ebb_api::binding_result);
  }

  // Replaces the inputs and outputs that are named.
  Expected<> rebind(std::vector<Input> inputs, const std::vector<Output> &outputs = {}) const {
    if (!session_) return detail::empty_object();
    const auto in = detail::raw_inputs(inputs);
    const auto out = detail::raw_outputs(outputs);
    const std::lock_guard<std::recursive_mutex> lock(bound_->rebinding);
    if (auto done = call(&ebb_api::rebind, in.data(), in.size(), out.data(), out.size()); !done) return done;
    for (Input &input : inputs) {
      for (Input &kept : bound_->inputs) {
        if (kept.name == input.name) std::swap(kept, input);
      }
    }
    return {};
  }

 private:
  friend class Model;

  explicit Binding(std::shared_ptr<detail::Bound> bound) : bound_(std::move(bound)) {
    id_ = bound_->id;
    session_ = bound_->session;
  }

  std::shared_ptr<detail::Bound> bound_;
};

// ---- Models ----

// As ebb_type.
struct Type {
  uint32_t kind = EBB_KIND_NONE;
  int32_t dtype = 0;
  // None when any rank is allowed; -1 for a free dimension.
  std::optional<Shape> shape;
  std::vector<std::string> dimension_names;
  std::shared_ptr<const Type> element;

  Type() = default;
  explicit Type(const ebb_type &from) : kind(from.kind), dtype(from.dtype) {
    if (from.kind == EBB_KIND_TENSOR && from.rank >= 0) {
      shape.emplace(from.shape, from.shape + from.rank);
      dimension_names.assign(from.dimension_names, from.dimension_names + from.rank);
    }
    if (from.element) element.reset(new Type(*from.element));
  }
};

// An input or output of a model.
struct Port {
  std::string name;
  Type type;
};

// A copy of ebb_model_info.
struct ModelInfo {
  bool prepared = false;
  std::vector<Port> inputs, outputs;
  std::string producer, graph_name, domain, description;
  int64_t version = 0;
  std::map<std::string, int64_t> opsets;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> providers{};
  bool snapshot = false;
};

// A loaded model. Its memory goes back when the last copy of this object does.
class Model : public detail::Handle<ebb_model> {
 public:
  Expected<Result> run(const std::vector<Input> &inputs, const RunOptions &options = {}) const {
    const auto in = detail::raw_inputs(inputs);
    const detail::RawRunOptions raw(options);
    return create<Result>(&ebb_api::release_result, &ebb_api::run, in.data(), in.size(), &raw);
  }

  // Checks the arguments of a run once. The binding keeps the model, and each Tensor that owns its elements.
  Expected<Binding> bind(std::vector<Input> inputs, const BindOptions &options = {}) const {
    const std::shared_ptr<detail::Bound> bound(new detail::Bound(session_, std::move(inputs)));
    const auto in = detail::raw_inputs(bound->inputs);
    const detail::RawRunOptions each_run(options.run);
    const auto feedback = detail::views(options.feedback, [](const Feedback &pair) {
      return ebb_feedback{pair.output.c_str(), pair.input.c_str()};
    });
    ebb_bind_options raw{};
    raw.struct_size = sizeof raw;
    raw.flags = options.background ? EBB_BIND_BACKGROUND : 0;
    raw.run = &each_run;
    raw.feedback = feedback.data();
    raw.feedback_count = feedback.size();
    if (auto done = call(&ebb_api::bind, in.data(), in.size(), &raw, &bound->id); !done) return done.error();
    return Binding(bound);
  }

  Expected<ModelInfo> info() const {
    const auto raw = report(&ebb_api::model_info);
    if (!raw) return raw.error();
    ModelInfo info;
    info.prepared = raw->prepared != 0;
    info.snapshot = raw->snapshot != 0;
    const auto port = [](const ebb_port &from) { return Port{from.name, Type(*from.value_type)}; };
    std::transform(raw->inputs, raw->inputs + raw->input_count, std::back_inserter(info.inputs), port);
    std::transform(raw->outputs, raw->outputs + raw->output_count, std::back_inserter(info.outputs), port);
    info.producer = raw->producer;
    info.graph_name = raw->graph_name;
    info.domain = raw->domain;
    info.description = raw->description;
    info.version = raw->version;
    for (size_t i = 0; i < raw->opset_count; i++)
      info.opsets.emplace(raw->opsets[i].name, raw->opsets[i].value);
    for (size_t i = 0; i < raw->metadata_count; i++)
      info.metadata.emplace(raw->metadata[i].key, raw->metadata[i].value);
    info.providers.assign(raw->providers, raw->providers + raw->provider_count);
    return info;
  }

  Expected<ebb_memory> memory() const { return report(&ebb_api::model_memory); }
  Expected<> reset_peak() const { return call(&ebb_api::reset_model_peak); }

  // Stops the profiler, and gives the path of the file that it wrote.
  Expected<std::string> end_profiling() const {
    char path[4096];
    if (auto done = call(&ebb_api::end_profiling, path, sizeof path); !done) return done.error();
    return std::string(path);
  }
};

// ---- Engines ----

// As ebb_provider.
struct Provider {
  Provider(const char *provider) : name(provider) {}
  Provider(std::string provider, std::map<std::string, std::string> own = {})
      : name(std::move(provider)), options(std::move(own)) {}
  std::string name;
  std::map<std::string, std::string> options;
};

// As ebb_model_options. An empty path means none.
struct ModelOptions {
  uint32_t weights = EBB_WEIGHTS_COPY;
  std::string cache_dir;
  uint32_t threads = 0;
  uint32_t optimization = EBB_OPTIMIZE_ALL;
  uint64_t memory_limit = 0;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, std::string> settings;
  std::vector<std::string> operator_libraries;
  std::string profile_prefix;
  std::string data_dir;
  std::function<void(const ebb_progress &)> progress;
  Token token;
  std::vector<Provider> providers{};
  bool snapshot = false;
};

namespace detail {

// The C view of ModelOptions, valid while both are.
struct RawModelOptions : ebb_model_options {
  explicit RawModelOptions(const ModelOptions &from)
      : ebb_model_options(),
        dimension_list(views(from.dimensions,
                             [](auto &d) {
                               return ebb_number{d.first.c_str(), d.second};
                             })),
        setting_list(pairs(from.settings)),
        library_list(c_strings(from.operator_libraries)),
        provider_options(views(from.providers, [](const Provider &p) { return pairs(p.options); })) {
    for (const auto &own : provider_options)
      provider_list.push_back({from.providers[provider_list.size()].name.c_str(), own.data(), own.size()});
    struct_size = sizeof(ebb_model_options);
    weights = from.weights;
    cache_dir = or_null(from.cache_dir);
    threads = from.threads;
    optimization = from.optimization;
    memory_limit = from.memory_limit;
    dimensions = dimension_list.data();
    dimension_count = dimension_list.size();
    settings = setting_list.data();
    setting_count = setting_list.size();
    operator_libraries = library_list.data();
    operator_library_count = library_list.size();
    profile_prefix = or_null(from.profile_prefix);
    data_dir = or_null(from.data_dir);
    if (from.progress) progress = forward<decltype(from.progress), ebb_progress>;
    progress_user = const_cast<void *>(static_cast<const void *>(&from.progress));
    token = from.token.get();
    providers = provider_list.data();
    provider_count = provider_list.size();
    snapshot = from.snapshot;
  }
  RawModelOptions(const RawModelOptions &) = delete;

  std::vector<ebb_number> dimension_list;
  std::vector<ebb_pair> setting_list;
  std::vector<const char *> library_list;
  std::vector<std::vector<ebb_pair>> provider_options;
  std::vector<ebb_provider> provider_list;
};

}  // namespace detail

// A copy of ebb_module.
struct Module {
  std::string path, build_id;
  uint64_t base = 0, size = 0;
};

// A copy of ebb_engine_info.
struct EngineInfo {
  uint32_t threads = 0;
  std::string plugin_version, runtime_version, runtime_path;
  std::vector<Module> modules;
  std::vector<std::string> providers{};
  int64_t helper_pid = 0;
};

// One private ONNX Runtime, or your place in a shared one. It shuts down when it and all that came from it
// are gone.
class Engine : public detail::Handle<ebb_engine> {
 public:
  Expected<Model> load_file(const std::string &path, const ModelOptions &options = {}) const {
    return load(options, &ebb_api::load_file, path.c_str());
  }

  // A length of 0 means up to the file's end. You may close `fd` on return.
  Expected<Model> load_fd(int fd, uint64_t offset, uint64_t length, const ModelOptions &options = {}) const {
    return load(options, &ebb_api::load_fd, fd, offset, length);
  }

  // You may free the bytes on return.
  Expected<Model> load_bytes(const void *bytes, size_t size, const ModelOptions &options = {}) const {
    return load(options, &ebb_api::load_bytes, bytes, size);
  }

  // Copies a tensor into the engine.
  Expected<Value> create_tensor(const Tensor &tensor) const {
    const ebb_tensor view = tensor.get();
    return create<Value>(&ebb_api::release_value, &ebb_api::create_tensor, &view);
  }

  // `dtype` is the element type of an empty sequence, and is otherwise ignored.
  Expected<Value> create_sequence(const std::vector<Value> &elements, int32_t dtype = 0) const {
    const auto ids = detail::views(elements, [](const Value &element) { return element.get(); });
    return create<Value>(&ebb_api::release_value, &ebb_api::create_sequence, dtype, ids.data(), ids.size());
  }

  Expected<Value> create_map(const Tensor &keys, const Tensor &values) const {
    const ebb_tensor key_view = keys.get(), value_view = values.get();
    return create<Value>(&ebb_api::release_value, &ebb_api::create_map, &key_view, &value_view);
  }

  // `count` zeroed elements.
  template <class T>
  Expected<Region<T>> create_region(size_t count) const {
    static_assert(std::is_trivially_copyable_v<T>);
    ebb_region id{};
    void *data = nullptr;
    const uint64_t size = count > SIZE_MAX / sizeof(T) ? UINT64_MAX : count * sizeof(T);
    if (auto done = call(&ebb_api::create_region, size, &id, &data); !done) return done.error();
    auto region = adopt<Region<T>>(&ebb_api::release_region, id);
    region.data_ = static_cast<T *>(data);
    region.size_ = count;
    return region;
  }

  Expected<Token> create_token() const {
    return create<Token>(&ebb_api::release_token, &ebb_api::create_token);
  }

  // An .onnx_adapter file, which may change afterwards.
  Expected<Adapter> load_adapter_file(const std::string &path) const {
    return create<Adapter>(&ebb_api::release_adapter, &ebb_api::load_adapter_file, path.c_str());
  }

  // You may free the bytes on return.
  Expected<Adapter> load_adapter_bytes(const void *bytes, size_t size) const {
    return create<Adapter>(&ebb_api::release_adapter, &ebb_api::load_adapter_bytes, bytes, size);
  }

  Expected<EngineInfo> info() const {
    const auto raw = report(&ebb_api::engine_info);
    if (!raw) return raw.error();
    EngineInfo info{raw->threads, raw->plugin_version, raw->runtime_version, raw->runtime_path, {}};
    for (const ebb_module *m = raw->modules; m != raw->modules + raw->module_count; m++) {
      info.modules.push_back({m->path, m->build_id, m->base, m->size});
    }
    info.providers.assign(raw->providers, raw->providers + raw->provider_count);
    info.helper_pid = raw->helper_pid;
    return info;
  }

  Expected<ebb_memory> memory() const { return report(&ebb_api::engine_memory); }
  Expected<> reset_peak() const { return call(&ebb_api::reset_engine_peak); }
  // Gives all free memory back to the system.
  Expected<> trim() const { return call(&ebb_api::trim); }

  // Shuts down now, cancelling the calls under way. From then on, calls on the engine and on all that came
  // from it give EBB_INVALID_HANDLE, and the Tensors and Elements of its results must not be read.
  Expected<> shutdown() const {
    auto done = call(&ebb_api::shutdown);
    if (done) session_->running = false;
    return done;
  }

 private:
  friend class Plugin;

  template <class Entry, class... Source>
  Expected<Model> load(const ModelOptions &options, Entry ebb_api::*entry, Source... source) const {
    const detail::RawModelOptions raw(options);
    return create<Model>(&ebb_api::release_model, entry, source..., &raw);
  }
};

// ---- The plugin ----

// As ebb_engine_options. An empty path means the search of Plugin::find_runtime.
struct EngineOptions {
  uint32_t threads = 0;
  std::string runtime_path;
  uint64_t memory_limit = 0;
  // May be called on several of your threads at once. The engine keeps a copy.
  detail::LogFn log;
  uint32_t log_level = EBB_LOG_WARN;
  int32_t thread_nice = 0;
  std::vector<uint32_t> cpus;
  // Empty: an engine of your own.
  std::string share;
  uint32_t pool = 0;
  uint32_t isolation = EBB_IN_PROCESS;
  std::vector<std::string> provider_libraries{};
};

// A copy of ebb_runtime_location.
struct RuntimeLocation {
  uint32_t found = 0;
  std::string path;
};

// What Plugin::start_model gives. Either keeps the engine.
struct StartedModel {
  Engine engine;
  Model model;
};

// libebb.so, open. It is closed when this and all its engines are gone.
class Plugin {
 public:
  // Opens `path`. With none: $EBB_PLUGIN, else the plugin beside the executable or in its ../lib, else the
  // one on the system's library path.
  static Expected<Plugin> load(std::string path = {}) {
    if (path.empty()) path = locate();
    void *const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
      const std::string reason = dlerror();
      return Error(EBB_IO, "cannot load the Ebb plugin: " + reason + "; pass its path, or set EBB_PLUGIN");
    }
    Plugin plugin;
    plugin.library_.reset(new detail::Library(handle));
    const auto get_api = reinterpret_cast<ebb_get_api_fn>(dlsym(handle, "ebb_get_api"));
    if (!get_api) return Error(EBB_INVALID_ARGUMENT, path + " is not the Ebb plugin: it has no ebb_get_api");
    const ebb_api *const api = get_api(EBB_ABI_VERSION);
    if (!api || api->struct_size < sizeof(ebb_api)) {
      return Error(EBB_UNSUPPORTED, path + " does not offer all of ABI " + detail::decimal(EBB_ABI_VERSION) +
                                        "." + detail::decimal(EBB_ABI_MINOR) +
                                        ", which this program was built for");
    }
    plugin.library_->api = api;
    return plugin;
  }

  Expected<Engine> start(const EngineOptions &options = {}) const {
    return start_with(options, [&](const ebb_engine_options *raw, ebb_engine *engine) {
      return detail::call(library_.get(), &ebb_api::start, raw, engine);
    });
  }

  // start and load_file in one call. With `snapshot` in the model's options, both are mapped from a file.
  Expected<StartedModel> start_model(const EngineOptions &of_engine, const std::string &path,
                                     const ModelOptions &of_model = {}) const {
    const detail::RawModelOptions raw_model(of_model);
    ebb_model model{};
    const auto started = start_with(of_engine, [&](const ebb_engine_options *raw, ebb_engine *engine) {
      return detail::call(library_.get(), &ebb_api::start_model, raw, path.c_str(), &raw_model, engine,
                          &model);
    });
    if (!started) return started.error();
    return StartedModel{*started, started->adopt<Model>(&ebb_api::release_model, model)};
  }

  // Which runtime start() would use for this `runtime_path`.
  Expected<RuntimeLocation> find_runtime(const std::string &runtime_path = {}) const {
    ebb_runtime_location raw{};
    raw.struct_size = sizeof raw;
    const auto done =
        detail::call(library_.get(), &ebb_api::find_runtime, detail::or_null(runtime_path), &raw);
    if (!done) return done.error();
    return RuntimeLocation{raw.found, raw.path};
  }

  // Shows `visit` each entry of a cache folder, and removes those for which it returns true.
  Expected<> visit_cache(const std::string &cache_dir,
                         std::function<bool(const ebb_cache_entry &)> visit) const {
    const ebb_cache_fn forward = [](void *user, const ebb_cache_entry *entry) noexcept -> int32_t {
      return (*static_cast<decltype(visit) *>(user))(*entry);
    };
    return detail::call(library_.get(), &ebb_api::visit_cache, cache_dir.c_str(), visit ? forward : nullptr,
                        &visit);
  }

  // Closes the plugin, and checks that it has left the process. Gives EBB_BUSY, and changes nothing, while
  // an engine or another copy of this object exists. Also gives EBB_BUSY, after closing, if other code has
  // the library open or the program is linked to it. That is no fault where Ebb may have other users, so do
  // not call value() on the result there.
  Expected<> unload() {
    if (library_.use_count() > 1) {
      return Error(EBB_BUSY,
                   "the plugin is still in use: destroy its engines, all that came from them, "
                   "and the other copies of this Plugin");
    }
    if (!library_) return {};
    const void *const entry = dlsym(library_->handle, "ebb_get_api");
    library_.reset();
    // dlclose reports success also when the library stays.
    Dl_info found;
    if (dladdr(entry, &found) && found.dli_sname && std::string_view(found.dli_sname) == "ebb_get_api") {
      return Error(EBB_BUSY,
                   "the plugin is closed but still loaded: other code has it open, or is linked to it");
    }
    return {};
  }

  // The C table, valid while this object is. NULL when empty.
  const ebb_api *api() const noexcept { return library_ ? library_->api : nullptr; }
  // False when empty.
  explicit operator bool() const noexcept { return library_ != nullptr; }

 private:
  template <class Call>
  Expected<Engine> start_with(const EngineOptions &options, Call call) const {
    Engine engine;
    engine.session_.reset(new detail::Session(library_, options.log));
    detail::Session &session = *engine.session_;
    ebb_engine_options raw{};
    raw.struct_size = sizeof raw;
    raw.threads = options.threads;
    raw.runtime_path = detail::or_null(options.runtime_path);
    raw.memory_limit = options.memory_limit;
    if (session.log) raw.log = detail::forward<detail::LogFn, ebb_log_event>;
    raw.log_user = &session.log;
    raw.log_level = options.log_level;
    raw.thread_nice = options.thread_nice;
    raw.cpus = options.cpus.data();
    raw.cpu_count = options.cpus.size();
    raw.share = detail::or_null(options.share);
    raw.pool = options.pool;
    raw.isolation = options.isolation;
    const auto libraries = detail::c_strings(options.provider_libraries);
    raw.provider_libraries = libraries.data();
    raw.provider_library_count = libraries.size();
    if (auto done = call(&raw, &session.engine); !done) return done.error();
    session.running = true;
    engine.id_ = session.engine;
    return engine;
  }

  static std::string locate() {
    if (const char *named = secure_getenv("EBB_PLUGIN"); named && *named) return named;
    char self[4096];
    const ssize_t length = readlink("/proc/self/exe", self, sizeof self);
    std::string folder(self, length > 0 ? static_cast<size_t>(length) : 0);
    folder.erase(folder.rfind('/') + 1);
    for (const char *near : {"libebb.so.1", "libebb.so", "../lib/libebb.so.1", "../lib/libebb.so"}) {
      if (!folder.empty() && access((folder + near).c_str(), R_OK) == 0) return folder + near;
    }
    return "libebb.so.1";
  }

  std::shared_ptr<detail::Library> library_;
};

}  // namespace ebb

#endif  // EBB_HPP
