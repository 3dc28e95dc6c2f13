//! A thread's locale. One that is in a capsule has the C locale as its own, and these functions make that look like the
//! process's too. The library may still make another with `newlocale`, and use that.

use ebb_sys::locale::Locale;
use libc::locale_t;
use std::ffi::{CStr, c_char};
use std::ptr;

/// `LC_GLOBAL_LOCALE`
const GLOBAL: locale_t = ptr::without_provenance_mut(usize::MAX);

/// The C locale, which lasts for ever.
pub fn c_locale() -> locale_t {
    Locale::c().as_raw()
}

fn c_for_global(locale: locale_t) -> locale_t {
    if locale == GLOBAL { c_locale() } else { locale }
}

pub unsafe extern "C" fn uselocale(locale: locale_t) -> locale_t {
    // SAFETY: the library passes null, or a locale that lasts while it is in use.
    unsafe { libc::uselocale(c_for_global(locale)) }
}

pub unsafe extern "C" fn duplocale(locale: locale_t) -> locale_t {
    // SAFETY: the library passes a locale.
    unsafe { libc::duplocale(c_for_global(locale)) }
}

/// The addresses in libc that a library keeps when it has set up the C locale and the standard streams, as a C++
/// library does at its start. Another process has the same list with other values.
pub fn addresses_kept_of_libc() -> Vec<usize> {
    /// The start of `struct __locale_struct`, which glibc's headers make public.
    #[repr(C)]
    struct LocaleTables {
        categories: [usize; 13],
        of_characters: [usize; 3],
    }
    unsafe extern "C" {
        static stdin: *mut libc::FILE;
        fn wctype_l(name: *const c_char, locale: libc::locale_t) -> usize;
    }
    const CLASSES: [&CStr; 12] = [
        c"alnum", c"alpha", c"blank", c"cntrl", c"digit", c"graph", c"lower", c"print", c"punct", c"space",
        c"upper", c"xdigit",
    ];
    let locale = c_locale();
    // SAFETY: the C locale is such a struct, and lasts for ever. `stdin` is only copied.
    let (tables, input) = unsafe { ((*locale.cast::<LocaleTables>()).of_characters, stdin) };
    // SAFETY: the name is a C string, and the locale is one.
    let classes = CLASSES.map(|name| unsafe { wctype_l(name.as_ptr(), locale) });
    [locale.addr(), input.addr()].into_iter().chain(tables).chain(classes).collect()
}
