//! The reader of shared libraries.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_capsule::invariants::read_library(input, c"entry");
});
