// In place of the NDK's crtbegin_dynamic.o: a program's entry, which has libc call `main`.

// The linker has run the constructors, and no program of the tests has a destructor.
struct functions_to_run {
  void *none[8];
};

int main(int, char **, char **);
_Noreturn void __libc_init(void *stack, void *unused, int (*)(int, char **, char **),
                           const struct functions_to_run *);

__attribute__((used)) static void start_in_c(void *stack) {
  __libc_init(stack, 0, main, &(struct functions_to_run){0});
}

__attribute__((naked)) void _start(void) {
#ifdef __aarch64__
  __asm__("mov x29, 0; mov x30, 0; mov x0, sp; b start_in_c");
#else
  __asm__("xor %ebp, %ebp; mov %rsp, %rdi; and $-16, %rsp; call start_in_c");
#endif
}
