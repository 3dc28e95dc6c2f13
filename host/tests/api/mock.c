// A plugin of another age: it serves a real plugin's table, with the size and layout that a test chooses.

#include <ebb.h>
#include <stddef.h>

static struct {
  ebb_api api;
  void *later[4];
} table;
static const void *other_layout;

static const void *layout(void) { return other_layout; }

void mock_configure(const ebb_api *real, uint32_t struct_size, const void *replacement) {
  table.api = *real;
  table.api.struct_size = struct_size;
  table.api.abi_minor += struct_size > sizeof *real;
  other_layout = replacement;
  if (replacement) {
    table.api.layout = layout;
  }
}

// Until it is configured, it speaks no version.
const ebb_api *ebb_get_api(uint32_t abi_version) {
  return table.api.struct_size && abi_version == EBB_ABI_VERSION ? &table.api : NULL;
}
