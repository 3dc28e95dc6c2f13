// Ebb: ONNX inference in a plugin that unloads without a trace.
// Generated from the ebb-ffi crate; to update, run: EBB_BLESS=1 cargo test -p ebb-ffi
//
// Rules for the whole ABI
// - Options and reports start with struct_size and grow only at the end. Zero means "default", and a NULL
//   options pointer means all defaults. In options, unknown trailing bytes that are not zero give
//   EBB_UNSUPPORTED, so an old plugin never ignores a new limit. In reports they are set to zero.
//   Structs without struct_size never change. No struct has implicit padding.
// - Handles are generational ids, salted anew each time the plugin loads. A stale or forged one, or one from
//   another engine, gives EBB_INVALID_HANDLE. A run keeps its model and input values alive.
// - After a failure, a handle that the call would have given is zero and other outputs are unspecified.
// - Every ebb_error pointer may be NULL.
// - No memory changes owner across the boundary, and arguments are borrowed only for the call, except by
//   `bind` and `rebind`.
// - Every call may come from any thread. The caller keeps the library open during every call.
// - Callbacks run on a host thread, during its call, with no lock of Ebb's held. They must return normally.
//   A call made from one gives EBB_BUSY, except for `cancel`, `submit` and `poll`. If one forks, or an operator
//   does, no other thread of the child may call `start` until the call that it came from has returned.

#ifndef EBB_H
#define EBB_H

#include <stddef.h>
#include <stdint.h>

// The argument of `ebb_get_api`. It changes only if the ABI has to break.
#define EBB_ABI_VERSION 1

// The `abi_minor` of a plugin built from this header.
#define EBB_ABI_MINOR 1

// Something failed.
#define EBB_LOG_ERROR 1

// Something is amiss, and work goes on. The default level.
#define EBB_LOG_WARN 2

// What the engine does.
#define EBB_LOG_INFO 3

// Detail.
#define EBB_LOG_DEBUG 4

// Reading the model's structure, and hashing it for the cache.
#define EBB_STAGE_SCAN 1

// Writing a prepared model to the cache.
#define EBB_STAGE_PREPARE 2

// Reading weights and optimizing the graph.
#define EBB_STAGE_LOAD 3

// Done: the last event of a load that succeeds.
#define EBB_STAGE_READY 4

// Each model has workers of its own. The default, unless the engine is shared.
#define EBB_POOL_PER_MODEL 1

// One pool serves all of the engine's models. The default in a shared engine.
#define EBB_POOL_PER_ENGINE 2

// The runtime is in the caller's process. The default.
#define EBB_IN_PROCESS 0

// The runtime is in a helper process, whose crash the caller survives. It contains faults, and is no security sandbox.
#define EBB_OWN_PROCESS 1

// Weights are read once into private memory. The file may change after the load.
#define EBB_WEIGHTS_COPY 0

// Weights stay in the page cache. The file must not be rewritten in place or truncated meanwhile.
#define EBB_WEIGHTS_MAP 1

// Every optimization. The same as 0.
#define EBB_OPTIMIZE_ALL 4

// Also fuse operators.
#define EBB_OPTIMIZE_EXTENDED 3

// Fold constants and drop redundant nodes.
#define EBB_OPTIMIZE_BASIC 2

// Run the graph as written.
#define EBB_OPTIMIZE_NONE 1

// An output's buffer may be the very memory of an input. The answer is right only if the operator that writes
// it is made for that, as `GroupQueryAttention` is, and nothing reads the input afterwards.
#define EBB_RUN_IN_PLACE 1

// The binding can be submitted. It takes a descriptor, and the engine starts a thread unless it has as many
// for its bindings as `threads` says.
#define EBB_BIND_BACKGROUND 1

// From the `runtime_path` option.
#define EBB_FOUND_OPTION 1

// From the variable `EBB_RUNTIME`.
#define EBB_FOUND_ENVIRONMENT 2

// In the folder `ebb` beside the plugin, or in the plugin's own folder.
#define EBB_FOUND_BESIDE_PLUGIN 3

// In `ebb/runtime-ARCH` (x86_64 or aarch64) under `$XDG_CACHE_HOME` or `~/.cache`.
#define EBB_FOUND_USER_CACHE 4

// On the system's library path.
#define EBB_FOUND_SYSTEM 5

// The entry is whole, and its model is still in a file that it was loaded from, or was not in a named file.
#define EBB_CACHE_VALID 1

// The files that its model was loaded from have changed or gone, or Ebb 1.0 made it and it could be wrong.
// For a snapshot, also its libraries, its prepared entry or the Ebb that made it.
#define EBB_CACHE_STALE 2

// It is damaged, was left by a writer that died, or is a snapshot that others can write to.
#define EBB_CACHE_BROKEN 3

// A live process is writing it. It is never removed.
#define EBB_CACHE_WRITING 4

// It has the format of a newer Ebb.
#define EBB_CACHE_NEWER 5

