//! The walker that makes a model's skeleton, and the readers of its names and its nesting.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_weights::invariants::read_model(input);
});
