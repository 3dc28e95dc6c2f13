// What the hosts for Android share, beside the harness.
#ifndef EBB_TEST_ANDROID_H
#define EBB_TEST_ANDROID_H

#include "harness.h"

typedef struct figures {
  long mapped_bytes, mappings, heap_bytes, threads, descriptors, keys;
} figures;

// Since the baseline. It prints them too.
figures growth(void);

// Runs `cycle` as often as the first argument says. The baseline must hold afterwards.
void check_cycles(void (*cycle)(void));

ebb_model_info info_of(ebb_model model);
ebb_model load_iris_with(ebb_engine engine, const char *operator_library);

// Of the output of quantized MiniLM, whose last bits differ between processors.
double checksum(const float *embeddings);

#endif