// IEEE single precision.
#define EBB_FLOAT32 1

// Unsigned, 8 bits.
#define EBB_UINT8 2

// Signed, 8 bits.
#define EBB_INT8 3

// Unsigned, 16 bits.
#define EBB_UINT16 4

// Signed, 16 bits.
#define EBB_INT16 5

// Signed, 32 bits.
#define EBB_INT32 6

// Signed, 64 bits.
#define EBB_INT64 7

// Any bytes; each element is an `ebb_bytes`.
#define EBB_STRING 8

// One byte, 0 or 1.
#define EBB_BOOL 9

// IEEE half precision.
#define EBB_FLOAT16 10

// IEEE double precision.
#define EBB_FLOAT64 11

// Unsigned, 32 bits.
#define EBB_UINT32 12

// Unsigned, 64 bits.
#define EBB_UINT64 13

// Two singles, the real part first.
#define EBB_COMPLEX64 14

// Two doubles, the real part first.
#define EBB_COMPLEX128 15

// The upper half of a single.
#define EBB_BFLOAT16 16

// 8-bit float with 4 exponent bits and no infinity.
#define EBB_FLOAT8E4M3FN 17

// 8-bit float with 4 exponent bits, no infinity and no negative zero.
#define EBB_FLOAT8E4M3FNUZ 18

// 8-bit float with 5 exponent bits.
#define EBB_FLOAT8E5M2 19

// 8-bit float with 5 exponent bits, no infinity and no negative zero.
#define EBB_FLOAT8E5M2FNUZ 20

// Unsigned, two to a byte, the low bits first.
#define EBB_UINT4 21

// Signed, two to a byte, the low bits first.
#define EBB_INT4 22

// 4-bit float, two to a byte, the low bits first.
#define EBB_FLOAT4E2M1 23

// An 8-bit power of two.
#define EBB_FLOAT8E8M0 24

// Unsigned, four to a byte, the low bits first.
#define EBB_UINT2 25

// Signed, four to a byte, the low bits first.
#define EBB_INT2 26

// The most dimensions that a tensor may have.
#define EBB_MAX_RANK 64

// An optional that holds nothing.
#define EBB_KIND_NONE 0

// A dense tensor.
#define EBB_KIND_TENSOR 1

// A sequence of tensors or of maps.
#define EBB_KIND_SEQUENCE 2

// A map from integers or strings to scalars.
#define EBB_KIND_MAP 3

// An optional. Only types have this kind; a value is its content, or `EBB_KIND_NONE`.
#define EBB_KIND_OPTIONAL 4

// A sparse tensor or an opaque type, which can be passed between runs but not read.
#define EBB_KIND_OTHER 5

// The outcome of a call. Numbers are never reused; treat an unknown one as a failure.
typedef int32_t ebb_status;

// One line of the log, valid during the callback.
typedef struct ebb_log_event {
  // The size of this struct in the plugin.
  uint32_t struct_size;
  // `EBB_LOG_ERROR` and so on.
  uint32_t level;
  // "ebb" or "onnxruntime".
  const char *source;
  // UTF-8, with no trailing newline.
  const char *message;
} ebb_log_event;

// Receives log events, on whichever host thread is inside a call on the engine, so possibly on several at
// once. At most 1,024 events wait for delivery; a warning counts those dropped.
//
// If the runtime ends the process on such a thread, the callback gets the events that are waiting, and then
// an error from "onnxruntime" whose message starts with "fatal: ". Write that one out before returning.
// With no callback, on any other thread, or if the callback takes over two seconds, they go to stderr.
// An isolated engine puts them in the message of `EBB_CRASHED`.
typedef void (*ebb_log_fn)(void *user, const struct ebb_log_event *event);

// Options of `start`.
typedef struct ebb_engine_options {
  // `sizeof(ebb_engine_options)`.
  uint32_t struct_size;
  // Each model's default, the caller included; at most 1,024. 0: the cores that this process may use.
  uint32_t threads;
  // The ONNX Runtime library, 1.20 or later. NULL: search as `find_runtime` says.
  const char *runtime_path;
  // Bytes of private heap. 0: the machine's or the cgroup's memory. `UINT64_MAX`: no limit.
  uint64_t memory_limit;
  // NULL: events are discarded. Never called after `shutdown` returns or `start` fails.
  ebb_log_fn log;
  // Passed to `log`.
  void *log_user;
  // The most detailed level to deliver. 0: `EBB_LOG_WARN`.
  uint32_t log_level;
  // How much nicer than the process the worker threads are, from -20 to 19. Below 0 needs privilege.
  int32_t thread_nice;
  // The CPUs that worker threads may run on. None: those of the thread that loads the model.
  const uint32_t *cpus;
  // The length of `cpus`.
  size_t cpu_count;
  // Joins the engine of this name, or starts it. NULL: an engine of the caller's own. Each caller has its own
  // `log`, `log_user` and `log_level`. Any other option is the first caller's, and a later caller that sets it
  // to something else gets `EBB_INVALID_ARGUMENT`.
  const char *share;
  // `EBB_POOL_PER_MODEL` or `EBB_POOL_PER_ENGINE`. 0: the default.
  uint32_t pool;
  // `EBB_IN_PROCESS` or `EBB_OWN_PROCESS`.
  uint32_t isolation;
  // Paths of plugin libraries that bring execution providers. They need `EBB_OWN_PROCESS`, and runtime 1.23.
  const char *const *provider_libraries;
  // The length of `provider_libraries`.
  size_t provider_library_count;
} ebb_engine_options;

