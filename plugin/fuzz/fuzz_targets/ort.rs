//! The reader of models in the runtime's own format.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ebb_weights::flatbuffer::survey(input, Default::default());
});
