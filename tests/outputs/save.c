// Saves the outputs of both models, for same_outputs.py to compare.

#include "harness.h"

static void save(FILE *file, ebb_tensor tensor) {
  CHECK_INT(fwrite(tensor.data, 1, tensor.size_bytes, file), ==, tensor.size_bytes);
}

// Argument: a file, which gets the bytes of iris's labels and probabilities, then of MiniLM's embedding.
SCENARIO(save_outputs) {
  FILE *file = fopen(arguments[0], "wb");
  CHECK(file);
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  ebb_input inputs[MINILM_INPUTS] = {iris_input()};
  ebb_result result;
  ebb_tensor tensor;
  OK(run, load_model(engine, iris_path()), inputs, 1, NULL, &result);
  OK(result_tensor, result, "output_label", &tensor);
  save(file, tensor);
  ebb_value flowers, classes, probabilities;
  OK(result_value, result, "output_probability", &flowers);
  for (int i = 0; i < 3; i++) {
    OK(value_element, flowers, i, &classes);
    OK(value_element, classes, 1, &probabilities);
    OK(value_tensor, probabilities, &tensor);
    save(file, tensor);
  }
  minilm_inputs(inputs, MINILM_TOKENS);
  OK(run, load_model(engine, model_path("minilm")), inputs, MINILM_INPUTS, NULL, &result);
  OK(result_tensor, result, "last_hidden_state", &tensor);
  save(file, tensor);
  finish(plugin, engine);
  CHECK(fclose(file) == 0);
}
