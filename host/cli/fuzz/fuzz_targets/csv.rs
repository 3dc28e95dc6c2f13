//! The reader of CSV.

#![no_main]

use ebb_cli::data::{Data, Expected};
use ebb_cli::formats::{Text, csv};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ebb_cli_fuzz::check(input, |bytes, declared| {
        let expected = Expected::tensor(declared)?;
        let sheet = csv::Sheet::new(Text::decode(bytes.into())?)?;
        let options = csv::Options::default();
        let names = sheet.names(&["x", "net_income"], &options)?;
        let part = names.taken.first().map_or(csv::Part::Whole, |(_, header)| csv::Part::Column(header));
        let reading = sheet.read("x", part, &expected, &options)?;
        Ok(Data::Tensor(reading.array))
    });
});
