// A host whose locale, "comma" in $LOCPATH, has a decimal comma. The first argument says how it has that: as
// the locale of the "process", or of the "thread".

#include <locale.h>
#include <math.h>
#include <time.h>

#include "harness.h"

static int callbacks;

static void check_comma(void) { CHECK(atof("1,25") == 1.25 && atof("1.25") == 1); }

static void take_comma(void) {
  if (strcmp(arguments[0], "process") == 0)
    CHECK(setlocale(LC_NUMERIC, "comma"));
  else
    CHECK(uselocale(newlocale(LC_NUMERIC_MASK, "comma", NULL)));
  check_comma();
}

static void on_log(void *user, const ebb_log_event *event) {
  (void)event;
  check_comma();
  *(int *)user |= 1;
}

static void on_progress(void *user, const ebb_progress *progress) {
  (void)progress;
  check_comma();
  *(int *)user |= 2;
}

static ebb_engine start_logging_to(ebb_log_fn log) {
  ebb_engine_options options = {.struct_size = sizeof options,
                                .threads = 2,
                                .log = log,
                                .log_user = &callbacks,
                                .log_level = EBB_LOG_INFO};
  ebb_engine engine;
  OK(start, &options, &engine);
  return engine;
}

// Second argument: the model "decimals".
SCENARIO(computes) {
  take_comma();
  const locale_t own = uselocale(NULL);
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_logging_to(on_log);
  ebb_model_options options = {
      .struct_size = sizeof options, .progress = on_progress, .progress_user = &callbacks};
  ebb_model model;
  OK(load_file, engine, arguments[1], &options, &model);
  ebb_input input = {.name = "x", .tensor = {EBB_FLOAT32, 1, &(int64_t){1}, &(float){0.5}, sizeof(float)}};
  ebb_result result;
  OK(run, model, &input, 1, NULL, &result);
  ebb_tensor output;
  OK(result_tensor, result, "y", &output);
  const float *y = output.data, expected[] = {1.25, 2.5, 1, 7 / 24.};
  for (size_t i = 0; i < COUNT(expected); i++)
    if (!(fabsf(y[i] - expected[i]) < 1e-6f)) FAIL("y[%zu] is %f; expected %f", i, y[i], expected[i]);
  CHECK_INT(callbacks, ==, 3);
  CHECK(uselocale(NULL) == own);
  check_comma();
  finish(plugin, engine);
}

static void drop_own_locale(void *user, const ebb_log_event *event) {
  (void)event;
  locale_t own = uselocale(LC_GLOBAL_LOCALE);
  if (own == LC_GLOBAL_LOCALE) return;
  freelocale(own);
  ++*(int *)user;
}

SCENARIO(callback_changes_the_locale) {
  take_comma();
  open_plugin();
  load_model(start_logging_to(drop_own_locale), iris_path());
  CHECK(callbacks == 1 && uselocale(NULL) == LC_GLOBAL_LOCALE);
}

// Second argument: the library of stateful_runtime.c.
SCENARIO(keeps_its_state) {
  take_comma();
  const struct lconv *conventions = localeconv();
  const struct tm *date = gmtime(&(time_t){1000000000});
  char words[] = "first second";
  strtok(words, " ");
  srand(7);
  const int first_number = rand();
  srand(7);

  open_plugin();
  ebb_engine_options options = {.struct_size = sizeof options, .runtime_path = arguments[1]};
  ebb_engine engine;
  FAILS(EBB_RUNTIME_UNAVAILABLE, "all checks passed", start, &options, &engine);

  check_comma();
  CHECK(strcmp(conventions->decimal_point, ",") == 0 && date->tm_year == 101);
  CHECK(strtok(NULL, " ") == words + strlen("first ") && rand() == first_number);
}
