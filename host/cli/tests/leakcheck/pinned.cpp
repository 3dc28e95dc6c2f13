// A library that C++ keeps loaded, in one of two ways.

#ifdef UNIQUE

inline int &counter() {
  static int count;
  return count;
}

extern "C" void touch() { counter()++; }

#else

namespace {
volatile int sink;
struct Guard {
  int count = 0;
  ~Guard() { sink = count; }
};
thread_local Guard guard;
}  // namespace

extern "C" void touch() { guard.count++; }

#endif
