//! The readers of the system linker's cache and of its lists of folders.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_capsule::invariants::read_ld_cache(input);
    ebb_capsule::invariants::read_search_path(input);
});
