// The inputs of a suite's case, in `engine`.

#ifndef EBB_TEST_INPUTS_HPP
#define EBB_TEST_INPUTS_HPP

#include "cases.hpp"
#include "engine.hpp"

// Why a case failed; empty if it did not. A suite reports all of its failures.
using Failure = std::string;

#define TRY(entry, ...) \
  if (ebb_error error; ebb->entry(__VA_ARGS__, &error) != EBB_OK) return #entry ": " + Failure(error.message)

inline Failure create(const Value &value, ebb_value *made) {
  if (value.kind == EBB_KIND_TENSOR) {
    TRY(create_tensor, engine, &value.tensor, made);
  } else if (value.kind == EBB_KIND_MAP) {
    TRY(create_map, engine, &value.parts[0].tensor, &value.parts[1].tensor, made);
  } else {
    std::vector<ebb_value> elements(value.parts.size());
    for (size_t i = 0; i < elements.size(); i++) {
      if (Failure failure = create(value.parts[i], &elements[i]); !failure.empty()) return failure;
    }
    TRY(create_sequence, engine, value.tensor.dtype, elements.data(), elements.size(), made);
    for (ebb_value element : elements) OK(release_value, element);
  }
  return {};
}

inline Failure add_inputs(const Case &test, std::vector<ebb_input> &inputs) {
  for (const auto &[name, value] : test.inputs) {
    if (value.kind == EBB_KIND_NONE) continue;
    inputs.push_back({name, value.kind == EBB_KIND_TENSOR ? value.tensor : ebb_tensor{}, {}});
    if (value.kind == EBB_KIND_TENSOR) continue;
    if (Failure failure = create(value, &inputs.back().value); !failure.empty()) return failure;
  }
  return {};
}

#endif
