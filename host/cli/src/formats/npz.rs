//! NumPy's `.npz` files, which are zip archives of `.npy` files.

use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::limits::{MAX_BINARY_BYTES, read_limited};
use super::npy;
use crate::data::Array;
use crate::error::{Failure, Result, refuse};

/// An `.npz` archive, whose arrays are unpacked only when asked for.
pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let archive = Self(ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?);
        if archive.names().is_empty() {
            refuse!("it is a zip archive with no .npy file in it. If it is a spreadsheet, save it as CSV");
        }
        Ok(archive)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.into())).collect()
    }

    pub fn read(&mut self, name: &str) -> Result<Array> {
        let entry = self.0.by_name(&format!("{name}.npy")).map_err(damaged)?;
        let size = entry.size();
        let bytes = read_limited(entry.take(size.saturating_add(1)), size, MAX_BINARY_BYTES);
        bytes
            .map_err(Failure::input)
            .and_then(npy::read)
            .map_err(|failure| failure.within(format_args!("array {name:?}")))
    }
}

fn damaged(error: zip::result::ZipError) -> Failure {
    Failure::input(format!("it is not a readable .npz archive: {error}"))
}
