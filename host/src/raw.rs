//! Conversions at the C boundary: errors, text, arrays and callbacks.

use crate::{Error, Result};
use ebb_ffi::{EBB_OK, ebb_buffer, ebb_error, ebb_pair, ebb_status, ebb_tensor};
use std::any::Any;
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;

/// Makes a call of the ABI, and turns its failure into an [`Error`].
#[inline]
pub fn checked(call: impl FnOnce(*mut ebb_error) -> ebb_status) -> Result<()> {
    // Clearing the whole kilobyte would show in the time of a tiny run.
    let mut error = MaybeUninit::<ebb_error>::uninit();
    let error = error.as_mut_ptr();
    // SAFETY: the field lies inside `error`.
    let message = unsafe { &raw mut (*error).message }.cast::<c_char>();
    // SAFETY: `message` points to the first byte of an array in `error`.
    unsafe { message.write(0) };
    match call(error) {
        EBB_OK => Ok(()),
        // SAFETY: the message is still empty, or the plugin wrote terminated text.
        status => Err(Error::from_status(status, unsafe { text(message) })),
    }
}

/// # Safety
/// `pointer` is null, or terminated text that lives for `'a`.
pub unsafe fn bytes<'a>(pointer: *const c_char) -> &'a [u8] {
    if pointer.is_null() {
        return &[];
    }
    // SAFETY: it is not null, so the caller vouches for terminated text that lives for `'a`.
    unsafe { CStr::from_ptr(pointer) }.to_bytes()
}

/// # Safety
/// `pointer` is null or terminated text.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the pointer is null or terminated text, which is copied before this returns.
    String::from_utf8_lossy(unsafe { bytes(pointer) }).into_owned()
}

/// # Safety
/// `pointer` is null or terminated text.
pub unsafe fn path(pointer: *const c_char) -> PathBuf {
    // SAFETY: the pointer is null or terminated text, which is copied before this returns.
    OsStr::from_bytes(unsafe { bytes(pointer) }).into()
}

/// # Safety
/// Unless `count` is 0, `pointer` is that many elements, which stay unchanged for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the count is not 0, so the caller vouches for that many elements, unchanged for `'a`.
    unsafe { std::slice::from_raw_parts(pointer, count) }
}

/// The same memory, to be read.
pub fn as_tensor(ebb_buffer { dtype, rank, shape, data, size_bytes }: ebb_buffer) -> ebb_tensor {
    ebb_tensor { dtype, rank, shape, data, size_bytes }
}

#[cold]
fn holds_nul(text: &OsStr) -> Error {
    Error::argument(format!("{text:?} holds a NUL byte, which no name, path or setting may"))
}

/// Keeps the text of one call's arguments alive.
#[derive(Default)]
pub struct CStrings(Vec<CString>);

impl CStrings {
    /// The pointer is valid for as long as `self` is.
    pub fn add(&mut self, text: impl AsRef<OsStr>) -> Result<*const c_char> {
        let text = text.as_ref();
        self.0.push(CString::new(text.as_bytes()).map_err(|_| holds_nul(text))?);
        Ok(self.0[self.0.len() - 1].as_ptr())
    }

    pub fn add_all(&mut self, texts: &[impl AsRef<OsStr>]) -> Result<Vec<*const c_char>> {
        texts.iter().map(|text| self.add(text)).collect()
    }

    pub fn add_pairs(&mut self, pairs: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Result<Vec<ebb_pair>> {
        pairs
            .iter()
            .map(|(key, value)| Ok(ebb_pair { key: self.add(key)?, value: self.add(value)? }))
            .collect()
    }

    pub fn add_optional(&mut self, text: Option<impl AsRef<OsStr>>) -> Result<*const c_char> {
        text.map_or(Ok(std::ptr::null()), |text| self.add(text))
    }
}

/// A closure for the plugin to call. A panic in it must not unwind through the plugin, so it waits here, and
/// the closure is not called again.
pub struct Callback<'a, A, R> {
    closure: &'a mut dyn FnMut(A) -> R,
    panic: Option<Box<dyn Any + Send>>,
}

impl<'a, A, R> Callback<'a, A, R> {
    pub fn new(closure: &'a mut dyn FnMut(A) -> R) -> Self {
        Self { closure, panic: None }
    }

    pub fn as_user(&mut self) -> *mut c_void {
        std::ptr::from_mut(self).cast()
    }

    /// # Safety
    /// `user` is from `as_user` on a live callback of this type, which nothing else is using.
    pub unsafe fn invoke(user: *mut c_void, argument: A) -> Option<R> {
        // SAFETY: `as_user` made the pointer from a `&mut Self` that is still live, and nothing else uses it.
        let this = unsafe { &mut *user.cast::<Self>() };
        if this.panic.is_some() {
            return None;
        }
        match catch_unwind(AssertUnwindSafe(|| (this.closure)(argument))) {
            Ok(answer) => Some(answer),
            Err(panic) => {
                this.panic = Some(panic);
                None
            }
        }
    }

    /// Lets a panic go on, now that the plugin has returned.
    pub fn finish(self) {
        if let Some(panic) = self.panic {
            resume_unwind(panic);
        }
    }
}
