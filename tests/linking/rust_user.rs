//! A library that uses Rust's standard library, and passes for a runtime as those on `self_check.h` do.

use std::collections::HashMap;
use std::ffi::c_char;
use std::{fs, thread};

extern "C" fn get_version() -> *const c_char {
    let work = || {
        let entries = HashMap::from([(fs::canonicalize("/").unwrap(), fs::read_dir("/").unwrap().count())]);
        println!("{entries:?}");
        panic!("on purpose");
    };
    let worker = thread::Builder::new().name("named".into()).spawn(work).unwrap();
    let is_right = worker.join().is_err_and(|panic| panic.downcast_ref() == Some(&"on purpose"));
    if is_right { c"0.0 all checks passed" } else { c"0.0 failed" }.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn OrtGetApiBase() -> &'static [extern "C" fn() -> *const c_char; 2] {
    &[get_version as _; 2]
}
