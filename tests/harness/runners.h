// Threads that run a model over and over, for hosts that do something else meanwhile.

#ifndef EBB_TEST_RUNNERS_H
#define EBB_TEST_RUNNERS_H

#include <stdatomic.h>

#include "harness.h"

#define RUNNERS 2

typedef struct runners {
  host_thread threads[RUNNERS];
  ebb_model model;
  // 0 for iris, whose runs are so short that a race hits every part of the call.
  int minilm_tokens;
  // Set this before a shutdown, which may unmap a result while it is read.
  bool unchecked;
  atomic_int begun, cancelled, refused;
  atomic_bool stop;
} runners;

static inline void *keep_running(void *argument) {
  runners *all = argument;
  ebb_input inputs[MINILM_INPUTS] = {iris_input()};
  if (all->minilm_tokens) minilm_inputs(inputs, all->minilm_tokens);
  all->begun++;
  do {
    ebb_result result;
    ebb_error error;
    ebb_status status =
        ebb->run(all->model, inputs, all->minilm_tokens ? MINILM_INPUTS : 1, NULL, &result, &error);
    if (status == EBB_OK) {
      if (!all->unchecked) (all->minilm_tokens ? check_minilm_result : check_iris_result)(result);
      status = ebb->release_result(result, &error);
    }
    if (status == EBB_OK) continue;
    if (status != EBB_CANCELLED && status != EBB_INVALID_HANDLE) FAIL("status %d: %s", status, error.message);
    atomic_fetch_add(status == EBB_CANCELLED ? &all->cancelled : &all->refused, 1);
    break;
  } while (!all->stop);
  return NULL;
}

static inline void start_runners(runners *all, ebb_engine engine) {
  all->model = load_model(engine, all->minilm_tokens ? model_path("minilm") : iris_path());
  all->begun = 0;
  for (int i = 0; i < RUNNERS; i++) spawn(&all->threads[i], keep_running, all);
  while (all->begun < RUNNERS) sleep_ms(1);
  sleep_ms(all->minilm_tokens ? 30 : 1);
}

static inline void join_runners(runners *all) {
  for (int i = 0; i < RUNNERS; i++) join(&all->threads[i]);
}

#endif
