// An SQLite extension that runs ONNX models, and gives back all their memory when the connection closes.
//
//     cc -shared -fPIC ebb_sqlite.c -o ebb_sqlite.so $(pkg-config --cflags --libs ebb)
//     sqlite> .load ./ebb_sqlite
//     sqlite> SELECT ebb_predict('iris.onnx', 6.1, 2.8, 4.7, 1.2);
//
// ebb_predict(MODEL, VALUE...) runs one row. Each VALUE is a number or a flat JSON array of numbers. A model
// with one input takes them all; otherwise there is one for each input. The answer is the model's first
// output: a number if it has one element, else a flat JSON array. A NULL argument gives NULL.

#include <dlfcn.h>
#include <ebb.h>
#include <math.h>
#include <sqlite3ext.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

SQLITE_EXTENSION_INIT1

#ifndef EBB_PLUGIN_PATH
#define EBB_PLUGIN_PATH "libebb.so.1"
#endif

typedef struct loaded_model {
  struct loaded_model *next;
  ebb_model handle;
  ebb_model_info info;
  char path[];
} loaded_model;

// One for each connection. The plugin is opened by the first prediction.
typedef struct {
  void *plugin;
  const ebb_api *ebb;
  ebb_engine engine;
  loaded_model *models;
} connection;

// The memory behind one input.
typedef struct {
  int64_t shape[EBB_MAX_RANK];
  char *data;
  size_t count, capacity;
} row_buffer;

__attribute__((format(printf, 2, 3))) static bool fail(sqlite3_context *call, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *reason = sqlite3_vmprintf(format, arguments);
  va_end(arguments);
  char *message = reason ? sqlite3_mprintf("ebb_predict: %z", reason) : NULL;
  message ? sqlite3_result_error(call, message, -1) : sqlite3_result_error_nomem(call);
  sqlite3_free(message);
  return false;
}

static bool start(sqlite3_context *call, connection *state) {
  const char *path = getenv("EBB_PLUGIN");
  void *plugin = dlopen(path && *path ? path : EBB_PLUGIN_PATH, RTLD_NOW | RTLD_LOCAL);
  if (!plugin) return fail(call, "%s; set EBB_PLUGIN to the path of libebb.so", dlerror());
  const ebb_get_api_fn get_api = (ebb_get_api_fn)dlsym(plugin, "ebb_get_api");
  const ebb_api *ebb = get_api ? get_api(EBB_ABI_VERSION) : NULL;
  ebb_error error = {.message = "the library is not an Ebb plugin of this ABI version"};
  if (!ebb || ebb->start(NULL, &state->engine, &error)) {
    dlclose(plugin);
    return fail(call, "%s", error.message);
  }
  state->plugin = plugin;
  state->ebb = ebb;
  return true;
}

// Shutdown releases the models too.
static void close_connection(void *user) {
  connection *state = user;
  if (state->plugin) {
    state->ebb->shutdown(state->engine, NULL);
    dlclose(state->plugin);
  }
  for (loaded_model *model = state->models, *next; model; model = next) {
    next = model->next;
    sqlite3_free(model);
  }
  sqlite3_free(state);
}

static const loaded_model *find_model(sqlite3_context *call, connection *state, const char *path) {
  for (const loaded_model *model = state->models; model; model = model->next) {
    if (strcmp(model->path, path) == 0) return model;
  }
  if (!state->plugin && !start(call, state)) return NULL;
  loaded_model *model = sqlite3_malloc64(sizeof *model + strlen(path) + 1);
  if (!model) return sqlite3_result_error_nomem(call), NULL;
  *model = (loaded_model){.next = state->models, .info.struct_size = sizeof model->info};
  strcpy(model->path, path);
  ebb_error error;
  if (state->ebb->load_file(state->engine, path, NULL, &model->handle, &error) ||
      state->ebb->model_info(model->handle, &model->info, &error)) {
    sqlite3_free(model);
    return fail(call, "%s", error.message), NULL;
  }
  return state->models = model;
}

// The size of the element types that this example handles; 0 for the others.
static size_t element_size(int32_t dtype) {
  return dtype == EBB_FLOAT32 || dtype == EBB_INT32 ? 4 : dtype == EBB_FLOAT64 || dtype == EBB_INT64 ? 8 : 0;
}

