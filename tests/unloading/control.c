// The control: plain ONNX Runtime, measured as Ebb is.

#include "plain_runtime.h"

// If the measurement passed this, it would prove nothing about Ebb.
SCENARIO(control) {
  take_baseline();
  CHECK_BASELINE();
  void *library = open_runtime(required_env("EBB_RUNTIME"), RTLD_LOCAL);
  check_own_iris();
  close_runtime(library);
  CHECK(!at_baseline());
}
