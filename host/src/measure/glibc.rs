//! What is asked of glibc itself. `bionic.rs` has the same for Android.

use once_cell::sync::Lazy;
use std::ffi::c_void;

/// The bytes that are in use.
pub fn libc_heap() -> usize {
    type Mallinfo2 = unsafe extern "C" fn() -> libc::mallinfo2;
    // Looked up rather than linked, since glibc has it only from 2.33.
    static MALLINFO2: Lazy<Option<Mallinfo2>> = Lazy::new(|| {
        // SAFETY: the name is terminated.
        let symbol = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr()) };
        // SAFETY: the symbol is null, which is `None`, or a function of this type.
        unsafe { std::mem::transmute::<*mut c_void, Option<Mallinfo2>>(symbol) }
    });
    if let Some(mallinfo2) = *MALLINFO2 {
        // SAFETY: it has no preconditions.
        let info = unsafe { mallinfo2() };
        info.uordblks + info.hblkhd
    } else {
        // SAFETY: it has no preconditions.
        let info = unsafe { libc::mallinfo() };
        info.uordblks as u32 as usize + info.hblkhd as u32 as usize
    }
}

/// Every key that there can be.
pub fn keys() -> impl Iterator<Item = libc::pthread_key_t> {
    0..1024
}
