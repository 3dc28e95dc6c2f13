//! The runtime's table of functions, and the macros that call it.
//!
//! An [`Api`] can be had only in a scope of the runtime's capsule. So whoever holds one may call the runtime,
//! and each `SAFETY` comment on a call need only speak of its arguments. The macros all need `unsafe`.

use crate::error::{Error, Result};
use ebb_capsule::Scope;
use ort_sys::{OrtApi, OrtStatus, OrtStatusPtr};
use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::mem;

/// The function `$name` of a table. An older runtime's table is shorter than the struct, so no reference to
/// the whole is ever made. Check the runtime's version before using an entry that is newer than 1.20.
macro_rules! function {
    ($table:expr, $name:ident) => {
        (&raw const (*$table).$name).read()
    };
}

/// Calls a function that returns a status.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        $api.check(function!($api.table(), $name)($($argument),*))
    };
}

/// Calls a function whose last argument receives the answer.
macro_rules! get {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer = std::mem::MaybeUninit::zeroed();
        call!($api, $name($($argument,)* answer.as_mut_ptr())).map(|()| answer.assume_init())
    }};
}

/// Like `get!`, for an answer that is an enum: a newer runtime may give a number that `ort-sys` does not know.
macro_rules! get_number {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer = 0i32;
        call!($api, $name($($argument,)* (&raw mut answer).cast())).map(|()| answer)
    }};
}

/// Like `get!`, for a new object that `$release` releases.
macro_rules! own {
    ($api:expr, $name:ident($($argument:expr),*), $release:ident) => {
        get!($api, $name($($argument),*)).map(|object| $api.own(object, function!($api.table(), $release)))
    };
}

/// The runtime's table, for a thread that is in its capsule.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    table: *const OrtApi,
    _scope: PhantomData<&'a ()>,
}

impl<'a> Api<'a> {
    /// # Safety
    /// `table` is that of the runtime whose capsule the scope is in.
    #[inline]
    pub unsafe fn new(_scope: &'a Scope, table: *const OrtApi) -> Self {
        Self { table, _scope: PhantomData }
    }

    #[inline]
    pub fn table(self) -> *const OrtApi {
        self.table
    }

    /// # Safety
    /// `object` is null or the caller's to give away, and `release` is the runtime's function for it.
    #[inline]
    pub unsafe fn own<T>(self, object: *mut T, release: Release<T>) -> Owned<'a, T> {
        Owned { object, release, _scope: PhantomData }
    }

    /// # Safety
    /// `status` is null, or was just returned by this runtime.
    #[inline]
    pub unsafe fn check(self, status: OrtStatusPtr) -> Result<()> {
        // SAFETY: the status is this runtime's, and is not null.
        if status.0.is_null() { Ok(()) } else { Err(unsafe { self.take_error(status.0) }) }
    }

    /// # Safety
    /// `status` is a live status of this runtime, and is not used again.
    #[cold]
    unsafe fn take_error(self, status: *mut OrtStatus) -> Error {
        /// A newer runtime may give a code that the enum lacks.
        type GetCodeAsNumber = unsafe extern "system" fn(*const OrtStatus) -> i32;
        // SAFETY: the status is read, and then released once. The enum is returned as an `i32` is.
        unsafe {
            let status = self.own(status, function!(self.table, ReleaseStatus));
            let get_code = mem::transmute::<*const (), GetCodeAsNumber>(
                function!(self.table, GetErrorCode) as *const ()
            );
            let message = copy_text(function!(self.table, GetErrorMessage)(status.get()));
            Error::of_status(get_code(status.get()), &message.to_string_lossy())
        }
    }
}

pub type Release<T> = unsafe extern "system" fn(*mut T);

/// An object of the runtime that is released on drop. It cannot leave the scope that it was made in.
pub struct Owned<'a, T> {
    object: *mut T,
    release: Release<T>,
    _scope: PhantomData<&'a ()>,
}

impl<T> Owned<'_, T> {
    #[inline]
    pub fn get(&self) -> *mut T {
        self.object
    }

    /// Leaves releasing it to the caller.
    #[inline]
    pub fn into_raw(self) -> *mut T {
        mem::ManuallyDrop::new(self).object
    }
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        // SAFETY: `own` paired the object with its function, which takes null too, and the scope has not ended.
        unsafe { (self.release)(self.object) };
    }
}

/// # Safety
/// `text` is null or a C string.
pub unsafe fn copy_text(text: *const c_char) -> CString {
    // SAFETY: it is a C string, and is copied at once.
    if text.is_null() { CString::default() } else { unsafe { CStr::from_ptr(text) }.into() }
}
