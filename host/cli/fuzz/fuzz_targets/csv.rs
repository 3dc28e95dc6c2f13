//! The reader of CSV.

#![no_main]

use ebb_cli::data::{Data, Expected};
use ebb_cli::formats::{Text, csv};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, declared| {
        let expected = Expected::tensor(declared)?;
        let reading =
            csv::read(&Text::decode(bytes)?, "x", csv::Part::Whole, &expected, &Default::default())?;
        Ok(Data::Tensor(reading.array))
    });
});
