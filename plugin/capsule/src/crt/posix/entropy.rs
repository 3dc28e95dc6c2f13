//! Random bytes, straight from the kernel. From glibc 2.41, libc's own functions map state for the vDSO, and keep it.

use super::endings::abort;
use super::output::print;
use ebb_sys::errno::{self, Errno};
use ebb_sys::process::getrandom;
use std::ffi::{c_int, c_void};
use std::io;

/// False if the kernel refuses, with `errno` set.
///
/// # Safety
/// `out` has room for `len` bytes.
unsafe fn fill(out: *mut c_void, len: usize) -> bool {
    let mut done = 0;
    while done < len {
        // SAFETY: that is the rest of the room.
        match unsafe { getrandom(out.byte_add(done), len - done, 0) } {
            count @ 0.. => done += count as usize,
            _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return false,
        }
    }
    true
}

pub unsafe extern "C" fn getentropy(out: *mut c_void, len: usize) -> c_int {
    const MOST: usize = 256;
    if len > MOST {
        errno::set(Errno::IO);
        return -1;
    }
    // SAFETY: the library gives room for `len` bytes.
    if unsafe { fill(out, len) } { 0 } else { -1 }
}

/// It has no way to fail, so it aborts as libc's does.
pub unsafe extern "C" fn arc4random_buf(out: *mut c_void, len: usize) {
    // SAFETY: the library gives room for `len` bytes.
    if !unsafe { fill(out, len) } {
        print(b"the system refused random bytes for arc4random\n");
        abort();
    }
}

pub extern "C" fn arc4random() -> u32 {
    let mut number = 0;
    // SAFETY: any bytes make a number.
    unsafe { arc4random_buf((&raw mut number).cast(), size_of::<u32>()) };
    number
}

pub extern "C" fn arc4random_uniform(bound: u32) -> u32 {
    if bound < 2 {
        return 0;
    }
    // From here up, every remainder comes equally often.
    let least = bound.wrapping_neg() % bound;
    loop {
        let number = arc4random();
        if number >= least {
            return number % bound;
        }
    }
}
