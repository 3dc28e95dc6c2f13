//! The process's locale, which to the library is always the C locale.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

/// The default locale, "", is the C locale too. No other can be set.
pub unsafe extern "C" fn setlocale(_category: c_int, name: *const c_char) -> *const c_char {
    // SAFETY: the library passes null, which only asks, or a C string.
    let is_c = name.is_null() || matches!(unsafe { CStr::from_ptr(name) }.to_bytes(), b"" | b"C" | b"POSIX");
    if is_c { c"C".as_ptr() } else { ptr::null() }
}

/// `struct lconv`
#[repr(C)]
pub struct Conventions {
    decimal_point: &'static [u8; 2],
    other_texts: [&'static u8; 9],
    numbers: [c_char; 14],
}

/// libc's would fill in the one struct that the host may be reading. This gives the C locale's, always.
pub extern "C" fn localeconv() -> &'static Conventions {
    static OF_C: Conventions =
        Conventions { decimal_point: b".\0", other_texts: [&0; _], numbers: [c_char::MAX; _] };
    &OF_C
}
