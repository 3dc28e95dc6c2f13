//! Finds a model that is stored in a zip file, such as an app's package, so that it can be loaded in place.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ebb_cli::error::{Cause, Failure, Result};
use ebb_cli::formats::ZIP_SIGNATURE;
use zip::{CompressionMethod, ZipArchive};

/// A part of an open file.
pub struct Region {
    pub file: File,
    pub offset: u64,
    pub length: u64,
}

/// Finds the bytes of `entry` in the zip file at `path`.
pub fn locate(path: &Path, entry: &str) -> Result<Region> {
    let file = File::open(path).map_err(Failure::file("open", path))?;
    let refuse = |problem: String| Failure::new(Cause::Model, problem).within(path.display());
    let damaged =
        |error| refuse(format!("--entry needs a zip file, and this is not a readable one: {error}"));
    let mut archive = ZipArchive::new(BufReader::new(&file)).map_err(damaged)?;
    let Some(index) = archive.index_for_name(entry) else {
        return Err(refuse(format!("it has no entry {entry:?}. {}", list_models(&archive))));
    };
    let stored = archive.by_index_raw(index).map_err(damaged)?;
    match (stored.data_start(), stored.size()) {
        _ if stored.encrypted() || stored.compression() != CompressionMethod::Stored => Err(refuse(format!(
            "{entry:?} is compressed or encrypted, so it cannot be loaded in place; store it with `zip -0`"
        ))),
        (Some(offset), length @ 1..) => {
            drop(stored);
            Ok(Region { file, offset, length })
        }
        _ => Err(refuse(format!("{entry:?} is empty"))),
    }
}

/// Gives a better message for a zip file without `--entry` than the runtime's "protobuf parsing failed".
pub fn refuse_archive(path: &Path) -> Result<()> {
    // Opening a named pipe could block.
    if !path.is_file() {
        return Ok(());
    }
    let Ok(file) = File::open(path) else { return Ok(()) };
    let mut signature = [0; ZIP_SIGNATURE.len()];
    if file.read_exact_at(&mut signature, 0).is_err() || signature != ZIP_SIGNATURE {
        return Ok(());
    }
    let models =
        ZipArchive::new(BufReader::new(&file)).map(|archive| list_models(&archive)).unwrap_or_default();
    let message = format!("{} is a zip file; name the model in it with --entry. {models}", path.display());
    Err(Failure::new(Cause::Model, message))
}

fn list_models(archive: &ZipArchive<BufReader<&File>>) -> String {
    let names = archive.file_names().flatten();
    let models: Vec<_> =
        names.filter(|name| name.ends_with(".onnx") || name.ends_with(".ort")).take(10).collect();
    if models.is_empty() {
        "It has no .onnx or .ort file".into()
    } else {
        format!("Its models: {}", models.join(", "))
    }
}
