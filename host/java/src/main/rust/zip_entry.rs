//! Finds where an entry's bytes lie in a zip file, which `java.util.zip` does not tell.

use std::fs::File;
use std::io::BufReader;
use zip::read::Config;
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ZipReadOptions};

pub struct Region {
    pub offset: u64,
    pub length: u64,
}

/// Finds the last entry of this name, as `java.util.zip` does. An error is a phrase to follow the file's path.
pub fn find(path: &str, name: &str) -> Result<Region, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let damaged = |error| format!("is damaged: {error}");
    let file = File::open(path).map_err(unreadable)?;
    let file_size = file.metadata().map_err(unreadable)?.len();
    // `ZipArchive` would keep the whole directory in memory.
    let mut archive = ZipIterable::try_new(BufReader::new(file), Config::default())
        .map_err(|error| format!("is not a zip file, or is truncated: {error}"))?;
    let entries = archive.files().map_err(damaged)?;
    let mut last = None;
    for entry in &mut *entries {
        let entry = entry.map_err(damaged)?;
        if entry.name_raw() == name.as_bytes() {
            last = Some(entry);
        }
    }
    let entry = last.ok_or_else(|| format!("has no entry \"{name}\""))?;
    if entry.encrypted() || entry.compression() != CompressionMethod::Stored {
        return Err(format!(
            "holds \"{name}\" compressed or encrypted; store it as it is, with zip -0 or Gradle's noCompress"
        ));
    }
    let length = entry.size();
    if length == 0 {
        return Err(format!("has an empty entry \"{name}\""));
    }
    let content = entry.with_reader(entries.reader_mut(), ZipReadOptions::new()).map_err(damaged)?;
    match content.data_start() {
        Some(offset) if length <= file_size.saturating_sub(offset) => Ok(Region { offset, length }),
        _ => Err(format!("is damaged: the {length} bytes of \"{name}\" lie outside it")),
    }
}
