// The libraries of the process, and the functions that the linker itself gives them.

#include "linker.h"

#define DT_INIT_ARRAY 25
#define DT_FINI_ARRAY 26
#define DT_INIT_ARRAYSZ 27
#define DT_FINI_ARRAYSZ 28
#define RTLD_NOLOAD 4

arguments program_arguments;
const char *library_path;

// The program is the first.
static image images[24];
#define EACH_IMAGE(name)                                                             \
  for (image *name = images; name < images + sizeof images / sizeof *images; name++) \
    if (name->references > 0)

static char *error;

// The lock, which its holder may take again.
static long holder, depth;

static int lock(void) {
  long self = SYSTEM(gettid, 0);
  while (__atomic_load_n(&holder, __ATOMIC_RELAXED) != self &&
         !__sync_bool_compare_and_swap(&holder, 0, self)) {
    SYSTEM(sched_yield, 0);
  }
  return ++depth;
}

static void unlock(int *unused) {
  (void)unused;
  if (--depth == 0) __atomic_store_n(&holder, 0, __ATOMIC_RELEASE);
}

// Until the end of the block.
#define LOCK __attribute__((cleanup(unlock), unused)) int locked = lock()

static void *fail(const char *what, const char *name) {
  static char message[LONGEST_PATH];
  message[0] = 0;
  append(message, what, length_of(what));
  append(message, name, length_of(name));
  error = message;
  return NULL;
}

static const char *file_name(const char *path) {
  const char *name = path + length_of(path);
  while (name > path && name[-1] != '/') name--;
  return name;
}

static uintptr_t resolve(const image *library, const char *name);

static image *find_loaded(const char *name) {
  EACH_IMAGE(library) {
    if (are_equal(library->path, name) || are_equal(file_name(library->path), name)) return library;
  }
  return NULL;
}

// Leaves the path in `path`.
static bool search(const char *name, char *path, file *found) {
  if (file_name(name) != name) return append(path, name, length_of(name)), open_file(path, found);
  for (const char *folder = library_path, *end = folder; *end; folder = end + 1) {
    for (end = folder; *end && *end != ':';) end++;
    path[0] = 0;
    append(path, folder, end - folder);
    append(path, "/", 1);
    append(path, name, length_of(name));
    if (open_file(path, found)) return true;
  }
  return false;
}

static image *load(const char *name, bool may_be_new) {
  image *library = find_loaded(name);
  if (library) return library->references++, library;
  for (library = images; library->references > 0;) library++;
  memset(library, 0, sizeof *library);
  file from;
  if (!may_be_new || !search(name, library->path, &from)) return fail("not found: ", name);
  map_image(library, from);
  SYSTEM(close, from.descriptor);
  library->references = 1;

  image **needed = library->needed;
  for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag != DT_NEEDED) continue;
    const char *other = string_of(library, entry->d_un.d_val);
    // As on Android 6, that library is the linker itself.
    if (are_equal(other, "libdl.so")) continue;
    if (needed == library->needed + MOST_NEEDED || !(*needed++ = load(other, true)))
      die("cannot load ", other);
  }
  relocate(library, resolve);
  return library;
}

// -1 and 0 stand for no function.
static void call_entry(const image *library, long array, size_t index) {
  intptr_t function = ((const intptr_t *)(library->base + value_of(library, array)))[index];
  const arguments *of = &program_arguments;
  if (function > 0) ((void (*)(int, char **, char **))function)(of->count, of->words, of->environment);
}

static void construct(image *library) {
  if (library->is_constructed) return;
  library->is_constructed = true;
  for (image **needed = library->needed; *needed; needed++) construct(*needed);
  for (size_t i = 0; i < value_of(library, DT_INIT_ARRAYSZ) / sizeof(void *); i++)
    call_entry(library, DT_INIT_ARRAY, i);
}

static void *dlopen(const char *name, int flags) {
  LOCK;
  image *library = load(name ? name : images->path, !(flags & RTLD_NOLOAD));
  if (library) construct(library);
  return library;
}

static int dlclose(image *library) {
  LOCK;
  if (library->references > 1) return library->references--, 0;
  for (size_t i = value_of(library, DT_FINI_ARRAYSZ) / sizeof(void *); i > 0; i--)
    call_entry(library, DT_FINI_ARRAY, i - 1);
  library->references = 0;
  SYSTEM(munmap, library->base, library->size);
  for (image **needed = library->needed; *needed; needed++) dlclose(*needed);
  return 0;
}

static uintptr_t of_linker(const char *name);

// In the library, or in those that it needs.
static uintptr_t find_below(const image *library, const char *name) {
  uintptr_t address = of_linker(name);
  if (!address) address = find_export(library, name);
  for (image *const *needed = library->needed; *needed && !address; needed++)
    address = find_below(*needed, name);
  return address;
}

// What the program itself defines comes first.
static uintptr_t resolve(const image *library, const char *name) {
  uintptr_t of_program = find_export(images, name);
  return of_program ? of_program : find_below(library, name);
}

static void *dlsym(const image *library, const char *name) {
  LOCK;
  uintptr_t address = find_below(library ? library : images, name);
  return address ? (void *)address : fail("undefined symbol: ", name);
}

static char *dlerror(void) { return __atomic_exchange_n(&error, NULL, __ATOMIC_RELAXED); }

typedef struct place {
  const char *path;
  uintptr_t base, symbol_name, symbol_address;
} place;

static int dladdr(uintptr_t address, place *found) {
  LOCK;
  EACH_IMAGE(library) {
    if (address - library->base < library->size)
      return *found = (place){library->path, library->base, 0, 0}, 1;
  }
  return 0;
}

typedef struct description {
  uintptr_t base;
  const char *path;
  const Elf64_Phdr *segments;
  uint16_t segment_count;
} description;

static int dl_iterate_phdr(int (*visit)(description *, size_t, void *), void *data) {
  LOCK;
  EACH_IMAGE(library) {
    description one = {library->base, library->path, library->segments, library->segment_count};
    int answer = visit(&one, sizeof one, data);
    if (answer != 0) return answer;
  }
  return 0;
}

// Android 6's libc says 4 KiB, whatever the kernel does. A later one asks the kernel.
static long sysconf(int name) {
  enum { SC_PAGESIZE = 39, SC_PAGE_SIZE };
  if (name == SC_PAGESIZE || name == SC_PAGE_SIZE) return page_size;
  return ((long (*)(int))find_export(find_loaded("libc.so"), "sysconf"))(name);
}

static uintptr_t of_linker(const char *name) {
#define IF_NAMED(function) are_equal(name, #function) ? (uintptr_t)function
  return IF_NAMED(dlopen)
      : IF_NAMED(dlclose)
      : IF_NAMED(dlsym)
      : IF_NAMED(dlerror) : IF_NAMED(dladdr) : IF_NAMED(dl_iterate_phdr) : IF_NAMED(sysconf) : 0;
}

uintptr_t load_program(void) {
  const image *program = dlopen(program_arguments.words[0], 0);
  if (!program) die(error, "");
  return program->entry;
}
