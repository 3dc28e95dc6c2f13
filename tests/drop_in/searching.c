// The plugin's own search, beside a drop-in.

#include "harness.h"

SCENARIO(prints_the_runtime) {
  void *plugin = open_plugin();
  ebb_runtime_location location = {.struct_size = sizeof location};
  OK(find_runtime, NULL, &location);
  fputs(location.path, stdout);
  close_plugin(plugin);
}
