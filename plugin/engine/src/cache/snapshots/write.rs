//! Writing a snapshot's entry.

use super::lines::{self, FORMAT, IMAGE, LIBRARY, MAPS, NEEDS, PLUGIN, SUM};
use super::state::has_lost_its_maker;
use crate::cache::format::{self, Folder, GRAPH_FILE, IMAGE_FILE, Kind};
use crate::cache::identity::{Identity, KnownPart, Part, Reading};
use crate::cache::location::{Candidates, unwritable};
use crate::cache::manifest::{KEY, Manifest, RUNTIME, as_value};
use crate::error::Result;
use crate::{bail, error};
use ebb_capsule::Build;
use ebb_weights::{Plan, Source, Stamp};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// What an image has been made of.
pub struct Made {
    pub runtime_version: String,
    pub libraries: Vec<Build>,
    /// The state of the model's file, and of each of its external data.
    pub stamps: Vec<Stamp>,
    /// Those of a prepared entry that it maps.
    pub files: Vec<Source<'static>>,
}

/// The files of the prepared entry in `folder` that a session may map.
pub fn files_of_entry(folder: &Path) -> Vec<Source<'static>> {
    [GRAPH_FILE.as_ref(), format::weights_file()]
        .iter()
        .flat_map(|name| Source::open(&folder.join(name)))
        .collect()
}

/// Has `make` write the image of `model` into an empty file, and publishes that. `plan` is `None` for an `.ort` model.
pub fn write(
    cache: &Path,
    recipe: &str,
    (model, plan): (&Source, Option<&Plan>),
    reading: &dyn Reading,
    make: impl FnOnce(File) -> Result<Made>,
) -> Result<()> {
    let mut parts = plan.map_or_else(|| Ok(vec![Part::model(model)?]), Part::all_of)?;
    let data_parts = parts.split_off(1);
    let location = Candidates::find(cache, Kind::Snapshot, recipe, &parts).locate(parts, reading)?;
    let data = Identity::of(data_parts, |_| None, true, reading)?;

    let draft = location.draft().map_err(unwritable)?;
    prune(cache);
    let image = draft.folder.join(IMAGE_FILE);
    let made = make(
        File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o644)
            .open(&image)
            .map_err(unwritable)?,
    )?;

    let hashed = location.identity.parts().iter().chain(data.parts());
    if !hashed.filter_map(|known| known.part.stamp()).eq(made.stamps.iter().copied()) {
        bail!(Io, "the model changed while it was in use");
    }
    location.identity.confirm(reading)?;
    data.confirm(reading)?;

    let image = Source::open(&image)?;
    let own_parts = [&image].into_iter().chain(&made.files).map(Part::cached).collect::<Result<_>>()?;
    let own = Identity::of(own_parts, |_| None, true, reading)?;
    let mut manifest = Manifest::new(format!("{} {FORMAT}\n", Kind::Snapshot.first_word()))
        .with_line(RUNTIME, &made.runtime_version)
        .with_line(KEY, &location.key)
        .with_line(PLUGIN, &lines::spell(&Build::own()))
        .with_line(IMAGE, &own.parts()[0].digest.to_hex());
    for library in &made.libraries {
        manifest = manifest.with_line(LIBRARY, &lines::spell(library));
    }
    for (known, location) in data.parts().iter().zip(plan.iter().flat_map(|plan| plan.locations())) {
        manifest = manifest.with_line(NEEDS, &digest_and_path(known, Some(location))?);
    }
    for known in &own.parts()[1..] {
        let in_cache = known.part.path().and_then(|path| path.strip_prefix(cache).ok());
        manifest = manifest.with_line(MAPS, &digest_and_path(known, in_cache)?);
    }
    manifest = manifest.with_line(SUM, &lines::sum(&manifest));
    for identity in [&location.identity, &data.and(own)] {
        manifest = manifest.with_sighting(identity).unwrap_or(manifest);
    }
    // Whoever opens it next finds out more, and removes it if need be.
    draft.publish(&manifest, || Ok(Manifest::read(&location.folder).value(KEY) == Some(&location.key)))
}

fn digest_and_path(known: &KnownPart, path: Option<&Path>) -> Result<String> {
    let text = path
        .and_then(as_value)
        .ok_or_else(|| error!(Unsupported, "a manifest cannot name the file {path:?}"))?;
    Ok(format!("{} {text}", known.digest))
}

/// Removes the snapshots that an earlier Ebb has left.
fn prune(cache: &Path) {
    for folder in Folder::all_in(cache).into_iter().flatten() {
        let is_published_snapshot = folder.kind() == Kind::Snapshot && !folder.is_temporary();
        if is_published_snapshot && has_lost_its_maker(&Manifest::read(&folder.path)) {
            let _ = format::remove(cache, &folder.path);
        }
    }
}
