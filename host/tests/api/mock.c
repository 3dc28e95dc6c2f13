// A plugin that serves whatever table a test gives it.

#include <ebb.h>
#include <stddef.h>

static struct {
  ebb_api api;
  void *later[4];
} table;

void mock_configure(const ebb_api *api) {
  table.api = *api;
  table.api.abi_minor += api->struct_size > sizeof *api;
}

// While its table has no size, it speaks no version.
const ebb_api *ebb_get_api(uint32_t abi_version) {
  return table.api.struct_size && abi_version == EBB_ABI_VERSION ? &table.api : NULL;
}
