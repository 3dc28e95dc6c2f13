//! Workers that the host starts for the runtime, which gives it a function to run on each.

use crate::thunks::{Call, Handler, Word, thunk_for};

/// Forwards a call with a thunk in place of the function that is its second argument. `None` if there are too many.
unsafe fn forward_with_thunk(call: &Call, handler: Handler) -> Option<Word> {
    // SAFETY: neither of the functions that come here throws, and each is given its own handler.
    unsafe { Some(call.forward_with(&[(1, thunk_for(call.word(1), Some(handler))?)])) }
}

/// For the entries that take the host's function to create a thread.
pub unsafe fn set_creator(call: &Call) -> Word {
    // SAFETY: the second argument is null or such a function.
    let status =
        unsafe { if call.word(1) == 0 { Some(call.forward()) } else { forward_with_thunk(call, create) } };
    status.unwrap_or_else(|| call.fail("Ebb's drop-in has been given too many different functions"))
}

/// The runtime's call of that function. Null tells it that no thread was made.
unsafe fn create(call: &Call) -> Word {
    // SAFETY: the second argument is the worker's function.
    unsafe { forward_with_thunk(call, work) }.unwrap_or(0)
}

/// The host's call of the worker's function, on its new thread.
unsafe fn work(call: &Call) -> Word {
    // SAFETY: the call is forwarded once, and is all that the runtime does on this thread.
    unsafe { call.instance.engine.capsule().adopt_thread(call.context, || call.forward()) }
}
