// One ELF file: its segments, symbols and relocations.

#include <linux/mman.h>

#include "linker.h"

#define DT_GNU_HASH 0x6ffffef5
#define DT_RELR 36
#define DT_ANDROID_RELA 0x60000011

enum { R_ABS64 = 257, R_GLOB_DAT = 1025, R_JUMP_SLOT, R_RELATIVE };

uintptr_t page_size;

static uintptr_t page_start(uintptr_t address) { return address - address % page_size; }
static uintptr_t page_end(uintptr_t address) { return page_start(address + page_size - 1); }

static void map_segment(const image *library, const Elf64_Phdr *segment, file from) {
  uintptr_t start = library->base + segment->p_vaddr, stored_end = start + segment->p_filesz;
  int protection =
      PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  // Where the file does not cover it, the segment keeps the zeros of the reservation.
  SYSTEM(mprotect, page_start(start), page_end(start + segment->p_memsz) - page_start(start), protection);
  long mapped = SYSTEM(mmap, page_start(start), stored_end - page_start(start), protection,
                       MAP_PRIVATE | MAP_FIXED, from.descriptor, from.offset + page_start(segment->p_offset));
  if (mapped < 0 && segment->p_filesz != 0) die("cannot map ", library->path);
  if (segment->p_memsz > segment->p_filesz) memset((void *)stored_end, 0, page_end(stored_end) - stored_end);
}

void map_image(image *library, file from) {
  struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[16];
  } head;
  SYSTEM(pread64, from.descriptor, &head, sizeof head, from.offset);
  if (head.header.e_phoff != sizeof head.header || head.header.e_phnum > 16)
    die("cannot read ", library->path);
  const Elf64_Phdr *end = head.segments + head.header.e_phnum;
  for (const Elf64_Phdr *segment = head.segments; segment < end; segment++) {
    if (segment->p_type == PT_LOAD) library->size = page_end(segment->p_vaddr + segment->p_memsz);
  }
  library->base = SYSTEM(mmap, 0, library->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  for (const Elf64_Phdr *segment = head.segments; segment < end; segment++) {
    if (segment->p_type == PT_LOAD) map_segment(library, segment, from);
    if (segment->p_type == PT_DYNAMIC) library->dynamic = (void *)(library->base + segment->p_vaddr);
    if (segment->p_type == PT_TLS) die("Android 6 has no ELF thread-locals, which are in ", library->path);
  }
  library->entry = library->base + head.header.e_entry;
  library->segments = (void *)(library->base + head.header.e_phoff);
  library->segment_count = head.header.e_phnum;
}

uintptr_t value_of(const image *library, long tag) {
  for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

static const void *table_of(const image *library, long tag) {
  return (void *)(library->base + value_of(library, tag));
}

const char *string_of(const image *library, uintptr_t offset) {
  return (const char *)table_of(library, DT_STRTAB) + offset;
}

uintptr_t find_export(const image *library, const char *name) {
  const struct {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uint64_t filter[];
  } *table = table_of(library, DT_GNU_HASH);
  const uint32_t *buckets = (const void *)(table->filter + table->filter_words),
                 *hashes = buckets + table->bucket_count;
  const Elf64_Sym *symbols = table_of(library, DT_SYMTAB);

  uint32_t hash = 5381;
  for (const char *letter = name; *letter; letter++) hash = 33 * hash + *letter;
  // The lowest bit of a stored hash ends its bucket.
  bool is_last = false;
  for (uint32_t index = buckets[hash % table->bucket_count]; index != 0 && !is_last; index++) {
    if (are_equal(string_of(library, symbols[index].st_name), name))
      return library->base + symbols[index].st_value;
    is_last = hashes[index - table->first_symbol] & 1;
  }
  return 0;
}

void relocate(const image *library, uintptr_t (*resolve)(const image *, const char *name)) {
  if (value_of(library, DT_RELR) || value_of(library, DT_ANDROID_RELA))
    die("packed relocations in ", library->path);
  const Elf64_Sym *symbols = table_of(library, DT_SYMTAB);
  const long tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
  for (int i = 0; i < 2; i++) {
    const Elf64_Rela *entry = table_of(library, tables[i][0]);
    for (size_t left = value_of(library, tables[i][1]) / sizeof *entry; left > 0; left--, entry++) {
      uintptr_t target = library->base, kind = ELF64_R_TYPE(entry->r_info);
      if (kind == R_ABS64 || kind == R_GLOB_DAT || kind == R_JUMP_SLOT) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        const char *name = string_of(library, symbol->st_name);
        target = resolve(library, name);
        if (!target && ELF64_ST_BIND(symbol->st_info) != STB_WEAK) die("nothing defines ", name);
      } else if (kind != R_RELATIVE) {
        die("an unknown relocation in ", library->path);
      }
      *(uintptr_t *)(library->base + entry->r_offset) = target + entry->r_addend;
    }
  }
}
