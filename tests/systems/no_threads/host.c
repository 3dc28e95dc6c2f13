// A host that, unlike the harness, calls nothing in libpthread. It fails, and prints its mappings, if it has
// more after an engine's life than before.

#include <dlfcn.h>
#include <ebb.h>
#include <stdio.h>
#include <stdlib.h>

static char before[1 << 16], after[sizeof before];

static int read_mappings(char *text) {
  FILE *file = fopen("/proc/self/maps", "r");
  return file && fread(text, 1, sizeof before - 1, file) > 0 && fclose(file) == 0;
}

static int count_lines(const char *text) {
  int count = 0;
  for (; *text; text++) count += *text == '\n';
  return count;
}

int main(void) {
  if (!read_mappings(before)) return 2;
  void *plugin = dlopen(getenv("EBB_PLUGIN"), RTLD_NOW);
  if (!plugin) return 2;
  const ebb_api *ebb = ((ebb_get_api_fn)dlsym(plugin, "ebb_get_api"))(EBB_ABI_VERSION);
  ebb_engine engine;
  if (ebb->start(NULL, &engine, NULL) || ebb->shutdown(engine, NULL) || dlclose(plugin)) return 2;
  if (!read_mappings(after)) return 2;
  if (count_lines(after) <= count_lines(before)) return 0;
  fputs(after, stdout);
  return 1;
}
