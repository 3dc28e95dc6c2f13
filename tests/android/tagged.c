// A host whose blocks have a tag in the top byte of their addresses, as Android's have from version 11. Like
// that allocator, it aborts on a block that comes back without its tag.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "android.h"

#define TAG (0xb4UL << 56)

static _Alignas(16) char heap[16 * MIB];
static size_t used, freed;

// It never uses a block again. The size is in the word before each.
void *malloc(size_t size) {
  size_t start = __atomic_fetch_add(&used, 16 + (size + 15) / 16 * 16, __ATOMIC_RELAXED) + 16;
  // From here on, system calls take such addresses.
  CHECK(start + size <= sizeof heap && prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
  ((size_t *)(heap + start))[-1] = size;
  return (void *)((uintptr_t)(heap + start) | TAG);
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void free(void *block) {
  if (!block) return;
  CHECK((uintptr_t)block - TAG - (uintptr_t)heap < sizeof heap);
  freed++;
}

void *realloc(void *block, size_t size) {
  void *larger = malloc(size);
  size_t old_size = block ? ((size_t *)block)[-1] : 0;
  if (block) memcpy(larger, block, old_size < size ? old_size : size);
  free(block);
  return larger;
}

static void *tagged_copy(const void *bytes, size_t size) { return memcpy(malloc(size), bytes, size); }

// Argument: freer.c as a library, which frees one of these blocks inside the capsule.
SCENARIO(tagged_pointers) {
  void *plugin = open_plugin();
  ebb_engine engine = start_engine(2);
  const char *libraries[] = {tagged_copy(arguments[0], strlen(arguments[0]) + 1)};
  ebb_model_options options = {
      .struct_size = sizeof options, .operator_libraries = libraries, .operator_library_count = 1};
  char *bytes = malloc(MIB);
  ssize_t size = read(open(iris_path(), O_RDONLY), bytes, MIB);
  size_t freed_before = freed;
  ebb_model model;
  OK(load_bytes, engine, bytes, size, &options, &model);
  CHECK_INT(freed - freed_before, >=, 2);

  ebb_input input = iris_input();
  input.tensor.data = tagged_copy(input.tensor.data, input.tensor.size_bytes);
  ebb_result result;
  OK(run, model, tagged_copy(&input, sizeof input), 1, NULL, &result);
  check_iris_result(result);
  OK(shutdown, engine);
  close_plugin(plugin);
  CHECK_INT(count_mappings("libebb") + count_mappings("libonnxruntime"), ==, 0);
}
