//! Functions that keep state in libc between calls. The host must not see the library's use of them, so the
//! capsules have that state apart, and share it with each other as libraries would.

use super::dates;
use libc::{time_t, tm};
use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::mem::MaybeUninit;

/// A variable that only libc and the library read and write. It starts as zeros.
pub struct Shared<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: Rust only passes its address on. The library must keep threads apart, as it must with libc's own.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    pub fn get(&self) -> *mut T {
        self.0.get().cast()
    }
}

pub unsafe extern "C" fn strtok(text: *mut c_char, delimiters: *const c_char) -> *mut c_char {
    static REST: Shared<*mut c_char> = Shared::new();
    // SAFETY: the arguments have the contract of `strtok`'s.
    unsafe { libc::strtok_r(text, delimiters, REST.get()) }
}

unsafe extern "C" {
    fn asctime_r(date: *const tm, out: *mut c_char) -> *mut c_char;
    fn ctime_r(time: &time_t, out: *mut c_char) -> *mut c_char;
}

static DATE: Shared<tm> = Shared::new();
/// What `asctime_r` asks for.
static DATE_TEXT: Shared<[c_char; 26]> = Shared::new();

pub extern "C" fn gmtime(time: &time_t) -> *mut tm {
    // SAFETY: there is room for the date.
    unsafe { dates::gmtime_r(time, DATE.get()) }
}

pub extern "C" fn localtime(time: &time_t) -> *mut tm {
    // SAFETY: there is room for the date.
    unsafe { dates::localtime_r(time, DATE.get()) }
}

pub unsafe extern "C" fn asctime(date: *const tm) -> *mut c_char {
    // SAFETY: the library passes a date, and there is room for the text.
    unsafe { asctime_r(date, DATE_TEXT.get().cast()) }
}

pub extern "C" fn ctime(time: &time_t) -> *mut c_char {
    // SAFETY: there is room for the text.
    unsafe { ctime_r(time, DATE_TEXT.get().cast()) }
}
