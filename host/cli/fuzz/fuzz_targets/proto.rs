//! The reader of `.pb` files.

#![no_main]

use ebb_cli::formats::proto;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, declared| proto::read(bytes.into(), Some(declared)));
});
