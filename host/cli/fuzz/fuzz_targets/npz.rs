//! The reader of `.npz` archives.

#![no_main]

use ebb_cli::data::Data;
use ebb_cli::formats::npz;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, _| npz::Archive::open(bytes)?.read("x").map(Data::Tensor));
});
