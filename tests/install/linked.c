// Starts an engine through a linked plugin, and prints which runtime it found.

#include <ebb.h>
#include <stdio.h>

int main(void) {
  const ebb_api *ebb = ebb_get_api(EBB_ABI_VERSION);
  ebb_engine engine;
  ebb_engine_info info = {.struct_size = sizeof info};
  ebb_error error;
  if (ebb->start(NULL, &engine, &error) || ebb->engine_info(engine, &info, &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  puts(info.runtime_path);
  return ebb->shutdown(engine, NULL);
}
