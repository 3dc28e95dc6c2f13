//! The lines that only a snapshot's manifest has.

use crate::cache::format::Kind;
use crate::cache::manifest::{Manifest, as_value};
use ebb_capsule::Build;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// Raise it when these lines change. The image needs no number, as only the build that made it reads it.
pub const FORMAT: u32 = 1;

/// The build of Ebb that made it.
pub const PLUGIN: &str = "plugin";
/// Each library that is part of it, or that it calls.
pub const LIBRARY: &str = "library";
/// The digest of each file of external data, and its location as the model names that.
pub const NEEDS: &str = "needs";
/// The digest of the image.
pub const IMAGE: &str = "image";
/// The digest of each file of a prepared entry that the image maps, and its path in the cache.
pub const MAPS: &str = "maps";
/// A hash of the lines of `NEEDS` and `MAPS`.
pub const SUM: &str = "sum";

pub fn format_of(manifest: &Manifest) -> Option<u32> {
    manifest.value(Kind::Snapshot.first_word())?.parse().ok()
}

pub fn spell(build: &Build) -> String {
    format!("{:016x} {}", build.id, as_value(&build.path).unwrap_or(""))
}

/// The lines of `PLUGIN`, or of `LIBRARY`.
pub fn builds(manifest: &Manifest, word: &'static str) -> impl Iterator<Item = Build> {
    let read =
        |(id, path): (&str, &str)| Some(Build { id: u64::from_str_radix(id, 16).ok()?, path: path.into() });
    manifest.pairs(word).filter_map(read)
}

/// The digest and the path of each file that the image in `folder` maps.
pub fn mapped_files<'a>(
    manifest: &'a Manifest,
    folder: &'a Path,
) -> impl Iterator<Item = (&'a str, PathBuf)> {
    manifest.pairs(MAPS).map(|(digest, path)| (digest, folder.with_file_name(path)))
}

/// What `SUM` must be. Without it, a damaged line would be a file that is no longer checked.
pub fn sum(manifest: &Manifest) -> String {
    let listed = [NEEDS, MAPS].map(|word| manifest.pairs(word).collect::<Vec<_>>());
    format!("{:016x}", xxh3_64(format!("{listed:?}").as_bytes()))
}

pub fn is_whole(manifest: &Manifest) -> bool {
    manifest.is_complete() && manifest.value(SUM) == Some(&sum(manifest))
}
