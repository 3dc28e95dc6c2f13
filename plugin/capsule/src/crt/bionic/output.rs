//! Turns into log events what the library would write to Android's log, or to a standard stream. The functions that take
//! `...` are in `printf.c`.

use crate::crt::posix::output::{self, print, print_bytes};
use crate::crt::posix::streams::putwc;
use crate::log::{LogLine, PRINTED};
use crate::scope::with_current_scope;
use ebb_sys::linker::LibcPart;
use ebb_sys::process::report_overflow;
use libc::FILE;
use std::ffi::{CStr, c_char, c_int, c_void};
use tracing::Level;

// Only their addresses are used, so their signatures are left out.
unsafe extern "C" {
    pub fn ebb_crt_fprintf();
    pub fn ebb_crt_vfprintf();
    pub fn ebb_crt_fwprintf();
    pub fn ebb_crt_vfwprintf();
    pub fn ebb_crt_log_print();
    pub fn ebb_crt_log_vprint();
}

unsafe extern "C" fn is_console(stream: *mut FILE) -> bool {
    // SAFETY: the library passes an open stream.
    unsafe { ebb_sys::stream::is_stand_in(stream) }
}

// What `printf.c` declares.
ebb_sys::hidden_symbols! {
    "ebb_crt_is_console" => is_console,
    "ebb_crt_log_write" => log_write,
}

/// Whether a library that may print can have the system's own `name`, which is replaced here.
pub fn is_replaced_only_to_silence(name: &str) -> bool {
    match name.strip_suffix("_unlocked").unwrap_or(name) {
        "fwrite" | "__fwrite_chk" | "__write_chk" | "fputs" | "fputws" | "fputc" | "putc" => true,
        "fprintf" | "vfprintf" | "fwprintf" | "vfwprintf" => true,
        // liblog is used only in a process that has it.
        "__android_log_write" | "__android_log_print" | "__android_log_vprint" => {
            LibcPart::of(c"liblog.so") == Some(LibcPart::Opened)
        }
        _ => false,
    }
}

pub unsafe extern "C" fn fwrite(from: *const c_void, size: usize, count: usize, stream: *mut FILE) -> usize {
    // SAFETY: the library passes an open stream, and `count` items of that size.
    unsafe {
        if !is_console(stream) {
            return libc::fwrite(from, size, count, stream);
        }
        print_bytes(from, size * count);
    }
    count
}

pub unsafe extern "C" fn fwrite_checked(
    from: *const c_void,
    size: usize,
    count: usize,
    stream: *mut FILE,
    room: usize,
) -> usize {
    if size.saturating_mul(count) > room {
        report_overflow();
    }
    // SAFETY: the other arguments have the contract of `fwrite`'s.
    unsafe { fwrite(from, size, count, stream) }
}

pub unsafe extern "C" fn write_checked(fd: c_int, from: *const c_void, len: usize, room: usize) -> isize {
    if len > room {
        report_overflow();
    }
    // SAFETY: the other arguments have the contract of `write`'s.
    unsafe { output::write(fd, from, len) }
}

pub unsafe extern "C" fn fputs(text: *const c_char, stream: *mut FILE) -> c_int {
    // SAFETY: the library passes an open stream and a C string.
    unsafe {
        if !is_console(stream) {
            return libc::fputs(text, stream);
        }
        print(CStr::from_ptr(text).to_bytes());
    }
    0
}

pub unsafe extern "C" fn fputws(text: *const u32, stream: *mut FILE) -> c_int {
    const WEOF: u32 = u32::MAX;
    // SAFETY: the library passes a terminated text, and nothing is read after its end.
    let mut characters =
        (0..).map(|index| unsafe { *text.add(index) }).take_while(|&character| character != 0);
    // SAFETY: the library passes an open stream.
    if characters.all(|character| unsafe { putwc(character, stream) } != WEOF) { 0 } else { -1 }
}

pub unsafe extern "C" fn fputc(character: c_int, stream: *mut FILE) -> c_int {
    // SAFETY: the library passes an open stream.
    unsafe { if is_console(stream) { output::putchar(character) } else { libc::fputc(character, stream) } }
}

pub unsafe extern "C" fn log_write(priority: c_int, _tag: *const c_char, text: *const c_char) -> c_int {
    let level = match priority {
        ..=3 => Level::DEBUG,
        4 => Level::INFO,
        5 => Level::WARN,
        6.. => Level::ERROR,
    };
    // SAFETY: the library passes null or a C string.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    with_current_scope(|scope| {
        let message = text.to_string_lossy().trim_end().to_owned();
        scope.map(|scope| scope.state.log.add(LogLine { level, target: PRINTED, message }))
    });
    1
}
