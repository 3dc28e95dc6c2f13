// Which libstdc++ the runtime gets, from Ebb and from the system linker. Each scenario prints the file.

#include <dlfcn.h>
#include <link.h>

#include "harness.h"

// Arguments, optional: `open FILE` to load a library first, or `set LIST` to change LD_LIBRARY_PATH.
static void prepare(void) {
  if (!arguments[0]) return;
  if (strcmp(arguments[0], "set") == 0) {
    CHECK(setenv("LD_LIBRARY_PATH", arguments[1], 1) == 0);
  } else {
    CHECK(dlopen(arguments[1], RTLD_NOW));
  }
}

SCENARIO(through_ebb) {
  prepare();
  take_baseline();
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(1);
  ebb_engine_info info = engine_info_of(engine);
  for (size_t i = 0; i < info.module_count; i++) {
    if (strstr(info.modules[i].path, "libstdc++")) printf("%s", info.modules[i].path);
  }
  finish(plugin, engine);
}

SCENARIO(through_dlopen) {
  prepare();
  CHECK(dlopen(required_env("EBB_RUNTIME"), RTLD_LAZY));
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  struct link_map *map;
  CHECK(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0);
  printf("%s", map->l_name);
}
