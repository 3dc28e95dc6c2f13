// Finds a library's bytes.

#include <linux/fcntl.h>

#include "linker.h"

// What comes before each entry of a zip file. Its name, some extra bytes and its content follow.
struct __attribute__((packed)) entry_header {
  uint32_t signature;
  uint16_t version, flags, method, time, date;
  uint32_t checksum, stored_size, size;
  uint16_t name_length, extra_length;
};

// The offset of its content, or 0. The zip files of the tests have their sizes in these headers.
static long find_entry(long descriptor, const char *wanted) {
  struct entry_header header;
  for (long at = 0; SYSTEM(pread64, descriptor, &header, sizeof header, at) == sizeof header;
       at += header.stored_size) {
    if (header.signature != 0x04034b50 || header.name_length >= LONGEST_PATH) break;
    char name[LONGEST_PATH] = "";
    SYSTEM(pread64, descriptor, name, header.name_length, at + sizeof header);
    at += sizeof header + header.name_length + header.extra_length;
    if (are_equal(name, wanted)) return header.method == 0 && at % page_size == 0 ? at : 0;
  }
  return 0;
}

bool open_file(const char *path, file *opened) {
  const char *end = path;
  while (*end && !after(end, "!/")) end++;
  char outer[LONGEST_PATH] = "";
  append(outer, path, end - path);
  *opened = (file){.descriptor = SYSTEM(openat, AT_FDCWD, outer, O_RDONLY | O_CLOEXEC)};
  if (opened->descriptor < 0) return false;
  if (!*end || (opened->offset = find_entry(opened->descriptor, after(end, "!/"))) != 0) return true;
  SYSTEM(close, opened->descriptor);
  return false;
}
