// What android.h declares, but for the figures.

#include <math.h>

#include "android.h"

void check_cycles(void (*cycle)(void)) {
  take_baseline();
  for (int left = atoi(arguments[0]); left > 0; left--) cycle();
  CHECK_BASELINE();
}

ebb_model_info info_of(ebb_model model) {
  ebb_model_info info = {.struct_size = sizeof info};
  OK(model_info, model, &info);
  return info;
}

ebb_model load_iris_with(ebb_engine engine, const char *library) {
  ebb_model_options options = {
      .struct_size = sizeof options, .operator_libraries = &library, .operator_library_count = 1};
  ebb_model model;
  OK(load_file, engine, iris_path(), &options, &model);
  return model;
}

double checksum(const float *embeddings) {
  // Element 50 * i of token i, as the model that is not quantized has it.
  static const float unquantized[MINILM_TOKENS] = {-0.355f, 0.214f, -0.466f, -0.548f,
                                                   0.031f,  0.103f, -0.650f, 0.189f};
  for (int i = 0; i < MINILM_TOKENS; i++)
    CHECK(fabsf(embeddings[i * MINILM_WIDTH + i * 50] - unquantized[i]) < 0.15f);
  double sum = 0;
  for (int i = 0; i < MINILM_TOKENS * MINILM_WIDTH; i++) sum += embeddings[i] * (double)(i % 61 + 1);
  return sum;
}
