// Each bad input gets an error that names its cause, a retry works, and the process returns to baseline.

#include "harness.h"

static void *plugin;

static void begin(void) {
  take_baseline();
  plugin = open_plugin();
}

static void retry_and_finish(ebb_engine engine) {
  check_iris(load_model(engine, iris_path()));
  finish(plugin, engine);
}

// Arguments: the library, then texts that the message must hold.
SCENARIO(runtime) {
  begin();
  ebb_engine_options options = {.struct_size = sizeof options, .runtime_path = arguments[0]};
  CHECK(arguments[1]);
  for (char **text = arguments + 1; *text; text++) {
    ebb_engine engine = {1};
    FAILS(EBB_RUNTIME_UNAVAILABLE, *text, start, &options, &engine);
    CHECK_INT(engine.id, ==, 0);
  }
  // A retry must not be what cleans up.
  close_plugin(plugin);
  CHECK_BASELINE();
  plugin = open_plugin();
  ebb_engine engine;
  FAILS(EBB_RUNTIME_UNAVAILABLE, "", start, &options, &engine);
  retry_and_finish(start_engine(2));
}

// Arguments: the file, the status, then texts that the message must hold.
SCENARIO(model) {
  begin();
  ebb_engine engine = start_engine(2);
  CHECK(arguments[2]);
  for (char **text = arguments + 2; *text; text++) {
    ebb_model model = {1};
    FAILS(atoi(arguments[1]), *text, load_file, engine, arguments[0], NULL, &model);
    CHECK_INT(model.id, ==, 0);
  }
  retry_and_finish(engine);
}

// Changes one thing in a good input.
#define REFUSED(text, change)                                                \
  do {                                                                       \
    ebb_input input = iris_input();                                          \
    ebb_result result = {1};                                                 \
    change;                                                                  \
    FAILS(EBB_INVALID_ARGUMENT, text, run, model, &input, 1, NULL, &result); \
    CHECK_INT(result.id, ==, 0);                                             \
    check_iris(model);                                                       \
  } while (0)

CASE(wrong_input_name_type_shape_or_size) {
  begin();
  static const int64_t transposed[] = {4, 3}, flat[] = {12}, negative[] = {-3, 4}, huge[] = {INT64_MAX, 4};
  ebb_engine engine = start_engine(2);
  ebb_model model = load_model(engine, iris_path());
  REFUSED("petals", input.name = "petals");
  REFUSED("int32", input.tensor.dtype = EBB_INT32);
  REFUSED("999", input.tensor.dtype = 999);
  REFUSED("input", input.tensor.shape = transposed);
  REFUSED("input", input.tensor.shape = flat; input.tensor.rank = 1);
  REFUSED("-3", input.tensor.shape = negative);
  REFUSED("input", input.tensor.shape = huge);
  REFUSED("input", input.tensor.rank = EBB_MAX_RANK + 1);
  REFUSED("47", input.tensor.size_bytes = 47);
  REFUSED("48", input.tensor.size_bytes = 52);
  REFUSED("NULL", input.name = NULL);
  REFUSED("NULL", input.tensor.shape = NULL);
  REFUSED("NULL", input.tensor.data = NULL);
  ebb_input twice[] = {iris_input(), iris_input()};
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "input", run, model, twice, 0, NULL, &result);
  FAILS(EBB_INVALID_ARGUMENT, "input", run, model, twice, 2, NULL, &result);
  retry_and_finish(engine);
}

CASE(null_pointers) {
  begin();
  FAILS(EBB_INVALID_ARGUMENT, "NULL", start, NULL, NULL);
  CHECK_INT(ebb->start(NULL, NULL, NULL), ==, EBB_INVALID_ARGUMENT);
  ebb_engine engine;
  CHECK_INT(ebb->start(NULL, &engine, NULL), ==, EBB_OK);
  ebb_model model;
  FAILS(EBB_INVALID_ARGUMENT, "NULL", load_file, engine, NULL, NULL, &model);
  FAILS(EBB_INVALID_ARGUMENT, "NULL", load_file, engine, iris_path(), NULL, NULL);
  model = load_model(engine, iris_path());
  ebb_input input = iris_input();
  ebb_result result;
  FAILS(EBB_INVALID_ARGUMENT, "NULL", run, model, NULL, 1, NULL, &result);
  FAILS(EBB_INVALID_ARGUMENT, "NULL", run, model, &input, 1, NULL, NULL);
  OK(run, model, &input, 1, NULL, &result);
  ebb_tensor tensor;
  FAILS(EBB_INVALID_ARGUMENT, "NULL", result_tensor, result, NULL, &tensor);
  FAILS(EBB_INVALID_ARGUMENT, "NULL", result_tensor, result, "output_label", NULL);
  FAILS(EBB_INVALID_ARGUMENT, "species", result_tensor, result, "species", &tensor);
  FAILS(EBB_INVALID_ARGUMENT, "NULL", engine_info, engine, NULL);
  FAILS(EBB_INVALID_HANDLE, "", shutdown, (ebb_engine){0});
  FAILS(EBB_INVALID_HANDLE, "", release_model, (ebb_model){0});
  FAILS(EBB_INVALID_HANDLE, "", release_result, (ebb_result){0});
  FAILS(EBB_INVALID_HANDLE, "", release_model, (ebb_model){result.id});
  check_iris_result(result);
  retry_and_finish(engine);
}
