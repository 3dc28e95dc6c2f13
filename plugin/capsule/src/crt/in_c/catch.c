// Catches any exception that leaves a function, whichever unwinder and C++ library it was thrown with.
//
// A `catch` would need that C++ library, and setting a frame's registers would need that unwinder. But every
// unwinder calls a frame's personality routine once the frames inside it are cleaned up, and from there a
// `longjmp` does the rest.

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <unwind.h>

typedef uintptr_t (*any_function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct catcher {
  jmp_buf way_back;
  struct _Unwind_Exception *volatile caught;
};

// In host_code.rs. It gives null on a thread that is in no call.
struct catcher **ebb_crt_innermost_catcher(void);

__attribute__((used)) _Unwind_Reason_Code ebb_crt_claim(int version, _Unwind_Action actions, uint64_t kind,
                                                        struct _Unwind_Exception *exception, void *frame) {
  (void)version, (void)kind, (void)frame;
  // That is `pthread_exit` or a cancellation, which must not be stopped.
  if (actions & _UA_FORCE_UNWIND) return _URC_CONTINUE_UNWIND;
  if (!ebb_crt_innermost_catcher()) return _URC_FATAL_PHASE1_ERROR;
  if (actions & _UA_SEARCH_PHASE) return _URC_HANDLER_FOUND;
  struct catcher *innermost = *ebb_crt_innermost_catcher();
  innermost->caught = exception;
  _longjmp(innermost->way_back, 1);
}

// Gives what was thrown, or else null and what `function` returned.
struct _Unwind_Exception *ebb_crt_catch(any_function function, const uintptr_t arguments[4],
                                        uintptr_t *returned) {
  // This function's personality routine, as four bytes relative to their own place.
  __asm__(".cfi_personality 0x1b, ebb_crt_claim");
  struct catcher catcher, *unused = NULL;
  struct catcher **innermost = ebb_crt_innermost_catcher() ?: &unused, *outer = *innermost;
  catcher.caught = NULL;
  *innermost = &catcher;
  if (_setjmp(catcher.way_back) == 0) {
    *returned = function(arguments[0], arguments[1], arguments[2], arguments[3]);
  }
  *innermost = outer;
  return catcher.caught;
}
