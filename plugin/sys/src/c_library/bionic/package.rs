//! Libraries that stay inside an app's package. Their paths are such as `base.apk!/lib/arm64-v8a/libebb.so`.
#![forbid(unsafe_code)]

use crate::c_library::PackageEntry;
use crate::file::open_for_reading;
use crate::memory::page_size;
use rawzip::{CompressionMethod, FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipFileHeaderRecord};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The package, and the name within it.
fn split(path: &Path) -> Option<(&Path, &[u8])> {
    let path = path.as_os_str().as_bytes();
    let end = path.windows(2).position(|pair| pair == b"!/")?;
    let package = Path::new(OsStr::from_bytes(&path[..end]));
    // A folder's name may end so too.
    package.is_file().then(|| (package, &path[end + 2..]))
}

fn damaged(cause: rawzip::Error) -> io::Error {
    io::Error::other(format!("its package is no zip file, or is damaged: {cause}"))
}

/// Shows `visit` the entries of a package until it has an answer.
fn search<T>(
    package: &File,
    mut visit: impl FnMut(&ZipArchive<FileReader>, ZipFileHeaderRecord) -> ControlFlow<T>,
) -> io::Result<Option<T>> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(package.try_clone()?, &mut buffer).map_err(damaged)?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        if let ControlFlow::Break(answer) = visit(&archive, entry) {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}

/// Where the entry's bytes are, if they can be mapped from there.
fn place_of(archive: &ZipArchive<FileReader>, entry: &ZipFileHeaderRecord) -> io::Result<Range<u64>> {
    if entry.compression_method() != CompressionMethod::STORE {
        return Err(io::Error::other(
            "it is compressed in its package; store it as it is, as Gradle does by default",
        ));
    }
    let (start, end) = archive.get_entry(entry.wayfinder()).map_err(damaged)?.compressed_data_range();
    if end > archive.directory_offset() {
        return Err(io::Error::other("its package is damaged: it ends after the last entry should"));
    }
    if !start.is_multiple_of(page_size() as u64) {
        let page = page_size() >> 10;
        return Err(io::Error::other(format!(
            "it does not start a {page} KiB page of its package; use zipalign -P 16"
        )));
    }
    Ok(start..end)
}

/// The entry that `path` names, if that leads into a package.
pub fn open(path: &Path) -> Option<io::Result<PackageEntry>> {
    let (package, name) = split(path)?;
    Some(open_for_reading(package).and_then(|file| {
        let place = search(&file, |archive, entry| {
            let is_it = entry.file_path().as_ref() == name;
            if is_it { ControlFlow::Break(place_of(archive, &entry)) } else { ControlFlow::Continue(()) }
        })?;
        let place =
            place.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "its package has no such entry"))?;
        Ok(PackageEntry { package: file, place })
    }))
}

/// If `folder` leads into a package: the names of the files in it.
pub fn list(folder: &Path) -> Option<Vec<OsString>> {
    let (package, folder) = split(folder)?;
    let folder = Path::new(OsStr::from_bytes(folder));
    let mut names = Vec::new();
    let searched = search(&open_for_reading(package).ok()?, |_, entry| {
        let path = entry.file_path();
        let path = Path::new(OsStr::from_bytes(path.as_ref()));
        if !entry.is_dir() && path.parent() == Some(folder) {
            names.extend(path.file_name().map(OsString::from));
        }
        ControlFlow::<()>::Continue(())
    });
    searched.is_ok().then_some(names)
}