static bool append_number(sqlite3_context *call, const ebb_port *port, row_buffer *row,
                          sqlite3_value *value) {
  const int32_t dtype = port->value_type->dtype;
  const int type = sqlite3_value_numeric_type(value);  // Imported CSV columns hold numbers as text.
  const double real = sqlite3_value_double(value);
  const int64_t whole = sqlite3_value_int64(value);
  const bool wants_whole = dtype == EBB_INT32 || dtype == EBB_INT64;
  const bool fits = (double)whole == real && (dtype == EBB_INT64 || whole == (int32_t)whole);
  if ((type != SQLITE_INTEGER && type != SQLITE_FLOAT) || (wants_whole && !fits)) {
    const char *text = (const char *)sqlite3_value_text(value);
    return fail(call, "input '%s' takes %s, not '%.40s'", port->name,
                wants_whole ? "integers within its range" : "numbers", text ? text : "null");
  }
  if (row->count == row->capacity) {
    char *grown =
        sqlite3_realloc64(row->data, (row->capacity = row->capacity * 2 + 16) * element_size(dtype));
    if (!grown) return sqlite3_result_error_nomem(call), false;
    row->data = grown;
  }
  if (dtype == EBB_FLOAT32) ((float *)row->data)[row->count] = (float)real;
  if (dtype == EBB_FLOAT64) ((double *)row->data)[row->count] = real;
  if (dtype == EBB_INT32) ((int32_t *)row->data)[row->count] = (int32_t)whole;
  if (dtype == EBB_INT64) ((int64_t *)row->data)[row->count] = whole;
  row->count++;
  return true;
}

static bool append(sqlite3_context *call, const ebb_port *port, row_buffer *row, sqlite3_value *value) {
  const char *text =
      sqlite3_value_type(value) == SQLITE_TEXT ? (const char *)sqlite3_value_text(value) : NULL;
  if (!text || text[strspn(text, " \t\r\n")] != '[') return append_number(call, port, row, value);

  sqlite3 *database = sqlite3_context_db_handle(call);
  sqlite3_stmt *each = NULL;
  int status = sqlite3_prepare_v2(database, "SELECT value FROM json_each(?)", -1, &each, NULL);
  if (status == SQLITE_OK) status = sqlite3_bind_value(each, 1, value);
  bool good = true;
  while (good && (status == SQLITE_OK || status == SQLITE_ROW) &&
         (status = sqlite3_step(each)) == SQLITE_ROW) {
    sqlite3_value *element = sqlite3_value_dup(sqlite3_column_value(each, 0));
    good = element ? append_number(call, port, row, element) : fail(call, "out of memory");
    sqlite3_value_free(element);
  }
  if (good && status != SQLITE_DONE)
    good = fail(call, "input '%s': %s", port->name, sqlite3_errmsg(database));
  sqlite3_finalize(each);
  return good;
}

// Makes one input from `count` values. Free dimensions are 1, but for the last one after the batch's, which
// takes whatever the fixed ones leave.
static bool make_input(sqlite3_context *call, const ebb_port *port, sqlite3_value **values, int count,
                       row_buffer *row, ebb_input *input) {
  const ebb_type *type = port->value_type;
  if (type->kind != EBB_KIND_TENSOR || type->rank < 0 || !element_size(type->dtype)) {
    return fail(call, "input '%s' is not a tensor of known rank with 32- or 64-bit numbers", port->name);
  }
  for (int i = 0; i < count; i++) {
    if (!append(call, port, row, values[i])) return false;
  }
  size_t fixed = 1;
  int64_t *stretch = NULL;
  for (int64_t axis = 0; axis < type->rank; axis++) {
    row->shape[axis] = type->shape[axis] < 0 ? 1 : type->shape[axis];
    fixed *= (size_t)row->shape[axis];
    if (type->shape[axis] < 0 && (axis > 0 || type->rank == 1)) stretch = &row->shape[axis];
  }
  if (stretch && fixed && row->count % fixed == 0) {
    *stretch = (int64_t)(row->count / fixed);
  } else if (row->count != fixed) {
    return fail(call, "input '%s' takes %s%lld numbers, not %lld", port->name,
                stretch ? "a multiple of " : "", (long long)fixed, (long long)row->count);
  }
  const size_t bytes = row->count * element_size(type->dtype);
  *input = (ebb_input){.name = port->name, .tensor = {type->dtype, type->rank, row->shape, row->data, bytes}};
  return true;
}

