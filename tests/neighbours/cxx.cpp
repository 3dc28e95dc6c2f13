// A C++ host that uses its own strings and exceptions around the plugin's calls. With -DREPLACE_NEW it also
// replaces operator new, which the private runtime must never reach.

#include <atomic>
#include <new>
#include <stdexcept>
#include <string>

#include "harness.h"

namespace {

std::atomic<long> allocations;

// Throws, while the caller's own exception may be in flight, and catches by type.
void throw_and_catch(const std::string &text) {
  try {
    throw std::out_of_range(text + std::string(100, '!'));
  } catch (const std::logic_error &error) {
    CHECK(std::string(error.what()).rfind(text, 0) == 0);
  }
}

// Makes the runtime throw and catch while the host unwinds.
struct RunsWhenDestroyed {
  ebb_model model;

  ~RunsWhenDestroyed() {
    CHECK_INT(std::uncaught_exceptions(), ==, 1);
    check_minilm_throws(model);
    CHECK_INT(std::uncaught_exceptions(), ==, 1);
  }
};

void mix_exceptions(ebb_model model) {
  try {
    try {
      RunsWhenDestroyed guard{model};
      throw std::runtime_error("the host's own exception, too long for a short string");
    } catch (const std::runtime_error &) {
      check_minilm_throws(model);
      throw;
    }
  } catch (const std::exception &error) {
    CHECK(std::string(error.what()).find("the host's own") == 0);
  }
}

void log_with_exceptions(void *count, const ebb_log_event *event) {
  throw_and_catch(event->message);
  ++*static_cast<int *>(count);
}

}  // namespace

#ifdef REPLACE_NEW
// Blocks are offset from malloc's, so that freeing one through the wrong function aborts.
constexpr size_t kOffset = 64;

void *operator new(size_t size) {
  allocations++;
  auto *block = static_cast<char *>(calloc(1, size + kOffset));
  if (!block) throw std::bad_alloc();
  return block + kOffset;
}

__attribute__((noinline)) void operator delete(void *block) noexcept {
  if (block) free(static_cast<char *>(block) - kOffset);
}

void operator delete(void *block, size_t) noexcept { operator delete(block); }
#endif

// Argument: part of the name of the C++ library that this build must use.
SCENARIO(exceptions) {
  CHECK(arguments[0] && count_mappings(arguments[0]) > 0);
  // libc++abi makes a pthread key at the host's first exception.
  throw_and_catch("before");
  take_baseline();
#ifdef REPLACE_NEW
  CHECK_INT(allocations, >, 0);
#endif
  long before = allocations;
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, model_path("minilm"));
  check_minilm_throws(model);
  check_minilm(model);
  CHECK_INT(allocations, ==, before);
  mix_exceptions(model);
  check_minilm(model);
  OK(shutdown, engine);

  int events = 0;
  ebb_engine_options options{};
  options.struct_size = sizeof options;
  options.log = log_with_exceptions;
  options.log_user = &events;
  options.log_level = EBB_LOG_INFO;
  OK(start, &options, &engine);
  check_iris(load_model(engine, iris_path()));
  CHECK_INT(events, >, 0);
  finish(plugin, engine);
  throw_and_catch("after");
}
