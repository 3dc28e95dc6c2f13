// Reads the `cases.bin` of a suite that tests/generate/suite.py wrote. What it gives points into those bytes.

#ifndef EBB_TEST_CASES_HPP
#define EBB_TEST_CASES_HPP

#include <cstring>
#include <utility>
#include <vector>

#include "ebb.h"

struct Reader {
  const char *at;
  int64_t word() {
    at += 8;
    return *reinterpret_cast<const int64_t *>(at - 8);
  }
  ebb_bytes blob() {
    const uint64_t size = word();
    const char *data = at;
    at += size / 8 * 8 + 8;
    return {data, size};
  }
  const char *text() { return static_cast<const char *>(blob().data); }
};

struct Value {
  explicit Value(Reader &reader) : kind(reader.word()) {
    if (kind == EBB_KIND_TENSOR) {
      tensor.dtype = reader.word();
      tensor.rank = reader.word();
      tensor.shape = reinterpret_cast<const int64_t *>(reader.at);
      reader.at += 8 * tensor.rank;
      if (tensor.dtype == EBB_STRING) texts.resize(reader.word());
      for (ebb_bytes &text : texts) text = reader.blob();
      const ebb_bytes data =
          tensor.dtype == EBB_STRING ? ebb_bytes{texts.data(), texts.size() * sizeof data} : reader.blob();
      // Aligned as the runtime's own tensors are: where a vector loop starts can change a sum's last bit.
      storage.resize(data.size + 64);
      char *aligned = storage.data() + -reinterpret_cast<uintptr_t>(storage.data()) % 64;
      tensor.data = data.size ? memcpy(aligned, data.data, data.size) : nullptr;
      tensor.size_bytes = data.size;
    }
    if (kind == EBB_KIND_SEQUENCE) tensor.dtype = reader.word();
    int64_t count = kind == EBB_KIND_SEQUENCE ? reader.word() : kind == EBB_KIND_MAP ? 2 : 0;
    while (count--) parts.emplace_back(reader);
  }
  Value(Value &&) = default;

  uint32_t kind;
  ebb_tensor tensor{};
  std::vector<char> storage;
  std::vector<ebb_bytes> texts;
  std::vector<Value> parts;
};

using Named = std::vector<std::pair<const char *, Value>>;

struct Case {
  explicit Case(Reader &reader)
      : name(reader.text()), path(reader.text()), offset(reader.word()), length(reader.word()) {
    for (Named *values : {&inputs, &outputs}) {
      for (int64_t count = reader.word(); count--;) {
        const char *key = reader.text();
        values->emplace_back(key, Value(reader));
      }
    }
  }
  const char *name, *path;
  uint64_t offset, length;
  Named inputs, outputs;
};

#endif
