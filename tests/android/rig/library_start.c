// In place of the NDK's crtbegin_so.o: a library's handle for its exit handlers, which run when it is
// unloaded.

void __cxa_finalize(void *library);
int __cxa_atexit(void (*handler)(void), void *argument, void *library);

#pragma GCC visibility push(hidden)

void *__dso_handle = &__dso_handle;

int atexit(void (*handler)(void)) { return __cxa_atexit(handler, 0, &__dso_handle); }

__attribute__((destructor)) static void run_exit_handlers(void) { __cxa_finalize(&__dso_handle); }
