//! The reader of shared libraries, and of their packed relocations.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_capsule::invariants::read_library(input, c"entry");
    let _ = ebb_sys::packed_relocations::unpack(input);
});
