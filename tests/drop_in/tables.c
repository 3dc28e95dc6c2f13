// Holds the drop-in's tables against those of the same runtime, opened plainly beside it.

#include <dlfcn.h>
#include <link.h>
#include <onnxruntime_c_api.h>

#include "harness.h"

typedef void *const *table;
typedef table (*getter)(uint32_t version);

static int is_code_of(struct dl_phdr_info *object, size_t size, void *address) {
  (void)size;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    const bool holds = (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && holds) return 1;
  }
  return 0;
}

static bool is_function(void *address) { return dl_iterate_phdr(is_code_of, address); }

static void *drop_in_start;

static void check_thunk(const char *name, size_t index, void *entry) {
  Dl_info place;
  if (!dladdr(entry, &place) || place.dli_fbase != drop_in_start)
    FAIL("entry %zu of %s is no thunk", index, name);
}

// Plain's table is at least `least` entries long, and goes on for as long as it has functions.
static void compare(const char *name, table ours, table plain, size_t least) {
  CHECK(!ours == !plain);
  size_t count = 0;
  for (; plain && is_function(plain[count]); count++) check_thunk(name, count, ours[count]);
  if (plain) CHECK_INT(count, >=, least);
  printf("%s: %zu\n", name, count);
}

static const OrtApiBase *base_of(const char *path, void **start) {
  void *entry = dlsym(dlopen(path, RTLD_NOW), "OrtGetApiBase");
  Dl_info place;
  CHECK(entry && dladdr(entry, &place));
  *start = place.dli_fbase;
  return ((const OrtApiBase *(*)(void))entry)();
}

#define INDEX(entry) (offsetof(OrtApi, entry) / sizeof(void *))

// Those that are newer than the header are known by their places.
enum { EXPERIMENTAL = 422, MODEL_PACKAGE = 427 };

SCENARIO(every_entry_is_a_thunk) {
  void *plain_start;
  const OrtApiBase *ours = base_of(required_env("CLIENT_LIBRARY"), &drop_in_start);
  const OrtApiBase *plain = base_of(required_env("EBB_RUNTIME"), &plain_start);
  check_thunk("the base", 0, ours->GetApi);
  check_thunk("the base", 1, ours->GetVersionString);
  CHECK(strcmp(ours->GetVersionString(), plain->GetVersionString()) == 0);
  const uint32_t version = atoi(plain->GetVersionString() + 2);
  for (uint32_t older = 1; older < version; older++) CHECK(ours->GetApi(older) == ours->GetApi(version));
  const table our_main = (table)ours->GetApi(version), plain_main = (table)plain->GetApi(version);
  compare("main", our_main, plain_main, version >= 31 ? MODEL_PACKAGE + 1 : INDEX(SetEpDynamicOptions) + 1);

  const struct {
    const char *name;
    size_t index;
    uint32_t since;
  } getters[] = {
      {"training", INDEX(GetTrainingApi), 20}, {"model editor", INDEX(GetModelEditorApi), 22},
      {"compile", INDEX(GetCompileApi), 22},   {"provider", INDEX(GetEpApi), 22},
      {"interop", INDEX(GetInteropApi), 24},   {"model package", MODEL_PACKAGE, 31},
  };
  for (size_t i = 0; i < COUNT(getters); i++) {
    const size_t index = getters[i].index;
    if (version < getters[i].since) continue;
    compare(getters[i].name, ((getter)our_main[index])(version), ((getter)plain_main[index])(version), 2);
  }

  // The driver names every string of the runtime that looks like an experimental function's name.
  size_t experimental = 0;
  for (char **name = arguments; *name && version >= 28; name++) {
    void *our_function = ((void *(*)(const char *))our_main[EXPERIMENTAL])(*name);
    CHECK(!our_function == !((void *(*)(const char *))plain_main[EXPERIMENTAL])(*name));
    if (our_function) check_thunk(*name, experimental++, our_function);
  }
  printf("experimental: %zu\n", experimental);

  OrtAllocator *our_allocator, *plain_allocator;
  CHECK(!((const OrtApi *)our_main)->GetAllocatorWithDefaultOptions(&our_allocator));
  CHECK(!((const OrtApi *)plain_main)->GetAllocatorWithDefaultOptions(&plain_allocator));
  compare("allocator", (table)&our_allocator->Alloc, (table)&plain_allocator->Alloc, 3);
}
