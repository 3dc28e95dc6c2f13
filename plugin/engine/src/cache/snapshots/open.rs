//! Finding a model's snapshot, and seeing that it may be used.

use super::lines::{self, FORMAT, IMAGE, NEEDS};
use crate::cache::format::{self, IMAGE_FILE, Kind};
use crate::cache::identity::{Identity, Part, Reading, Role};
use crate::cache::location::{Candidates, EntryLocation, use_again};
use crate::cache::manifest::{self, KEY, MANIFEST_FILE, Manifest};
use crate::error::{Error, Result};
use crate::{bail, error};
use ebb_sys::file::{has_trusted_owner, is_open_to_others, open_for_reading, open_in};
use ebb_weights::{Source, Stamp, find_data};
use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A host may start a model for each request, which should not mean a write to the disk for each.
const BETWEEN_NOTED_USES: Duration = Duration::from_secs(60);

/// Why there is no snapshot to use.
pub enum Miss {
    Absent,
    /// What it was made of has changed. The text says what.
    Outdated(String),
    Damaged(String),
    /// Making it again would not help.
    Refused(Error),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// A snapshot whose files are as they were when it was made.
pub struct Opened {
    pub image: File,
    /// Those that the image maps.
    pub files: Vec<File>,
    /// The prepared entry that has them.
    pub entry: Option<PathBuf>,
    /// The state of the model's file, and of each of its external data.
    pub stamps: Vec<Stamp>,
    /// Whether each of those is proven.
    pub is_proven: bool,
    folder: PathBuf,
}

impl Opened {
    /// Makes room for a new one.
    pub fn discard(&self) {
        discard(&self.folder);
    }
}

/// In a cache that cannot be written, it stays.
fn discard(folder: &Path) {
    let _ = folder.parent().map(|cache| format::remove(cache, folder));
}

/// Whoever can write a snapshot can run code in this process.
fn check_trust(path: &Path, metadata: io::Result<Metadata>) -> Result<()> {
    let metadata =
        metadata.map_err(|cause| Error::io(format_args!("cannot read {}", path.display()), cause))?;
    if !has_trusted_owner(&metadata) {
        bail!(Io, "{} belongs to another user, and a snapshot is code", path.display());
    }
    if is_open_to_others(&metadata) {
        bail!(Io, "others can write to {}, and a snapshot is code; run chmod go-w on it", path.display());
    }
    Ok(())
}

/// Fails unless snapshots may be kept in `cache`.
pub fn check_folder(cache: &Path) -> Result<()> {
    check_trust(cache, cache.metadata())
}

/// The snapshot of `model` that `recipe` describes. This counts as a use. One that is outdated or damaged is removed.
pub fn open(
    cache: &Path,
    recipe: &str,
    model: &Source,
    reading: &dyn Reading,
) -> std::result::Result<Opened, Miss> {
    let parts = vec![Part::model(model)?];
    let candidates = Candidates::find(cache, Kind::Snapshot, recipe, &parts);
    if !candidates.exist {
        return Err(Miss::Absent);
    }
    check_folder(cache)?;
    let location = candidates.locate(parts, reading)?;
    let folder = location.folder.clone();
    let opened = open_at(location, model, reading);
    if let Err(Miss::Outdated(_) | Miss::Damaged(_)) = opened {
        discard(&folder);
    }
    opened
}

/// The manifest and the image. They are opened through the folder that was checked, wherever its path leads by then.
fn open_own_files(path: &Path) -> std::result::Result<[File; 2], Miss> {
    let folder = open_for_reading(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Miss::Absent,
        _ => Error::io(format_args!("cannot open {}", path.display()), cause).into(),
    })?;
    check_trust(path, folder.metadata())?;
    let open = |name: &str| {
        let file = open_in(&folder, name).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Miss::Damaged(format!("it has no {name}")),
            _ => Error::io(format_args!("cannot open its {name}"), cause).into(),
        })?;
        check_trust(&path.join(name), file.metadata())?;
        Ok::<_, Miss>(file)
    };
    Ok([open(MANIFEST_FILE)?, open(IMAGE_FILE)?])
}

