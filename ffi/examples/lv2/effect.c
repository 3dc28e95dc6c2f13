// An LV2 effect that plays its input through a recurrent model, as amplifier simulators do.
//
//     mkdir ~/.lv2/ebb.lv2 && cp manifest.ttl model.onnx ~/.lv2/ebb.lv2
//     cc -shared -fPIC effect.c -o ~/.lv2/ebb.lv2/effect.so $(pkg-config --cflags --libs ebb)
//
// The model takes "audio" [samples] and "state" [1, 1, STATE_SIZE], and gives "processed" and "next_state".
// tests/generate/effect.py writes one.
//
// No instance knows of another, yet all share one engine and one copy of the model, and the last to go takes
// Ebb with it. The audio thread only submits and polls. It gathers one block while the one before is
// computed, so the effect is two blocks late. The host's buffers must be no longer than a block, or the model
// gets no time between two of them.

#include <dlfcn.h>
#include <ebb.h>
#include <limits.h>
#include <lv2/core/lv2.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef EBB_PLUGIN_PATH
#define EBB_PLUGIN_PATH "libebb.so.1"
#endif

enum { BLOCK = 512, STATE_SIZE = 32 };
enum { PORT_IN, PORT_OUT, PORT_FREEWHEEL, PORT_LATENCY, PORT_COUNT };

typedef struct effect {
  void *library;
  const ebb_api *ebb;
  ebb_engine engine;
  ebb_binding binding;
  float *ports[PORT_COUNT];
  // The audio thread's own blocks, and its place in them.
  float recorded[BLOCK], playing[BLOCK];
  uint32_t position;
  // The binding's, which the audio thread touches only between runs.
  float audio[BLOCK], processed[BLOCK];
} effect;

static const int64_t block_shape[] = {BLOCK}, state_shape[] = {1, 1, STATE_SIZE};
static const float zeros[STATE_SIZE];
static const ebb_input first_state = {"state", {EBB_FLOAT32, 3, state_shape, zeros, sizeof zeros}, {0}};

static bool bind_model(effect *self, const char *bundle, ebb_error *error) {
  const ebb_api *ebb = self->ebb;
  // Whatever is left unset is the first user's to choose, so this gets along with any other user of the name.
  const ebb_engine_options start = {.struct_size = sizeof start, .share = "audio"};
  if (ebb->start(&start, &self->engine, error) != EBB_OK) return false;

  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/model.onnx", bundle);
  const ebb_model_options load = {.struct_size = sizeof load, .threads = 1};
  ebb_model model;
  if (ebb->load_file(self->engine, path, &load, &model, error) != EBB_OK) return false;

  const ebb_input inputs[] = {{"audio", {EBB_FLOAT32, 1, block_shape, self->audio, sizeof self->audio}, {0}},
                              first_state};
  const ebb_output output = {"processed",
                             {EBB_FLOAT32, 1, block_shape, self->processed, sizeof self->processed}};
  const ebb_run_options run = {.struct_size = sizeof run, .outputs = &output, .output_count = 1};
  const ebb_feedback feedback = {.output = "next_state", .input = "state"};
  const ebb_bind_options bind = {.struct_size = sizeof bind,
                                 .flags = EBB_BIND_BACKGROUND,
                                 .run = &run,
                                 .feedback = &feedback,
                                 .feedback_count = 1};
  return ebb->bind(model, inputs, 2, &bind, &self->binding, error) == EBB_OK;
}

static void cleanup(LV2_Handle instance) {
  effect *self = instance;
  // This ends the binding's run and releases the model, and touches nothing of another instance's.
  if (self->engine.id) self->ebb->shutdown(self->engine, NULL);
  if (self->library) dlclose(self->library);
  free(self);
}

static LV2_Handle instantiate(const LV2_Descriptor *descriptor, double rate, const char *bundle,
                              const LV2_Feature *const *features) {
  (void)rate, (void)features;
  effect *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  self->library = dlopen(EBB_PLUGIN_PATH, RTLD_NOW | RTLD_LOCAL);
  const ebb_get_api_fn get_api = self->library ? (ebb_get_api_fn)dlsym(self->library, "ebb_get_api") : NULL;
  self->ebb = get_api ? get_api(EBB_ABI_VERSION) : NULL;
  ebb_error error = {.message = "it needs " EBB_PLUGIN_PATH ", with ABI 1.1 or later"};
  if (self->ebb && self->ebb->abi_minor >= 1 && bind_model(self, bundle, &error)) return self;
  fprintf(stderr, "%s: %s\n", descriptor->URI, error.message);
  cleanup(self);
  return NULL;
}

static void connect_port(LV2_Handle instance, uint32_t port, void *data) {
  if (port < PORT_COUNT) ((effect *)instance)->ports[port] = data;
}

// Forgets all that has been played. Hosts call this outside the audio thread.
static void activate(LV2_Handle instance) {
  effect *self = instance;
  self->ebb->wait(self->binding, NULL);
  self->ebb->rebind(self->binding, &first_state, 1, NULL, 0, NULL);
  memset(self->playing, 0, sizeof self->playing);
  memset(self->processed, 0, sizeof self->processed);
  self->position = 0;
}

static void exchange_blocks(effect *self) {
  // When the host renders to a file there is no deadline, and no block may be lost.
  const bool may_wait = *self->ports[PORT_FREEWHEEL] > 0;
  const ebb_status status = (may_wait ? self->ebb->wait : self->ebb->poll)(self->binding, NULL);
  if (status == EBB_OK) {
    memcpy(self->playing, self->processed, sizeof self->playing);
  } else {
    memset(self->playing, 0, sizeof self->playing);
  }
  // A model that is late costs this effect a block, and the host nothing.
  if (status == EBB_PENDING) return;
  memcpy(self->audio, self->recorded, sizeof self->audio);
  self->ebb->submit(self->binding, NULL);
}

static void run(LV2_Handle instance, uint32_t sample_count) {
  effect *self = instance;
  *self->ports[PORT_LATENCY] = 2 * BLOCK;
  for (uint32_t i = 0; i < sample_count; i++) {
    self->recorded[self->position] = self->ports[PORT_IN][i];
    self->ports[PORT_OUT][i] = self->playing[self->position];
    self->position = (self->position + 1) % BLOCK;
    if (self->position == 0) exchange_blocks(self);
  }
}

LV2_SYMBOL_EXPORT const LV2_Descriptor *lv2_descriptor(uint32_t index) {
  static const LV2_Descriptor descriptor = {
      .URI = "urn:ebb:examples:effect",
      .instantiate = instantiate,
      .connect_port = connect_port,
      .activate = activate,
      .run = run,
      .cleanup = cleanup,
  };
  return index == 0 ? &descriptor : NULL;
}
