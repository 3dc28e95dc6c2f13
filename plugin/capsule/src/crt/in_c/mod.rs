//! The replacements that Rust cannot express: those that take `...`, and those that call the library back and
//! must let its exceptions pass. They are in the C files beside this one.

use super::posix::{malloc, output};
use super::table::replacements;

replacements! {
    "pthread_once" | "__pthread_once" | "call_once" => ebb_crt_pthread_once,
    "qsort" => ebb_crt_qsort,
    "qsort_r" => ebb_crt_qsort_r,
    "printf" => ebb_crt_printf,
    "vprintf" => ebb_crt_vprintf,
    "dprintf" => ebb_crt_dprintf,
    "vdprintf" => ebb_crt_vdprintf,
    "asprintf" | "__asprintf" => ebb_crt_asprintf,
    "vasprintf" => ebb_crt_vasprintf,
    "syslog" => ebb_crt_syslog,
    "vsyslog" => ebb_crt_vsyslog,
    "__printf_chk" => ebb_crt_printf_chk,
    "__vprintf_chk" => ebb_crt_vprintf_chk,
    "__dprintf_chk" => ebb_crt_dprintf_chk,
    "__vdprintf_chk" => ebb_crt_vdprintf_chk,
    "__asprintf_chk" => ebb_crt_asprintf_chk,
    "__vasprintf_chk" => ebb_crt_vasprintf_chk,
    "__syslog_chk" => ebb_crt_syslog_chk,
    "__vsyslog_chk" => ebb_crt_vsyslog_chk,
}

// Only their addresses are used, so their signatures are left out.
unsafe extern "C" {
    fn ebb_crt_pthread_once();
    fn ebb_crt_qsort();
    fn ebb_crt_qsort_r();
    fn ebb_crt_printf();
    fn ebb_crt_vprintf();
    fn ebb_crt_dprintf();
    fn ebb_crt_vdprintf();
    fn ebb_crt_asprintf();
    fn ebb_crt_vasprintf();
    fn ebb_crt_syslog();
    fn ebb_crt_vsyslog();
    fn ebb_crt_printf_chk();
    fn ebb_crt_vprintf_chk();
    fn ebb_crt_dprintf_chk();
    fn ebb_crt_vdprintf_chk();
    fn ebb_crt_asprintf_chk();
    fn ebb_crt_vasprintf_chk();
    fn ebb_crt_syslog_chk();
    fn ebb_crt_vsyslog_chk();
}

// What `capsule.h` declares.
ebb_sys::hidden_symbols! {
    "ebb_crt_malloc" => malloc::malloc,
    "ebb_crt_free" => malloc::free,
    "ebb_crt_write" => output::write,
    "ebb_crt_print" => output::print_bytes,
}
