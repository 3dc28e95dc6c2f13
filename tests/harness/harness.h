// What every C and C++ test host shares: cases, checks, the plugin, two real models, threads, and the
// baseline. Paths come from the variables that `ebb_tests::command` sets.

#ifndef EBB_TEST_HARNESS_H
#define EBB_TEST_HARNESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ebb.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KIB 1024L
#define MIB (1024L * KIB)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

// What a host can run, each in a fresh process. The harness provides `main`.

// A test that needs no driver. `cargo test` finds it by this word at the start of a line, and runs it in an
// empty working folder: CASE(name) { ... }
#define CASE(name) HOST_ENTRY(name, true)
// A part of a test, which the mod.rs beside the source runs with `arguments`, or whose output it checks.
#define SCENARIO(name) HOST_ENTRY(name, false)

// What follows the scenario's name on the command line, and then NULL.
extern char **arguments;

// Whether to run the long form of a test, which CI only samples.
bool exhaustive(void);

typedef struct host_entry {
  const char *name;
  bool is_case;
  void (*run)(void);
  struct host_entry *next;
} host_entry;

void add_entry(host_entry *entry);

#define HOST_ENTRY(name, is_case)                                   \
  static void entry_##name(void);                                   \
  __attribute__((constructor)) static void add_##name(void) {       \
    static host_entry entry = {#name, is_case, entry_##name, NULL}; \
    add_entry(&entry);                                              \
  }                                                                 \
  static void entry_##name(void)

// Checks. A failure prints its place and reason, and ends the process with status 1.

__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line, const char *format,
                                                             ...);
void expect_at(const char *file, int line, const char *call, ebb_status want, const char *text,
               ebb_status got, const ebb_error *error);

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
// Compares two integers, and shows both on failure: CHECK_INT(threads, <=, 2).
#define CHECK_INT(left, op, right)                                                                      \
  do {                                                                                                  \
    long long left_ = (long long)(left), right_ = (long long)(right);                                   \
    if (!(left_ op right_)) FAIL("not true: %s %s %s (%lld, %lld)", #left, #op, #right, left_, right_); \
  } while (0)

// Calls an entry of `ebb`, adding the error argument, and requires a status and some text in the message:
// FAILS(EBB_IO, "missing.onnx", load_file, engine, "missing.onnx", NULL, &model).
#define FAILS(status, text, entry, ...)                                                             \
  do {                                                                                              \
    ebb_error error_;                                                                               \
    memset(&error_, 'x', sizeof error_);                                                            \
    expect_at(__FILE__, __LINE__, #entry, status, text, ebb->entry(__VA_ARGS__, &error_), &error_); \
  } while (0)
// The same for a call that must succeed: OK(shutdown, engine).
#define OK(entry, ...) FAILS(EBB_OK, "", entry, __VA_ARGS__)

// Paths.

const char *required_env(const char *name);
const char *iris_path(void);
// "minilm", "minilm_q", "kokoro" or "piper". Valid until this thread's next call.
const char *model_path(const char *name);

// The plugin.

// The table of the copy that was opened last.
extern const ebb_api *ebb;
// Whether this is the second run of a case, in which every engine that `ebb->start` starts is isolated.
bool isolated(void);
// Opens $EBB_PLUGIN, or another copy, and sets `ebb`.
void *open_plugin(void);
void *open_plugin_at(const char *path);
void close_plugin(void *plugin);
// Starts an engine on $EBB_RUNTIME, or on another runtime.
ebb_engine start_engine(uint32_t threads);
ebb_engine start_engine_on(const char *runtime, uint32_t threads);
ebb_model load_model(ebb_engine engine, const char *path);
ebb_engine_info engine_info_of(ebb_engine engine);
// Shuts down, unloads, and requires the baseline.
void finish(void *plugin, ebb_engine engine);

// Iris: three flowers, whose labels are 1, 0 and 2.

ebb_input iris_input(void);
void check_iris_result(ebb_result result);
// Runs the model, checks the labels and releases the result.
void check_iris(ebb_model model);
// Opens the plugin, starts, loads, checks, releases, shuts down and closes.
void iris_cycle(void);

// MiniLM: one sentence, whose output "last_hidden_state" has the shape [1, tokens, MINILM_WIDTH].

#define MINILM_INPUTS 3
#define MINILM_TOKENS 8
#define MINILM_MAX_TOKENS 512
#define MINILM_WIDTH 384

// The sentence has MINILM_TOKENS tokens. More are padding that takes time and leaves their output the same.
void minilm_inputs(ebb_input inputs[MINILM_INPUTS], int tokens);
// Runs it on the inputs of MINILM_TOKENS tokens.
ebb_result run_minilm(ebb_model model);
void check_minilm_result(ebb_result result);
// Runs the unquantized model, checks the embedding and releases the result.
void check_minilm(ebb_model model);
// Makes an operator throw, with inputs of unequal length. The runtime catches the exception several frames
// up, which needs the private unwinder.
void check_minilm_throws(ebb_model model);
// Loads, checks and releases iris and MiniLM, with an exception between.
void check_both_models(ebb_engine engine);

// The host's own threads and children.

// libc caches the stacks that it makes, so these threads bring their own, mapped before the baseline.
typedef struct host_thread {
  pthread_t id;
  char *stack;
  size_t stack_size;
} host_thread;

host_thread thread_with_stack(size_t size);
// A thread's first malloc makes a libc arena, which later threads inherit. That is the host's own state, so
// a host whose threads allocate makes it before the baseline.
void make_arenas(host_thread *threads, int count);
// Gives each thread a stack and an arena.
void prepare_threads(host_thread *threads, int count);
void spawn(host_thread *thread, void *(*body)(void *), void *argument);
void *join(host_thread *thread);
// True in the child, which is killed if it hangs.
bool forked(pid_t *child);
// The child's exit status, or 128 and its signal.
int outcome_of(pid_t child);
void sleep_ms(int ms);

// The process, as the kernel and libc see it. Measuring allocates nothing. With isolated engines, memory,
// mappings and threads are summed over the process and its helpers, less the threads that stand in for
// callers.

typedef struct snapshot {
  long virtual_bytes;  // The main stack aside.
  long anonymous_bytes;
  long heap_bytes;  // In use in libc's heap.
  long mappings;
  long threads;
  long descriptors;
  long keys;
} snapshot;

snapshot take_snapshot(void);
// Without any helper's.
long own_virtual_bytes(void);
// Takes the baseline. Call it before the first dlopen, and after starting the host's own threads.
void take_baseline(void);
// Whether anonymous memory grew by at most 256 KiB, libc's heap by at most 32 KiB, and nothing else at all.
// With isolated engines, no child may be left either. Prints the differences to stderr, and the mappings that
// came or went.
bool at_baseline(void);
#define CHECK_BASELINE() CHECK(at_baseline())
// How many mappings have `text` in their line of /proc/self/maps.
int count_mappings(const char *text);
// One of this process's living helpers, or 0.
pid_t find_helper(void);
// Where the runtime is: this process, or with isolated engines its only helper.
pid_t runtime_process(void);
// The path of one of that process's files in /proc, such as "status". Valid until the next measurement.
const char *runtime_file(const char *name);

#ifdef __cplusplus
}
#endif

#endif
