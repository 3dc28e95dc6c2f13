// A stand-in for Android 6's linker64 on aarch64, which no registry has: `linker FOLDER[:FOLDER]... PROGRAM
// [ARGUMENT]...`
//
// It loads, binds and unloads libraries, also from a zip file, and looks for them in those folders. It has no
// namespaces, symbol versions, packed relocations or RELRO, and never refuses to unload. It has no libc and
// no heap.

#ifndef EBB_RIG_LINKER_H
#define EBB_RIG_LINKER_H

#include <asm/unistd.h>
#include <linux/elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LONGEST_PATH 512
#define MOST_NEEDED 8

// support.c

long system_call(long number, long a, long b, long c, long d, long e, long f);
#define PAD_ARGUMENTS(number, a, b, c, d, e, f, ...) \
  system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// SYSTEM(close, fd)
#define SYSTEM(name, ...) PAD_ARGUMENTS(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

void *memset(void *to, int byte, size_t size);
size_t length_of(const char *text);
bool are_equal(const char *one, const char *other);
// The rest of `text` if it starts with `start`, and otherwise NULL.
const char *after(const char *text, const char *start);
// Adds to a text that has room for LONGEST_PATH bytes.
void append(char *text, const char *more, size_t length);
_Noreturn void die(const char *what, const char *detail);

// file.c

typedef struct file {
  long descriptor, offset;
} file;

// False if there is none at `path`, which may be such as `base.apk!/lib/libebb.so`.
bool open_file(const char *path, file *opened);

// image.c

typedef struct image {
  char path[LONGEST_PATH];
  uintptr_t base, size, entry;
  const Elf64_Phdr *segments;
  int segment_count;
  const Elf64_Dyn *dynamic;
  // 0 if this place of the table is free.
  int references;
  bool is_constructed;
  struct image *needed[MOST_NEEDED + 1];
} image;

extern uintptr_t page_size;

void map_image(image *library, file from);
// The value of a tag of its dynamic section, or 0.
uintptr_t value_of(const image *library, long tag);
const char *string_of(const image *library, uintptr_t offset);
// The address of what it defines by that name, or 0.
uintptr_t find_export(const image *library, const char *name);
void relocate(const image *library, uintptr_t (*resolve)(const image *, const char *name));

// libraries.c

// The arguments of the program, in the form that libc takes them over in.
typedef struct arguments {
  int count;
  char **words, **environment;
  uintptr_t *auxiliary;
  void **abort_message;
} arguments;

extern arguments program_arguments;
extern const char *library_path;

// Loads the program, runs the constructors, and gives the address at which it starts.
uintptr_t load_program(void);

#endif
