// The process's first steps: what Android 6's libc expects its linker to have done.

#include <linux/auxvec.h>

#include "linker.h"

// Android 6's `pthread_internal_t`, as far as it must be filled in.
static struct thread {
  void *links[2];
  int thread_id, process_id;
  char others[152];
  // The thread pointer points here.
  struct thread_slots {
    void *self, *thread, *error_number, *arguments_for_libc;
  } slots;
  char rest[4096];
} first_thread;

// The stack has the count of arguments, the arguments, the environment and the auxiliary vector.
__attribute__((used)) static void start_in_c(uintptr_t *stack) {
  static void *abort_message;
  if (stack[0] < 3) die("usage: ", "linker FOLDER[:FOLDER]... PROGRAM [ARGUMENT]...");
  // The program gets the same stack, less two words, so that it stays aligned: the linker's own name, and the
  // path.
  library_path = (const char *)stack[2];
  stack[2] = stack[0] - 2;
  stack += 2;
  arguments *given = &program_arguments;
  *given = (arguments){.count = stack[0], .words = (char **)&stack[1], .abort_message = &abort_message};
  char **variable = given->environment = given->words + given->count + 1;
  while (*variable) variable++;
  given->auxiliary = (uintptr_t *)(variable + 1);
  for (const uintptr_t *entry = given->auxiliary; entry[0] != AT_NULL; entry += 2) {
    if (entry[0] == AT_PAGESZ) page_size = entry[1];
  }

  struct thread *thread = &first_thread;
  thread->process_id = thread->thread_id = SYSTEM(set_tid_address, &thread->thread_id);
  thread->slots =
      (struct thread_slots){.self = &thread->slots, .thread = thread, .arguments_for_libc = given};
  __asm__ volatile("msr tpidr_el0, %0" : : "r"(&thread->slots));

  uintptr_t entry = load_program();
  __asm__ volatile("mov sp, %0; br %1" : : "r"(stack), "r"(entry));
}

__attribute__((naked)) void _start(void) { __asm__("mov x29, 0; mov x30, 0; mov x0, sp; b start_in_c"); }
