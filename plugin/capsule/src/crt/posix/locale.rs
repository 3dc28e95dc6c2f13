//! The locale. A thread that is in a capsule has the C locale as its own, and these functions make that look like
//! the process's too. The library may still make another with `newlocale`, and use that.

use ebb_sys::locale::Locale;
use libc::locale_t;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

/// `LC_GLOBAL_LOCALE`
const GLOBAL: locale_t = ptr::without_provenance_mut(usize::MAX);

fn c_for_global(locale: locale_t) -> locale_t {
    if locale == GLOBAL { Locale::c().as_raw() } else { locale }
}

/// The default locale, "", is the C locale too. No other can be set.
pub unsafe extern "C" fn setlocale(_category: c_int, name: *const c_char) -> *const c_char {
    // SAFETY: the library passes null, which only asks, or a C string.
    let is_c = name.is_null() || matches!(unsafe { CStr::from_ptr(name) }.to_bytes(), b"" | b"C" | b"POSIX");
    if is_c { c"C".as_ptr() } else { ptr::null() }
}

pub unsafe extern "C" fn uselocale(locale: locale_t) -> locale_t {
    // SAFETY: the library passes null, or a locale that lasts while it is in use.
    unsafe { libc::uselocale(c_for_global(locale)) }
}

pub unsafe extern "C" fn duplocale(locale: locale_t) -> locale_t {
    // SAFETY: the library passes a locale.
    unsafe { libc::duplocale(c_for_global(locale)) }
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
