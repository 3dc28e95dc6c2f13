//! What is particular to Android's Bionic: the replacements that only its users ask for, or that must be made otherwise.

mod emulated_locals;
mod locale;
mod output;
mod paths;
mod random;

pub use emulated_locals::emulated_thread_local;
pub use locale::{addresses_kept_of_libc, c_locale};
pub use output::is_replaced_only_to_silence;

use super::posix::{endings, objects, process};
use super::table::replacements;
use std::ffi::{c_char, c_int, c_uint, c_void};

replacements! {
    "__register_atfork" | "mallopt" => process::ignore,
    "__assert" => assert_fail,
    "__assert2" => assert_fail_in,
    "dirname" => paths::dirname,
    "basename" => paths::basename,

    "newlocale" => locale::newlocale,
    "duplocale" => locale::duplocale,
    "freelocale" => process::ignore,
    "uselocale" => locale::uselocale,
    "__ctype_get_mb_cur_max" => locale::longest_character,

    "rand" | "random" => random::random,
    "srand" | "srandom" => random::srandom,
    "srand48" => random::srand48,
    "drand48" => random::drand48,
    "lrand48" => random::lrand48,
    "mrand48" => random::mrand48,

    "fwrite" | "fwrite_unlocked" => output::fwrite,
    "__fwrite_chk" => output::fwrite_checked,
    "__write_chk" => output::write_checked,
    "fputs" | "fputs_unlocked" => output::fputs,
    "fputws" => output::fputws,
    "fputc" | "fputc_unlocked" | "putc" | "putc_unlocked" => output::fputc,
    "fprintf" => output::ebb_crt_fprintf,
    "vfprintf" => output::ebb_crt_vfprintf,
    "fwprintf" => output::ebb_crt_fwprintf,
    "vfwprintf" => output::ebb_crt_vfwprintf,
    "__android_log_write" => output::log_write,
    "__android_log_print" => output::ebb_crt_log_print,
    "__android_log_vprint" => output::ebb_crt_log_vprint,
}

unsafe extern "C" fn assert_fail(file: *const c_char, line: c_uint, assertion: *const c_char) -> ! {
    // SAFETY: the library passes C strings.
    unsafe { endings::assert_fail(assertion, file, line, std::ptr::null()) }
}

unsafe extern "C" fn assert_fail_in(
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
    assertion: *const c_char,
) -> ! {
    // SAFETY: the library passes C strings.
    unsafe { endings::assert_fail(assertion, file, line, function) }
}

// On Android each library has an unwinder inside it, and exports none. So a host's exception is raised again with the
// unwinder of the library that this crate is part of, which finds frames through `dl_iterate_phdr`. Within that library the
// name therefore means the function that lists private modules too, and `ebb_sys` looks the system's up.
ebb_sys::hidden_symbols! {
    "dl_iterate_phdr" => objects::dl_iterate_phdr,
}

/// The function that raises an exception in a library that exports none.
pub fn spare_unwinder() -> Option<*const c_void> {
    unsafe extern "C" {
        fn _Unwind_RaiseException(exception: *mut c_void) -> c_int;
    }
    Some(_Unwind_RaiseException as *const c_void)
}
