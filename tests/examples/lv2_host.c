// A host on Lilv, the library that most LV2 hosts use, with twenty instances of the example effect. It knows
// nothing of Ebb. Its argument is the folder of tests/generate/effect.py, and $LV2_PATH has the bundle.

#include <lilv/lilv.h>
#include <math.h>

#include "harness.h"

enum { INSTANCES = 20, SAMPLES = 8192, BUFFER = 128 };

typedef struct track {
  LilvInstance *instance;
  float latency;
} track;

static track tracks[INSTANCES];
static float signal_in[SAMPLES], expected[SAMPLES], played[INSTANCES][SAMPLES], freewheel;

static void read_samples(const char *name, float *samples) {
  CHECK(chdir(arguments[0]) == 0);
  FILE *file = fopen(name, "rb");
  CHECK(file && fread(samples, sizeof *samples, SAMPLES, file) == SAMPLES);
  fclose(file);
}

static void add_track(const LilvPlugin *effect, track *added) {
  CHECK((added->instance = lilv_plugin_instantiate(effect, 48000, NULL)));
  lilv_instance_connect_port(added->instance, 2, &freewheel);
  lilv_instance_connect_port(added->instance, 3, &added->latency);
}

// Plays the signal from its start through every track that is left, with a pause after each buffer.
static void play(int pause_ms) {
  for (int at = 0; at < SAMPLES; at += BUFFER, sleep_ms(pause_ms)) {
    for (int i = 0; i < INSTANCES; i++) {
      LilvInstance *instance = tracks[i].instance;
      if (!instance) continue;
      if (at == 0) lilv_instance_activate(instance);
      lilv_instance_connect_port(instance, 0, signal_in + at);
      lilv_instance_connect_port(instance, 1, played[i] + at);
      lilv_instance_run(instance, BUFFER);
      if (at + BUFFER == SAMPLES) lilv_instance_deactivate(instance);
    }
  }
}

// How many tracks have played what the model makes of the signal in one piece.
static int faithful_tracks(void) {
  int count = 0;
  for (int i = 0; i < INSTANCES; i++) {
    const int latency = tracks[i].latency;
    bool is_faithful = tracks[i].instance && latency < SAMPLES / 2;
    for (int at = latency; at < SAMPLES; at++)
      is_faithful &= fabsf(played[i][at] - expected[at - latency]) < 1e-5;
    count += is_faithful;
  }
  return count;
}

// The effect's own instances are in libc's heap, which grows for them and need not shrink. So it has the room
// already.
static void leave_room_in_the_heap(void) {
  void *volatile blocks[4];
  for (int i = 0; i < 4; i++) blocks[i] = calloc(1, 100 * KIB);
  for (int i = 0; i < 3; i++) free(blocks[i]);
}

SCENARIO(twenty_instances) {
  read_samples("signal.f32", signal_in);
  read_samples("expected.f32", expected);
  memset(played, 0, sizeof played);
  LilvWorld *world = lilv_world_new();
  lilv_world_load_all(world);
  const LilvPlugins *all = lilv_world_get_all_plugins(world);
  const LilvPlugin *effect = lilv_plugins_get_by_uri(all, lilv_new_uri(world, "urn:ebb:examples:effect"));
  CHECK(effect && lilv_plugin_verify(effect) && lilv_plugin_has_latency(effect));
  leave_room_in_the_heap();
  take_baseline();

  add_track(effect, &tracks[0]);
  const int one_runtime = count_mappings("libonnxruntime");
  const long one_instance = take_snapshot().anonymous_bytes;
  for (int i = 1; i < INSTANCES; i++) add_track(effect, &tracks[i]);
  freewheel = 1;
  play(0);
  CHECK_INT(faithful_tracks(), ==, INSTANCES);
  CHECK(one_runtime > 0 && count_mappings("libonnxruntime") == one_runtime);
  CHECK_INT(take_snapshot().anonymous_bytes - one_instance, <, INSTANCES * MIB);

  for (int i = 0; i < INSTANCES; i++) {
    track *leaving = &tracks[i * 7 % INSTANCES];
    lilv_instance_free(leaving->instance);
    leaving->instance = NULL;
    if (i != INSTANCES / 2) continue;
    // In real time a busy machine may lose a block, so the host slows down until none is lost.
    freewheel = 0;
    for (int pause_ms = 3; play(pause_ms), faithful_tracks() < INSTANCES - 1 - i; pause_ms *= 2)
      CHECK(pause_ms < 500);
  }
  CHECK_BASELINE();
}
