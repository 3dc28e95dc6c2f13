//! What has become of a snapshot, for a listing.

use super::lines::{self, FORMAT, IMAGE, LIBRARY, PLUGIN};
use crate::cache::format::IMAGE_FILE;
use crate::cache::identity::{Part, ToTheEnd};
use crate::cache::manifest::{MANIFEST_FILE, Manifest};
use ebb_capsule::Build;
use ebb_ffi::{EBB_CACHE_BROKEN, EBB_CACHE_NEWER, EBB_CACHE_STALE, EBB_CACHE_VALID};
use ebb_sys::file::is_open_to_others;
use ebb_weights::Source;
use std::path::Path;

/// Whether it is of an older format, or of another build of Ebb that is no longer where it was.
pub fn has_lost_its_maker(manifest: &Manifest) -> bool {
    let is_lost = |maker: Build| maker.id != Build::own().id && !maker.is_in_place();
    match lines::format_of(manifest) {
        Some(FORMAT) => lines::builds(manifest, PLUGIN).any(is_lost),
        format => format.is_some_and(|format| format < FORMAT),
    }
}

/// Reads all of the file, so that it also finds damage which has left no trace in its stamp.
fn has_digest(path: &Path, digest: &str) -> bool {
    let found = Source::open(path).ok().and_then(|file| Part::cached(&file).ok()?.hash(&ToTheEnd).ok());
    found.is_some_and(|found| *found.to_hex() == *digest)
}

/// One of the `EBB_CACHE_` states, whatever has become of its model.
pub fn state_of(folder: &Path, manifest: &Manifest) -> u32 {
    let image = folder.join(IMAGE_FILE);
    let is_private = |path: &Path| path.metadata().is_ok_and(|metadata| !is_open_to_others(&metadata));
    let is_whole = || {
        lines::is_whole(manifest)
            && [folder, &image, &folder.join(MANIFEST_FILE)].into_iter().all(is_private)
            && manifest.value(IMAGE).is_some_and(|digest| has_digest(&image, digest))
    };
    let has_what_it_needs = || {
        lines::builds(manifest, LIBRARY).all(|library| library.is_in_place())
            && lines::mapped_files(manifest, folder).all(|(digest, path)| has_digest(&path, digest))
    };
    match lines::format_of(manifest) {
        Some(format) if format > FORMAT => EBB_CACHE_NEWER,
        _ if has_lost_its_maker(manifest) => EBB_CACHE_STALE,
        format if format.is_none() || !is_whole() => EBB_CACHE_BROKEN,
        _ if has_what_it_needs() => EBB_CACHE_VALID,
        _ => EBB_CACHE_STALE,
    }
}
