// Plain ONNX Runtime under emulation, through the benchmark's plain.c.

#include "../bench/backend.h"
#include "guest.h"

void die(const char *what, const char *why) { FAIL("%s: %s", what, why); }

// The control: plain ONNX Runtime fails the same measurement. Prints quantized MiniLM's checksum, since
// integer kernels round differently on each architecture.
SCENARIO(plain) {
  take_guest_baseline();
  job job = {.runtime = required_env("EBB_RUNTIME"),
             .model = model_path("minilm_q"),
             .output = "last_hidden_state",
             .threads = 2,
             .input_count = MINILM_INPUTS};
  minilm_inputs(job.inputs, MINILM_TOKENS);
  double sum;
  instance *plain = backend_open(&job);
  backend_run(plain, &job, &sum);
  backend_close(plain);
  CHECK(!is_as_it_was());
  printf("%a\n", sum);
}
