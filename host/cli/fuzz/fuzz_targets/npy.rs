//! The reader of `.npy` files.

#![no_main]

use ebb_cli::data::Data;
use ebb_cli::formats::npy;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, _| npy::read(bytes.into()).map(Data::Tensor));
});
