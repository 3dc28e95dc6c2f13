//! The check of LoRA adapters.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_weights::adapter::check(input, |_, shape| Some(shape.len()));
});
