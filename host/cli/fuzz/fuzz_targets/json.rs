//! The reader of JSON.

#![no_main]

use ebb_cli::formats::{Text, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, declared| {
        json::read(&json::Document::parse(Text::decode(bytes.into())?)?, "x", declared)
    });
});