fn check_manifest(manifest: &Manifest, key: &str) -> std::result::Result<(), Miss> {
    match lines::format_of(manifest) {
        Some(format) if format > FORMAT => Err(error!(Unsupported, "a newer Ebb has made it").into()),
        Some(format) if format < FORMAT => Err(Miss::Outdated("an older Ebb has made it".into())),
        Some(_) if lines::is_whole(manifest) && manifest.value(KEY) == Some(key) => Ok(()),
        _ => Err(Miss::Damaged("its manifest is not whole".into())),
    }
}

fn open_at(
    location: EntryLocation,
    model: &Source,
    reading: &dyn Reading,
) -> std::result::Result<Opened, Miss> {
    let EntryLocation { folder, key, is_read_only, identity, .. } = location;
    let [manifest, image] = open_own_files(&folder)?;
    let age = manifest
        .metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|used| used.elapsed().ok());
    let manifest = Manifest::read_from(&manifest);
    check_manifest(&manifest, &key)?;

    // Data that cannot be found is left for the ordinary load to report.
    let data = manifest.pairs(NEEDS).map(|(_, location)| find_data(model, location.as_ref()));
    let data: Vec<_> = data.collect::<std::result::Result<_, _>>().map_err(Error::from)?;
    let image = Source::region(image, 0, 0).map_err(|error| Miss::Damaged(error.message))?;
    let mapped = lines::mapped_files(&manifest, &folder).map(|(_, path)| open_mapped(&path));
    let mapped: Vec<_> = mapped.collect::<std::result::Result<_, _>>()?;

    let proven: BTreeMap<_, _> = manifest.proven().collect();
    let identify = |parts: Result<Vec<_>>| {
        Identity::of(parts?, |evidence| proven.get(evidence).copied(), !is_read_only, reading)
    };
    let of_image = identify([&image].into_iter().map(Part::cached).collect())?;
    if !has_digests(&of_image, manifest.value(IMAGE)) {
        return Err(Miss::Damaged("its image has changed".into()));
    }
    let of_data = identify(data.iter().map(|(path, stamp)| Part::file(Role::Data, path, *stamp)).collect())?;
    if !has_digests(&of_data, manifest.pairs(NEEDS).map(|(digest, _)| digest)) {
        return Err(Miss::Outdated("the model's external data has changed".into()));
    }
    let of_mapped = identify(mapped.iter().map(Part::cached).collect())?;
    if !has_digests(&of_mapped, manifest.pairs(lines::MAPS).map(|(digest, _)| digest)) {
        return Err(Miss::Outdated("the prepared entry that has its weights has changed".into()));
    }

    let of_model = identity.and(of_data);
    let stamps = of_model.parts().iter().filter_map(|known| known.part.stamp()).collect();
    let is_proven = of_model.parts().iter().all(|known| known.is_proven);
    let identity = of_model.and(of_image).and(of_mapped);
    let entry = mapped.first().and_then(|file| file.path()?.parent()).map(Path::to_owned);
    let updated = manifest.with_sighting(&identity);
    if !is_read_only && (updated.is_some() || age.is_none_or(|age| age >= BETWEEN_NOTED_USES)) {
        manifest::note_use(&folder, updated);
        entry.as_deref().map(use_again);
    }
    let into_file = |source: Source| source.into_file().expect("it was opened as a file");
    Ok(Opened {
        image: into_file(image),
        files: mapped.into_iter().map(into_file).collect(),
        entry,
        stamps,
        is_proven,
        folder,
    })
}

fn open_mapped(path: &Path) -> std::result::Result<Source<'static>, Miss> {
    Source::open(path).map_err(|error| match path.try_exists() {
        Ok(false) => Miss::Outdated("the prepared entry that has its weights is gone".into()),
        _ => Error::from(error).about(path.display()).into(),
    })
}

fn has_digests<'a>(found: &Identity, listed: impl IntoIterator<Item = &'a str>) -> bool {
    found
        .parts()
        .iter()
        .map(|known| Some(known.digest))
        .eq(listed.into_iter().map(|digest| digest.parse().ok()))
}
