//! The walker that makes a model's skeleton.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_weights::invariants::read_model(input);
});
