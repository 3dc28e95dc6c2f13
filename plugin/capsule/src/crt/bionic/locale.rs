//! Locales. Bionic has two, which differ only in the length of their longest character, and its functions that take one
//! never look at it. libc makes each in its heap, where a C++ library would leave its own. So these are constants.

use ebb_guest::{PerContext, with_current_context};
use ebb_sys::errno::{self, Errno};
use libc::locale_t;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

/// A locale is the length of its longest character, here as in libc.
static PLAIN: usize = 1;
static UTF_8: usize = 4;

/// `LC_GLOBAL_LOCALE`
const GLOBAL: locale_t = ptr::without_provenance_mut(usize::MAX);

/// Whether a thread has been given the plain locale. Each process starts with the other.
static IS_PLAIN: PerContext<Cell<bool>> = PerContext::new();

fn as_raw(locale: &'static usize) -> locale_t {
    ptr::from_ref(locale).cast_mut().cast()
}

fn of_thread() -> &'static usize {
    let is_plain = with_current_context(|context| Some(IS_PLAIN.get(context?)?.get()));
    if is_plain == Some(true) { &PLAIN } else { &UTF_8 }
}

/// The C locale, which lasts for ever.
pub fn c_locale() -> locale_t {
    as_raw(&PLAIN)
}

pub unsafe extern "C" fn newlocale(_categories: c_int, name: *const c_char, _base: locale_t) -> locale_t {
    // SAFETY: the library passes null or a C string.
    match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes()) {
        Some(b"C" | b"POSIX") => as_raw(&PLAIN),
        Some(b"" | b"C.UTF-8" | b"en_US.UTF-8") => as_raw(&UTF_8),
        unknown => {
            errno::set(if unknown.is_some() { Errno::NOENT } else { Errno::INVAL });
            ptr::null_mut()
        }
    }
}

pub extern "C" fn duplocale(locale: locale_t) -> locale_t {
    if locale == GLOBAL { as_raw(&UTF_8) } else { locale }
}

pub extern "C" fn uselocale(locale: locale_t) -> locale_t {
    let before = as_raw(of_thread());
    if !locale.is_null() {
        with_current_context(|context| {
            context.map(|context| IS_PLAIN.get_or_default(context).set(locale == c_locale()))
        });
    }
    before
}

/// `MB_CUR_MAX`
pub extern "C" fn longest_character() -> usize {
    *of_thread()
}

/// The addresses outside itself that a library keeps when it has set up its locales and the standard streams, as a C++
/// library does at its start. Another process has the same list with other values.
pub fn addresses_kept_of_libc() -> Vec<usize> {
    unsafe extern "C" {
        static stdin: usize;
        static stdout: usize;
        static stderr: usize;
        /// The table of classes of characters, whose first entry is for `EOF`.
        static _ctype_: usize;
    }
    // SAFETY: the variables are pointers, and are only copied.
    let of_libc = unsafe { [stdin, stdout, stderr, _ctype_ + 1] };
    [&PLAIN, &UTF_8].map(|locale| as_raw(locale).addr()).into_iter().chain(of_libc).collect()
}
