// A library whose exceptions pass through the libc functions that call it back.

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "self_check.h"

template <class Work>
static bool throws(Work work) {
  try {
    work();
  } catch (const std::runtime_error &) {
    return true;
  }
  return false;
}

static void fail() { throw std::runtime_error("on purpose"); }

static const char *check_once_is_tried_again() {
  std::once_flag outer, inner;
  int calls = 0;
  REQUIRE(throws([&] { std::call_once(outer, [&] { std::call_once(inner, fail); }); }));
  // Only the inner one fails this time.
  std::call_once(outer, [&] { calls += throws([&] { std::call_once(inner, fail); }); });
  std::call_once(outer, fail);
  std::call_once(inner, [&] { calls += 10; });
  std::call_once(inner, fail);
  REQUIRE(calls == 11);
  return nullptr;
}

// The first three attempts fail while the others wait.
static const char *check_a_waiter_takes_over() {
  std::once_flag once;
  int attempts = 0;
  std::atomic<int> failures = 0;
  const auto attempt = [&] {
    const int number = ++attempts;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (number <= 3) fail();
  };
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; i++)
    threads.emplace_back([&] { failures += throws([&] { std::call_once(once, attempt); }); });
  for (std::thread &thread : threads) thread.join();
  REQUIRE(attempts == 4 && failures == 3);
  return nullptr;
}

static const char *check(void) {
  TRY(check_once_is_tried_again());
  TRY(on_a_worker(check_once_is_tried_again));
  TRY(check_a_waiter_takes_over());
  int numbers[2] = {};
  REQUIRE(
      throws([&] { qsort(numbers, 2, sizeof(int), [](const void *, const void *) { return fail(), 0; }); }));
  return nullptr;
}