static void answer(sqlite3_context *call, const char *name, const ebb_tensor *output) {
  const int32_t dtype = output->dtype;
  if (!element_size(dtype)) {
    fail(call, "output '%s' does not hold 32- or 64-bit numbers", name);
    return;
  }
  const size_t count = output->size_bytes / element_size(dtype);
  sqlite3_str *json = count == 1 ? NULL : sqlite3_str_new(sqlite3_context_db_handle(call));
  if (json) sqlite3_str_appendall(json, "[");
  for (size_t i = 0; i < count; i++) {
    if (i > 0) sqlite3_str_appendall(json, ",");
    if (dtype == EBB_INT32 || dtype == EBB_INT64) {
      const long long whole =
          dtype == EBB_INT32 ? ((const int32_t *)output->data)[i] : ((const int64_t *)output->data)[i];
      json ? sqlite3_str_appendf(json, "%lld", whole) : sqlite3_result_int64(call, whole);
    } else {
      const bool single = dtype == EBB_FLOAT32;
      const double real = single ? ((const float *)output->data)[i] : ((const double *)output->data)[i];
      const char *format = !isfinite(real) ? "null" : single ? "%!.9g" : "%!.17g";
      json ? sqlite3_str_appendf(json, format, real) : sqlite3_result_double(call, real);
    }
  }
  if (!json) return;
  sqlite3_str_appendall(json, "]");
  const int status = sqlite3_str_errcode(json);
  sqlite3_result_text(call, sqlite3_str_finish(json), -1, sqlite3_free);
  if (status != SQLITE_OK) sqlite3_result_error_code(call, status);
}

static void run(sqlite3_context *call, const ebb_api *ebb, const loaded_model *model,
                const ebb_input *inputs) {
  const ebb_output first = {.name = model->info.outputs[0].name};
  const ebb_run_options options = {.struct_size = sizeof options, .outputs = &first, .output_count = 1};
  ebb_result result = {0};
  ebb_tensor output;
  ebb_error error;
  if (ebb->run(model->handle, inputs, model->info.input_count, &options, &result, &error) ||
      ebb->result_tensor(result, first.name, &output, &error)) {
    fail(call, "%s", error.message);
  } else {
    answer(call, first.name, &output);
  }
  if (result.id) ebb->release_result(result, NULL);
}

static void predict(sqlite3_context *call, int argc, sqlite3_value **argv) {
  for (int i = 0; i < argc; i++) {
    if (sqlite3_value_type(argv[i]) == SQLITE_NULL) return;
  }
  const char *path = argc >= 2 ? (const char *)sqlite3_value_text(argv[0]) : NULL;
  if (!path) {
    fail(call, "it takes a model's path and at least one value");
    return;
  }
  connection *state = sqlite3_user_data(call);
  const loaded_model *model = find_model(call, state, path);
  if (!model) return;
  const int count = (int)model->info.input_count, values = argc - 1;
  if ((count != 1 && count != values) || model->info.output_count == 0) {
    fail(call, "%s has %d inputs and needs a value for each, not %d", path, count, values);
    return;
  }

  ebb_input inputs[count];  // SQLite limits the number of arguments.
  row_buffer *rows = sqlite3_malloc64(count * sizeof *rows);
  if (!rows) {
    sqlite3_result_error_nomem(call);
    return;
  }
  memset(rows, 0, count * sizeof *rows);
  bool good = true;
  for (int i = 0; good && i < count; i++) {
    good = make_input(call, &model->info.inputs[i], argv + 1 + i, values / count, &rows[i], &inputs[i]);
  }
  if (good) run(call, state->ebb, model, inputs);
  for (int i = 0; i < count; i++) sqlite3_free(rows[i].data);
  sqlite3_free(rows);
}

int sqlite3_extension_init(sqlite3 *database, char **message, const sqlite3_api_routines *routines) {
  (void)message;
  SQLITE_EXTENSION_INIT2(routines);
  connection *state = sqlite3_malloc(sizeof *state);
  if (!state) return SQLITE_NOMEM;
  *state = (connection){0};
  // It reads files, so the views and triggers of a database from elsewhere must not be able to call it.
  return sqlite3_create_function_v2(database, "ebb_predict", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, state,
                                    predict, NULL, NULL, close_connection);
}
