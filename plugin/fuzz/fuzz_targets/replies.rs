//! What the host of an isolated engine reads from its helper.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_isolate::invariants::read_reply(input);
});
