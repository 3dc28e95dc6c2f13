//! Workers that the host starts for the runtime, which gives it a function to run on each.

use crate::thunks::{Call, Word, thunk_for};
use ebb_capsule::call_host;

/// For the entries that take the host's function to create a thread.
pub unsafe fn set_creator(call: &Call) -> Word {
    // SAFETY: the second argument is null or such a function, which `create` is for.
    unsafe {
        if call.word(1) == 0 {
            return call.forward();
        }
        match thunk_for(call.word(1), Some(create)) {
            Some(thunk) => call.forward_with(&[(1, thunk)]),
            None => call.fail("Ebb's drop-in has no thunks left"),
        }
    }
}

/// The runtime's call of that function. Null tells it that no thread was made, which it reports as an error. That
/// stands for an exception too, which could not pass through a thunk.
unsafe fn create(call: &Call) -> Word {
    // SAFETY: the arguments are the host's data, the worker's function, which throws nothing, and its data.
    unsafe {
        let Some(worker) = thunk_for(call.word(1), Some(work)) else { return 0 };
        call_host(call.function(), [call.word(0), worker, call.word(2), 0]).unwrap_or_else(|exception| {
            exception.discard();
            0
        })
    }
}

/// The host's call of the worker's function, on its new thread.
unsafe fn work(call: &Call) -> Word {
    // SAFETY: the call is forwarded once, and is all that the runtime does on this thread.
    unsafe { call.instance.engine.capsule().adopt_thread(call.context, || call.forward()) }
}
