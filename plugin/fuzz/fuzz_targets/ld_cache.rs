//! The reader of the system linker's cache.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_capsule::invariants::read_ld_cache(input);
});
