//! The part of the `ebb` command that reads what users give it. It is a library so that `../fuzz` can link it,
//! and is not a stable API. The rest of the command starts in `main.rs`.

#![expect(missing_docs, reason = "it is the inside of a command")]

pub mod data;
pub mod error;
pub mod formats;
#[cfg(test)]
mod testing;
pub mod units;
