// An ordinary C++ library that does all the things that keep one from being unloaded.

#include <atomic>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

// A thread-local with a destructor pins a library for as long as any thread that used it lives.
thread_local std::string word;

// A global that is built on first use and never freed.
std::map<std::string, int> &digits() {
  static auto *table = new std::map<std::string, int>{{"one", 1}, {"two", 2}, {"three", 3}};
  return *table;
}

int digit_of(const char *text) {
  word = text;
  return digits().at(word);  // Throws std::out_of_range.
}

}  // namespace

// Adds up the digits that the words name, with a thread for each. An unknown word counts as 100.
extern "C" int add_words(const char *const *words, int count) {
  std::atomic<int> sum = 0;
  std::vector<std::thread> threads;
  word = "the caller's own, which no other thread may change";
  for (int i = 0; i < count; i++) {
    // In a plain process, each of these leaves a cached stack and a malloc arena.
    threads.emplace_back([&sum, text = words[i]] {
      try {
        sum += digit_of(text);
      } catch (const std::out_of_range &) {
        sum += 100;
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
  if (word.find("the caller's own") != 0) std::abort();
  return sum;
}