// One private ONNX Runtime and its heap.
typedef struct ebb_engine {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_engine;

// Why a call failed. The caller owns it, so its text outlives the plugin.
typedef struct ebb_error {
  // The same status that the call returned.
  ebb_status status;
  // NUL-terminated UTF-8; empty after success.
  char message[1020];
} ebb_error;

// A name and its number: a free dimension and its size, or an operator domain and its version.
typedef struct ebb_number {
  // The name.
  const char *name;
  // The number.
  int64_t value;
} ebb_number;

// A key and its value.
typedef struct ebb_pair {
  // The key.
  const char *key;
  // The value.
  const char *value;
} ebb_pair;

// How far a load has come, valid during the callback.
typedef struct ebb_progress {
  // The size of this struct in the plugin.
  uint32_t struct_size;
  // `EBB_STAGE_SCAN` and so on. Never goes back.
  uint32_t stage;
  // Bytes handled in this stage. Never goes back within a stage, and never passes `total_bytes`.
  uint64_t done_bytes;
  // Bytes to handle in this stage.
  uint64_t total_bytes;
} ebb_progress;

// Receives progress on the loading thread. To stop the load, call `cancel` from it.
typedef void (*ebb_progress_fn)(void *user, const struct ebb_progress *progress);

// Lets one thread stop the loads and runs of others.
typedef struct ebb_token {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_token;

// An execution provider, and its options.
typedef struct ebb_provider {
  // One of those in `ebb_engine_info`, in any case and with or without "ExecutionProvider": "cuda", say.
  const char *name;
  // The provider's own. For one from a plugin library, "ebb.device" picks among its devices, counted from 0.
  const struct ebb_pair *options;
  // The length of `options`.
  size_t option_count;
} ebb_provider;

// Options of `load_file`, `load_fd`, `load_bytes` and `start_model`.
typedef struct ebb_model_options {
  // `sizeof(ebb_model_options)`.
  uint32_t struct_size;
  // `EBB_WEIGHTS_COPY` or `EBB_WEIGHTS_MAP`.
  uint32_t weights;
  // Where prepared models are kept, and mapped from. NULL: nothing is written. If the cache cannot be
  // used, the load logs a warning and goes on without it. A model is known there by its content, so a
  // copy of it finds the same entry, also in a read-only folder.
  const char *cache_dir;
  // Threads of one run, the caller included. 0: the engine's. With any other number than that, the model does
  // not use the engine's pool.
  uint32_t threads;
  // `EBB_OPTIMIZE_NONE` and so on. 0: all.
  uint32_t optimization;
  // Bytes for this model's load, runs and results. 0: only the engine's limit.
  uint64_t memory_limit;
  // Sizes for named free dimensions.
  const struct ebb_number *dimensions;
  // The length of `dimensions`.
  size_t dimension_count;
  // The runtime's own session settings, and Ebb's. Loads that differ in "ebb.instance", which is any text, do not
  // share a model. Two are for tests. "ebb.weights_threshold": the size in bytes from which a tensor is served
  // from the file. "ebb.fail_allocation": "N" refuses the model's Nth refusable allocation, counted from 1, and
  // "N+" every later one too.
  const struct ebb_pair *settings;
  // The length of `settings`.
  size_t setting_count;
  // Paths of custom-operator libraries. The engine links a private copy of each, which goes at shutdown. One
  // that only the system linker can load serves one engine at a time, and another gets `EBB_UNSUPPORTED`.
  const char *const *operator_libraries;
  // The length of `operator_libraries`.
  size_t operator_library_count;
  // Turns on the runtime's profiler, which writes a JSON file whose path starts with this.
  const char *profile_prefix;
  // The folder of external data. NULL: the model file's own; a descriptor or bytes have none.
  const char *data_dir;
  // NULL: no progress is reported.
  ebb_progress_fn progress;
  // Passed to `progress`.
  void *progress_user;
  // Stops the load when cancelled.
  struct ebb_token token;
  // Execution providers, best first. None: the CPU's. Any other needs `EBB_OWN_PROCESS`. No node runs on the CPU
  // unless "cpu" ends the list. One that cannot be had is passed over with a warning, if any is left.
  const struct ebb_provider *providers;
  // The length of `providers`.
  size_t provider_count;
  // 1: `start_model` keeps a snapshot of the engine and the model in `cache_dir`, and uses it. If it cannot, it logs a
  // warning and goes on without. A snapshot is code, so nobody else may be able to write to that folder.
  uint32_t snapshot;
  // 0.
  uint32_t reserved;
} ebb_model_options;

// A loaded model. Any number of threads may run it at once.
typedef struct ebb_model {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_model;

// A borrowed, dense, row-major view.
typedef struct ebb_tensor {
  // ONNX's own element type number: `EBB_FLOAT32` and so on.
  int32_t dtype;
  // The number of dimensions; 0 for a scalar.
  uint32_t rank;
  // `rank` sizes. May be NULL for a scalar.
  const int64_t *shape;
  // The elements, aligned for their type. May be NULL when there are none.
  const void *data;
  // Exactly the size that `dtype` and `shape` call for, rounded up to a whole byte.
  uint64_t size_bytes;
} ebb_tensor;

// Any ONNX value that an engine holds. Values never change.
typedef struct ebb_value {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_value;

// One input of a run. To pass an empty optional, leave the input out.
typedef struct ebb_input {
  // The input's name in the model.
  const char *name;
  // Read in place during the run. Only strings are copied.
  struct ebb_tensor tensor;
  // When not zero, stands in place of `tensor`.
  struct ebb_value value;
} ebb_input;

// Like `ebb_tensor`, but memory that a run writes. It cannot hold strings.
typedef struct ebb_buffer {
  // The output's element type.
  int32_t dtype;
  // The number of dimensions; 0 for a scalar.
  uint32_t rank;
  // The exact shape that the output will have.
  const int64_t *shape;
  // Must not overlap another buffer, nor an input except with `EBB_RUN_IN_PLACE`. Its content is unspecified
  // after a failed run.
  void *data;
  // Exactly the size that `dtype` and `shape` call for.
  uint64_t size_bytes;
} ebb_buffer;

// One chosen output of a run.
typedef struct ebb_output {
  // The output's name in the model.
  const char *name;
  // Where to write it; such an output is not part of the result. All zero: the engine holds it.
  struct ebb_buffer buffer;
} ebb_output;

// LoRA weights that a run can give to a model.
typedef struct ebb_adapter {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_adapter;

// Options of `run`.
typedef struct ebb_run_options {
  // `sizeof(ebb_run_options)`.
  uint32_t struct_size;
  // Stops the run, between two nodes, after this long. 0: never.
  uint32_t timeout_ms;
  // The outputs to return. None: all of them. The whole graph runs, whichever are chosen.
  const struct ebb_output *outputs;
  // The length of `outputs`.
  size_t output_count;
  // Stops the run when cancelled, after the present node at the latest.
  struct ebb_token token;
  // `EBB_RUN_IN_PLACE`, or 0.
  uint64_t flags;
  // The runtime's own run settings.
  const struct ebb_pair *settings;
  // The length of `settings`.
  size_t setting_count;
  // The LoRA adapters that are active.
  const struct ebb_adapter *adapters;
  // The length of `adapters`.
  size_t adapter_count;
} ebb_run_options;

// The outputs of one run.
typedef struct ebb_result {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_result;

// What an engine or a model costs. `live_bytes` is `weights_bytes + scratch_bytes + result_bytes`.
typedef struct ebb_memory {
  // `sizeof(ebb_memory)`, set by the caller.
  uint32_t struct_size;
  // Threads that Ebb has started for it. Callers are not counted.
  uint32_t threads;
  // Allocated and not freed: tensors, weights and the runtime's own objects. Limits apply to this.
  uint64_t live_bytes;
  // The most that `live_bytes` has been since the start, the load or the last reset.
  uint64_t peak_bytes;
  // File-backed weights.
  uint64_t mapped_bytes;
  // Weights and graphs; for an engine, also the runtime's own state.
  uint64_t weights_bytes;
  // Held by runs under way, and what operators keep between runs.
  uint64_t scratch_bytes;
  // Results and values that the caller holds.
  uint64_t result_bytes;
  // Free, and kept for the next run until `trim`. Models share it, so it is 0 for a model.
  uint64_t cached_bytes;
  // Private heap that is backed by memory: live, cached and the allocator's slack.
  uint64_t committed_bytes;
  // Address space: heap, mapped weights, stacks and, for an engine, the runtime's code.
  uint64_t reserved_bytes;
  // The limit in force; `UINT64_MAX` for none.
  uint64_t limit_bytes;
} ebb_memory;

// A library that an engine linked privately, which the system linker does not know of.
typedef struct ebb_module {
  // The file.
  const char *path;
  // The GNU build id in hexadecimal; empty if the file has none.
  const char *build_id;
  // An address in memory, less this, is the address in the file.
  uint64_t base;
  // The bytes from `base` to the module's end.
  uint64_t size;
} ebb_module;

// About an engine. Its pointers are valid until shutdown.
typedef struct ebb_engine_info {
  // `sizeof(ebb_engine_info)`, set by the caller.
  uint32_t struct_size;
  // Each model's default number of threads, the caller included.
  uint32_t threads;
  // Ebb's version.
  const char *plugin_version;
  // ONNX Runtime's version.
  const char *runtime_version;
  // ONNX Runtime's file.
  const char *runtime_path;
  // The runtime, its private dependencies, and then the operator libraries that have been linked so far.
  const struct ebb_module *modules;
  // The length of `modules`.
  size_t module_count;
  // The execution providers that the runtime and its plugin libraries offer. One may still lack its driver.
  const char *const *providers;
  // The length of `providers`.
  size_t provider_count;
  // The process id of an isolated engine's helper, in which `modules` are; otherwise 0.
  int64_t helper_pid;
} ebb_engine_info;

// The type that a model declares for an input or output.
typedef struct ebb_type {
  // `EBB_KIND_TENSOR` and so on.
  uint32_t kind;
  // A tensor's element type or a map's key type; otherwise 0.
  int32_t dtype;
  // A tensor's number of dimensions; -1 if any is allowed.
  int64_t rank;
  // `rank` sizes; -1 for a free dimension.
  const int64_t *shape;
  // `rank` symbolic names; empty where a dimension has none.
  const char *const *dimension_names;
  // What a sequence or optional holds, or a map's value type; otherwise NULL.
  const struct ebb_type *element;
} ebb_type;

// An input or output of a model.
typedef struct ebb_port {
  // Its name.
  const char *name;
  // Its type.
  const struct ebb_type *value_type;
} ebb_port;

// About a model. Its pointers are valid until the model is released, and no text is NULL.
typedef struct ebb_model_info {
  // `sizeof(ebb_model_info)`, set by the caller.
  uint32_t struct_size;
  // 1 if the model was loaded from a prepared entry in `cache_dir`, else 0.
  uint32_t prepared;
  // The inputs, less those in `overridable`.
  const struct ebb_port *inputs;
  // The length of `inputs`.
  size_t input_count;
  // The outputs.
  const struct ebb_port *outputs;
  // The length of `outputs`.
  size_t output_count;
  // The program that wrote the model.
  const char *producer;
  // The graph's name.
  const char *graph_name;
  // The model's domain.
  const char *domain;
  // The model's description.
  const char *description;
  // The model's own version number.
  int64_t version;
  // The operator sets that the model imports. The default domain is "ai.onnx".
  const struct ebb_number *opsets;
  // The length of `opsets`.
  size_t opset_count;
  // The model's custom keys, sorted.
  const struct ebb_pair *metadata;
  // The length of `metadata`.
  size_t metadata_count;
  // The execution providers that run its nodes, best first. Before runtime 1.24, those that may.
  const char *const *providers;
  // The length of `providers`.
  size_t provider_count;
  // 1 if the model and its engine were mapped from a snapshot, else 0.
  uint32_t snapshot;
  // 0.
  uint32_t reserved;
  // The initializers that a run may override, by giving them as inputs.
  const struct ebb_port *overridable;
  // The length of `overridable`.
  size_t overridable_count;
  // The graph's description.
  const char *graph_description;
} ebb_model_info;

// About a value.
typedef struct ebb_value_info {
  // `sizeof(ebb_value_info)`, set by the caller.
  uint32_t struct_size;
  // `EBB_KIND_TENSOR` and so on.
  uint32_t kind;
  // How many parts `value_element` offers: a sequence's length, 2 for a map, otherwise 0.
  uint64_t count;
} ebb_value_info;

// Which runtime `start` would use, and why.
typedef struct ebb_runtime_location {
  // `sizeof(ebb_runtime_location)`, set by the caller.
  uint32_t struct_size;
  // `EBB_FOUND_OPTION` and so on.
  uint32_t found;
  // The library, NUL-terminated.
  char path[4096];
} ebb_runtime_location;

// A prepared model or a snapshot in a cache folder, valid during the callback.
typedef struct ebb_cache_entry {
  // The size of this struct in the plugin.
  uint32_t struct_size;
  // `EBB_CACHE_VALID` and so on.
  uint32_t state;
  // The entry's name in the folder.
  const char *name;
  // A file that its model was loaded from; empty if unknown.
  const char *source;
  // The version of ONNX Runtime that made it; empty if unknown.
  const char *runtime_version;
  // Its size on disk.
  uint64_t size_bytes;
  // When it was last loaded, in seconds since 1970.
  int64_t last_used;
  // 1 for a snapshot, and 0 for a prepared model.
  uint32_t snapshot;
  // 0.
  uint32_t reserved;
} ebb_cache_entry;

// Sees one entry of a cache. Returns 0 to keep it and 1 to remove it.
typedef int32_t (*ebb_cache_fn)(void *user, const struct ebb_cache_entry *entry);

// An output of one run that is an input of the next, with no copy.
typedef struct ebb_feedback {
  // It has no buffer, so its shape may change from run to run. It need not be among the chosen outputs.
  const char *output;
  // What it is bound to serves until a run has succeeded.
  const char *input;
} ebb_feedback;

// Options of `bind`.
typedef struct ebb_bind_options {
  // `sizeof(ebb_bind_options)`.
  uint32_t struct_size;
  // `EBB_BIND_BACKGROUND`, or 0.
  uint32_t flags;
  // The options of each run, or NULL. A submitted run's timeout counts from when a thread begins it.
  const struct ebb_run_options *run;
  // The outputs that become inputs.
  const struct ebb_feedback *feedback;
  // The length of `feedback`.
  size_t feedback_count;
} ebb_bind_options;

// A run whose arguments have been given once, to be made many times.
typedef struct ebb_binding {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_binding;

// Memory for the caller's tensors, which no run has to copy even if the engine is isolated.
typedef struct ebb_region {
  // Opaque; never zero in a live handle.
  uint64_t id;
} ebb_region;

// Everything that the plugin can do. It grows only at the end, so check `struct_size` before using an entry
// that a later `abi_minor` added.
typedef struct ebb_api {
  // The size of this struct in the plugin.
  uint32_t struct_size;
  // Rises whenever the ABI grows.
  uint32_t abi_minor;
  // Links a private copy of ONNX Runtime, or joins the one that `share` names. While an engine lives, the plugin
  // stays loaded even if it is closed.
  ebb_status (*start)(const struct ebb_engine_options *options, struct ebb_engine *engine, struct ebb_error *error);
  // Cancels and awaits running calls, releases whatever the caller forgot, and gives back the engine's
  // memory, threads and mappings. The allocator's empty address space goes with the library, at unload.
  // In a shared engine this ends only what came from this handle, unless it is the last.
  ebb_status (*shutdown)(struct ebb_engine engine, struct ebb_error *error);
  // Loads an `.onnx` or `.ort` file, and its external data. If the engine has the same model with the same
  // options, this and the other loads give a new handle to that.
  ebb_status (*load_file)(struct ebb_engine engine,
                          const char *path,
                          const struct ebb_model_options *options,
                          struct ebb_model *model,
                          struct ebb_error *error);
  // Loads `length` bytes at `offset` of a regular file; a length of 0 means up to its end.
  // The caller may close `fd` on return. Its file position is not moved.
  ebb_status (*load_fd)(struct ebb_engine engine,
                        int fd,
                        uint64_t offset,
                        uint64_t length,
                        const struct ebb_model_options *options,
                        struct ebb_model *model,
                        struct ebb_error *error);
  // Gives back the model's memory and threads, at once or when its last run ends.
  ebb_status (*release_model)(struct ebb_model model, struct ebb_error *error);
  // Runs the model. `result` may be NULL if every chosen output has a buffer.
  ebb_status (*run)(struct ebb_model model,
                    const struct ebb_input *inputs,
                    size_t count,
                    const struct ebb_run_options *options,
                    struct ebb_result *result,
                    struct ebb_error *error);
  // Views an output. The view is valid until the result is released or its engine shuts down.
  // Results outlive their model.
  ebb_status (*result_tensor)(struct ebb_result result,
                              const char *name,
                              struct ebb_tensor *tensor,
                              struct ebb_error *error);
  // Releases a result. Values taken from it stay valid.
  ebb_status (*release_result)(struct ebb_result result, struct ebb_error *error);
  // Reports what the engine costs, its models included.
  ebb_status (*engine_memory)(struct ebb_engine engine, struct ebb_memory *memory, struct ebb_error *error);
  // Reports what one model costs.
  ebb_status (*model_memory)(struct ebb_model model, struct ebb_memory *memory, struct ebb_error *error);
  // Gives all free memory back to the system.
  ebb_status (*trim)(struct ebb_engine engine, struct ebb_error *error);
  // Loads a model from memory that the caller may free on return. Weights in it are always copied, once.
  ebb_status (*load_bytes)(struct ebb_engine engine,
                           const void *bytes,
                           size_t size,
                           const struct ebb_model_options *options,
                           struct ebb_model *model,
                           struct ebb_error *error);
  // Describes the engine, its runtime and its private modules.
  ebb_status (*engine_info)(struct ebb_engine engine, struct ebb_engine_info *info, struct ebb_error *error);
  // Describes a model's inputs, outputs and metadata.
  ebb_status (*model_info)(struct ebb_model model, struct ebb_model_info *info, struct ebb_error *error);
  // Gives a new handle to an output of any kind, with no copy. It can be an input of a later run.
  ebb_status (*result_value)(struct ebb_result result,
                             const char *name,
                             struct ebb_value *value,
                             struct ebb_error *error);
  // Copies a tensor into the engine.
  ebb_status (*create_tensor)(struct ebb_engine engine,
                              const struct ebb_tensor *tensor,
                              struct ebb_value *value,
                              struct ebb_error *error);
  // Makes a sequence of tensors or of maps; the caller still releases the elements.
  // `dtype` is the element type of an empty sequence, and is otherwise ignored.
  ebb_status (*create_sequence)(struct ebb_engine engine,
                                int32_t dtype,
                                const struct ebb_value *elements,
                                size_t count,
                                struct ebb_value *value,
                                struct ebb_error *error);
  // Makes a map from two tensors of one dimension and equal length. Keys are int64 or string;
  // values are int64, float32, float64 or string.
  ebb_status (*create_map)(struct ebb_engine engine,
                           const struct ebb_tensor *keys,
                           const struct ebb_tensor *values,
                           struct ebb_value *value,
                           struct ebb_error *error);
  // Says what kind of value this is.
  ebb_status (*value_info)(struct ebb_value value, struct ebb_value_info *info, struct ebb_error *error);
  // Views a tensor. The view is valid until the value is released or its engine shuts down.
  ebb_status (*value_tensor)(struct ebb_value value, struct ebb_tensor *tensor, struct ebb_error *error);
  // Gives a new value: a copy of a sequence's element, or of a map's keys (0) or values (1) as a tensor.
  ebb_status (*value_element)(struct ebb_value value, uint64_t index, struct ebb_value *element, struct ebb_error *error);
  // Releases a value. A run that uses it keeps it alive.
  ebb_status (*release_value)(struct ebb_value value, struct ebb_error *error);
  // Makes a cancel token for this engine's loads and runs.
  ebb_status (*create_token)(struct ebb_engine engine, struct ebb_token *token, struct ebb_error *error);
  // Makes every call that uses the token, now or later, give `EBB_CANCELLED`. It does not wait for them.
  // A callback or a signal handler may call it: it takes no lock that it could wait for, and allocates nothing.
  ebb_status (*cancel)(struct ebb_token token, struct ebb_error *error);
  // Releases a token. Calls that use it go on.
  ebb_status (*release_token)(struct ebb_token token, struct ebb_error *error);
  // Sets the engine's `peak_bytes` to its `live_bytes`.
  ebb_status (*reset_engine_peak)(struct ebb_engine engine, struct ebb_error *error);
  // Sets the model's `peak_bytes` to its `live_bytes`.
  ebb_status (*reset_model_peak)(struct ebb_model model, struct ebb_error *error);
  // Stops the profiler of a model loaded with `profile_prefix`, and gives the path of the file written.
  // `capacity` is the size of `path`, and must be at least 4,096.
  ebb_status (*end_profiling)(struct ebb_model model, char *path, size_t capacity, struct ebb_error *error);
  // Says which runtime `start` would use for this `runtime_path`, which may be NULL. The order is that of
  // the `EBB_FOUND_` numbers. In a folder, the `libonnxruntime.so*` with the highest version wins.
  ebb_status (*find_runtime)(const char *runtime_path, struct ebb_runtime_location *location, struct ebb_error *error);
  // Shows `visit` each entry of a cache folder, most recently used first, and removes those it asks to.
  // Models that are loaded from a removed entry go on working. A missing folder has no entries.
  ebb_status (*visit_cache)(const char *cache_dir, ebb_cache_fn visit, void *user, struct ebb_error *error);
  // For Rust hosts: abi_stable's description of the types that never change.
  const void *(*layout)(void);
  // From here on, ABI 1.1. Loads an `.onnx_adapter` file of LoRA weights, which may change afterwards.
  ebb_status (*load_adapter_file)(struct ebb_engine engine,
                                  const char *path,
                                  struct ebb_adapter *adapter,
                                  struct ebb_error *error);
  // The same, from memory that the caller may free on return.
  ebb_status (*load_adapter_bytes)(struct ebb_engine engine,
                                   const void *bytes,
                                   size_t size,
                                   struct ebb_adapter *adapter,
                                   struct ebb_error *error);
  // Releases an adapter. A run or a binding that uses it keeps it alive.
  ebb_status (*release_adapter)(struct ebb_adapter adapter, struct ebb_error *error);
  // Checks the arguments of a run once, and keeps them with their model, values, token and adapters. The
  // elements of each tensor and buffer stay the caller's, and must be valid until `rebind` replaces them or the
  // binding is released. Each run reads and writes them anew. Names, shapes and strings are copied.
  ebb_status (*bind)(struct ebb_model model,
                     const struct ebb_input *inputs,
                     size_t count,
                     const struct ebb_bind_options *options,
                     struct ebb_binding *binding,
                     struct ebb_error *error);
  // Replaces the inputs and outputs that are named, as when a shape changes or a state starts again.
  ebb_status (*rebind)(struct ebb_binding binding,
                       const struct ebb_input *inputs,
                       size_t input_count,
                       const struct ebb_output *outputs,
                       size_t output_count,
                       struct ebb_error *error);
  // Runs a binding on the calling thread.
  ebb_status (*run_bound)(struct ebb_binding binding, struct ebb_error *error);
  // Has one of the engine's threads run a binding that has `EBB_BIND_BACKGROUND`. Leave its memory alone until
  // `poll` or `wait` says that the run has ended. Until then `submit`, `run_bound`, `rebind` and
  // `binding_result` give `EBB_BUSY`. It takes no lock that it could wait for, allocates nothing and never
  // sleeps, so an audio callback, any other callback and a signal handler may call it. If it overlaps a
  // release or a shutdown, it may give `EBB_CANCELLED`.
  ebb_status (*submit)(struct ebb_binding binding, struct ebb_error *error);
  // Gives `EBB_PENDING` until the run that was submitted last has ended, and from then on that run's outcome.
  // Before the first it gives `EBB_OK`. It may be called wherever `submit` may.
  ebb_status (*poll)(struct ebb_binding binding, struct ebb_error *error);
  // Like `poll`, but it waits for the run to end.
  ebb_status (*wait)(struct ebb_binding binding, struct ebb_error *error);
  // Gives a descriptor for `poll(2)` or `epoll` that becomes readable when a submitted run ends, until the next
  // `poll` or `wait`. Now and then it is readable once more. The binding owns it, and closes it when released.
  ebb_status (*binding_descriptor)(struct ebb_binding binding, int *fd, struct ebb_error *error);
  // Gives a new result, with no copy: the outputs that have no buffer, of the last run that succeeded.
  ebb_status (*binding_result)(struct ebb_binding binding, struct ebb_result *result, struct ebb_error *error);
  // Cancels and awaits a submitted run, and releases the binding. Another thread's `run_bound` is cancelled, and
  // has the memory until it returns.
  ebb_status (*release_binding)(struct ebb_binding binding, struct ebb_error *error);
  // Gives `size` zeroed bytes that start a page. An input or a buffer that lies in them is used in place, by an
  // isolated engine too. They are the caller's memory, so no limit or figure counts them. An isolated engine
  // shares them with its helper, and with the child of a fork.
  ebb_status (*create_region)(struct ebb_engine engine,
                              uint64_t size,
                              struct ebb_region *region,
                              void **data,
                              struct ebb_error *error);
  // Unmaps a region, as `shutdown` does. No run or binding may be using its memory.
  ebb_status (*release_region)(struct ebb_region region, struct ebb_error *error);
  // `start` and `load_file` in one call, which gives both handles or neither. With `snapshot` in the model's options,
  // both are mapped from a file, in a few milliseconds. There is no engine yet to make a `token` with, so that is 0.
  ebb_status (*start_model)(const struct ebb_engine_options *engine_options,
                            const char *path,
                            const struct ebb_model_options *model_options,
                            struct ebb_engine *engine,
                            struct ebb_model *model,
                            struct ebb_error *error);
} ebb_api;

// The type of `ebb_get_api`, for `dlsym`.
typedef const struct ebb_api *(*ebb_get_api_fn)(uint32_t abi_version);

// One element of a string tensor: any bytes, with no terminator.
typedef struct ebb_bytes {
  // May be NULL when `size` is 0.
  const void *data;
  // The number of bytes.
  uint64_t size;
} ebb_bytes;

// Success.
#define EBB_OK 0

// A null pointer, a bad option, or an input with the wrong name, type, shape or size.
#define EBB_INVALID_ARGUMENT 1

// The handle is stale, forged, of another kind or from another engine.
#define EBB_INVALID_HANDLE 2

// No usable ONNX Runtime library was found.
#define EBB_RUNTIME_UNAVAILABLE 3

// The model is empty, corrupt or not accepted by the runtime.
#define EBB_INVALID_MODEL 4

// A memory limit was reached, or the system refused memory.
#define EBB_OUT_OF_MEMORY 5

// The call was stopped by its cancel token or by shutdown.
#define EBB_CANCELLED 6

// A file could not be opened, read or written.
#define EBB_IO 7

// This process is the child of a fork, and the engine had threads or a call was under way. `start` works.
#define EBB_FORKED 8

// The request needs a newer plugin or runtime.
#define EBB_UNSUPPORTED 9

// The call took longer than its `timeout_ms`.
#define EBB_TIMED_OUT 10

// The call came from inside a callback, a submitted run has not ended, or the system refused a thread or a
// descriptor that the call needs.
#define EBB_BUSY 11

// A bug in Ebb.
#define EBB_INTERNAL 12

// An operator failed on these inputs, for example on an index that is out of range.
#define EBB_RUN_FAILED 13

// From `poll` alone: the run has not ended yet.
#define EBB_PENDING 14

// An isolated engine's helper has died. The next call starts another, and handles stay valid.
#define EBB_CRASHED 15

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The plugin's only exported symbol. NULL for an ABI version that it does not speak.
extern const struct ebb_api *ebb_get_api(uint32_t abi_version);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EBB_H */
