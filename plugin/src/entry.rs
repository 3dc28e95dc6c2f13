//! The one way into the plugin: a context, the panic guard, and the answer in the caller's `ebb_error`.

use crate::arguments::non_null;
use ebb_ffi::{EBB_OK, ebb_error, ebb_status};
use ebb_guest::{Context, Refusal, catch_panic};
use engine::{Result, Status};
use std::any::Any;

/// Runs a call, and gives its status.
///
/// # Safety
/// `error` is null or writable.
#[inline]
pub unsafe fn enter(error: *mut ebb_error, work: impl FnOnce(&Context) -> Result<()>) -> ebb_status {
    let reply = Reply(error);
    ebb_guest::call(|context| reply.guard(context, work)).unwrap_or_else(|refusal| reply.refuse(refusal))
}

/// How a call that has no context says how it ended, and gets the status to return.
pub type Answer<'a> = &'a dyn Fn(std::result::Result<(), (Status, &str)>) -> ebb_status;

/// Like `enter`, for a call that a callback or a signal handler may make too. `work` must be async-signal-safe,
/// so it cannot panic or make a message.
///
/// # Safety
/// `error` is null or writable.
pub unsafe fn enter_from_anywhere(
    error: *mut ebb_error,
    work: impl FnOnce(Answer) -> ebb_status,
) -> ebb_status {
    let reply = Reply(error);
    let answer: Answer = &|outcome| match outcome {
        Ok(()) => reply.answer(EBB_OK, ""),
        Err((status, message)) => reply.answer(status as ebb_status, message),
    };
    ebb_guest::call_without_context(|| work(answer)).unwrap_or_else(|refusal| reply.refuse(refusal))
}

/// Like `enter`, for a call that gives the id of a new handle. After any failure the handle is zero.
///
/// # Safety
/// `out` and `error` are null or writable, and `H` is one of the ABI's handles.
#[inline]
pub unsafe fn enter_for_handle<H>(
    out: *mut H,
    name: &str,
    error: *mut ebb_error,
    work: impl FnOnce(&Context) -> Result<u64>,
) -> ebb_status {
    const { assert!(size_of::<H>() == size_of::<u64>()) };
    let write = |id: u64| {
        if !out.is_null() {
            // SAFETY: it is writable, and every handle is one `u64`.
            unsafe { out.cast::<u64>().write_unaligned(id) };
        }
    };
    write(0);
    let work = |context: &Context| {
        non_null(out, name)?;
        write(work(context)?);
        Ok(())
    };
    // SAFETY: `error` is null or writable.
    unsafe { enter(error, work) }
}

/// The caller's `ebb_error`, which is null or writable.
#[derive(Clone, Copy)]
struct Reply(*mut ebb_error);

impl Reply {
    #[inline]
    fn guard(self, context: &Context, work: impl FnOnce(&Context) -> Result<()>) -> ebb_status {
        match catch_panic(|| work(context)) {
            Ok(Ok(())) => self.answer(EBB_OK, ""),
            Ok(Err(error)) => self.answer(error.status() as ebb_status, error.message()),
            Err(panic) => self.report_panic(panic),
        }
    }

    #[cold]
    fn report_panic(self, panic: Box<dyn Any + Send>) -> ebb_status {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        self.answer(Status::Internal as ebb_status, &format!("a bug in Ebb: {}", text.unwrap_or("a panic")))
    }

    #[cold]
    fn refuse(self, refusal: Refusal) -> ebb_status {
        let (status, message) = Status::of_refusal(refusal);
        self.answer(status as ebb_status, message)
    }

    /// It allocates nothing, and cuts the message short between two characters if it does not fit.
    #[inline]
    fn answer(self, status: ebb_status, message: &str) -> ebb_status {
        const ROOM: usize = size_of::<ebb_error>() - std::mem::offset_of!(ebb_error, message) - 1;
        if !self.0.is_null() {
            let len = message.floor_char_boundary(ROOM);
            // SAFETY: the struct is writable, and the text and its terminator fit.
            unsafe {
                (&raw mut (*self.0).status).write_unaligned(status);
                let text = (&raw mut (*self.0).message).cast::<u8>();
                text.copy_from_nonoverlapping(message.as_ptr(), len);
                text.add(len).write(0);
            }
        }
        status
    }
}
