// The entry of every host: `HOST NAME [ARGUMENT]...` runs a case or a scenario, and `HOST --list` names the
// cases.

#include "harness.h"

char **arguments;

static host_entry *entries;

void add_entry(host_entry *entry) {
  entry->next = entries;
  entries = entry;
}

int main(int argc, char **argv) {
  // With no buffer, stdout allocates nothing after the baseline and repeats nothing after a fork.
  setvbuf(stdout, NULL, _IONBF, 0);
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    for (const host_entry *entry = entries; entry; entry = entry->next) {
      if (entry->is_case) puts(entry->name);
    }
    return 0;
  }
  for (const host_entry *entry = entries; argc > 1 && entry; entry = entry->next) {
    if (strcmp(argv[1], entry->name) != 0) continue;
    arguments = argv + 2;
    entry->run();
    return 0;
  }
  fprintf(stderr, "usage: %s NAME [ARGUMENT]..., where NAME is one of:\n", argv[0]);
  for (const host_entry *entry = entries; entry; entry = entry->next) fprintf(stderr, "  %s\n", entry->name);
  return 2;
}
