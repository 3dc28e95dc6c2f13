//! The entries of Ebb 1.0. They are used where they are, unless there is a way in which they could be wrong.
//!
//! That release took any stamp for evidence, never settled a file, and prepared in the host's locale. So an entry is
//! checked on its first use. The verdict goes in its manifest, on a line that 1.0 passes over.

use super::format::{NAME_DIGITS, WholeEntry};
use super::identity::{Part, Reading, read_through, unreadable};
use super::manifest::{self, DATA, Manifest, Origin, SOURCE};
use crate::error::Result;
use ebb_sys::file::is_writable;
use ebb_weights::{Inventory, Plan, Source, Stored};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

const FORMAT: u32 = 1;
const VERDICT: &str = "verdict";
const SOUND: &str = "sound";
const DOUBTFUL: &str = "doubtful";

/// What a load is looking for.
pub struct Wanted<'a> {
    pub plan: &'a Plan<'a>,
    /// The plan's, and those of the libraries.
    pub parts: &'a [Part<'a>],
    /// As that format spelled it.
    pub recipe: &'a str,
    /// Whether the runtime reads the numbers in its definitions of operators in the host's locale.
    pub parses_in_locale: bool,
}

/// The graph of the model's entry, if it has a sound one. This counts as a use.
pub fn open(cache: &Path, wanted: &Wanted, reading: &dyn Reading) -> Result<Option<Source<'static>>> {
    if wanted.parts.iter().any(|part| part.stamp().is_some() && part.evidence.is_none()) {
        return Ok(None);
    }
    let folder = cache.join(entry_name(wanted.plan, wanted.recipe, reading)?);
    let Some(entry) = WholeEntry::open(FORMAT, &folder, reading)? else { return Ok(None) };
    let may_write = is_writable(cache);
    let mut updated = None;
    let is_sound = match entry.manifest.value(VERDICT) {
        Some(SOUND) => true,
        Some(_) => return Ok(None),
        None => {
            let is_lasting = may_write && settle(wanted.parts, reading)?;
            let doubt = find_doubt(wanted, &entry.graph, reading)?;
            if let Some(doubt) = doubt {
                tracing::info!("not using the entry that Ebb 1.0 prepared, as {doubt}");
            }
            wanted.parts.iter().try_for_each(Part::check_stamp)?;
            if is_lasting {
                updated =
                    Some(entry.manifest.with_line(VERDICT, if doubt.is_none() { SOUND } else { DOUBTFUL }));
            }
            doubt.is_none()
        }
    };
    if may_write {
        manifest::note_use(&folder, updated);
    }
    Ok(is_sound.then_some(entry.graph))
}

/// Whether no load will use the entry again.
pub fn is_stale(manifest: &Manifest) -> bool {
    let is_unchanged = |origin: Origin| {
        Source::open(origin.path.as_ref()).is_ok_and(|file| {
            file.has_good_stamp() && file.stamp().is_some_and(|now| now.to_string() == origin.state)
        })
    };
    manifest.value(VERDICT) == Some(DOUBTFUL)
        || !manifest.origins(SOURCE).chain(manifest.origins(DATA)).all(is_unchanged)
}

/// Released entries are found only for as long as this is spelled as it was for them.
fn entry_name(plan: &Plan, recipe: &str, reading: &dyn Reading) -> Result<String> {
    let source = plan.source();
    let mut content = None;
    if source.in_memory().is_some() {
        let mut hash = Xxh3::new();
        read_through(source, reading, |bytes| hash.update(bytes))?;
        content = Some(hash.digest128());
    }
    let stamps: Vec<_> = plan.origins().map(|origin| origin.stamp.to_string()).collect();
    let key = format!("{FORMAT} {recipe} {content:?} {} {} {stamps:?}", source.offset(), source.size());
    Ok(format!("{:0NAME_DIGITS$x}", xxh3_128(key.as_bytes())))
}

/// Whether every file's stamp holds from now on.
fn settle(parts: &[Part], reading: &dyn Reading) -> Result<bool> {
    let mut files = parts.iter().filter(|part| part.stamp().is_some());
    files.try_fold(true, |so_far, part| Ok(so_far && part.settle(reading)?))
}

/// A way in which `graph` could be wrong for the model.
fn find_doubt(wanted: &Wanted, graph: &Source, reading: &dyn Reading) -> Result<Option<&'static str>> {
    /// The operators whose definitions have a number with a fraction.
    const WITH_FRACTIONS: [&str; 5] = ["BlackmanWindow", "Gelu", "HammingWindow", "HannWindow", "HardSwish"];
    let model = wanted.plan.source();
    let (Ok(inventory), Ok(saved)) = (Inventory::of(model), Inventory::of(graph)) else {
        return Ok(Some("it cannot be compared with the model"));
    };
    let has = |operator: &str| inventory.operators.contains(operator.as_bytes());
    // A cast of an input is not folded, but `CastLike` takes only the type of one.
    let may_fold_text = (has("Cast") && inventory.makes_strings)
        || (has("CastLike") && (inventory.makes_strings || inventory.takes_strings));
    let has_files = wanted.plan.origins().next().is_some();
    Ok(if may_fold_text {
        Some("it may hold a cast between text and numbers that was made in the host's locale")
    } else if wanted.parses_in_locale && WITH_FRACTIONS.into_iter().any(has) {
        Some("it may hold an operator's constants that were read in the host's locale")
    } else if inventory.repeats_a_weight {
        Some("it may hold the wrong one of two weights that share a name")
    } else if has_files && !has_same_weights((model, &inventory), (graph, &saved), reading)? {
        Some("its weights do not show that it was made from the model as that is now")
    } else {
        None
    })
}

/// A store through a mapping, to a page that was dirty already, left the stamp as it was. So each weight that came
/// through the optimizer is compared with the model's, and there must be one if the model has any.
fn has_same_weights(
    (model, inventory): (&Source, &Inventory),
    (graph, saved): (&Source, &Inventory),
    reading: &dyn Reading,
) -> Result<bool> {
    let len = |stored: &Stored| stored.bytes.end - stored.bytes.start;
    let mut has_compared = false;
    for (name, kept) in &saved.weights {
        let Some(original) = inventory.weights.get(name).filter(|original| len(original) == len(kept)) else {
            continue;
        };
        if !are_equal((model, original), (graph, kept), reading)? {
            return Ok(false);
        }
        has_compared = true;
    }
    Ok(has_compared || inventory.weights.is_empty())
}

/// Compares two tensors of one length, each with the model that it is in.
fn are_equal(
    (model, original): (&Source, &Stored),
    (graph, kept): (&Source, &Stored),
    reading: &dyn Reading,
) -> Result<bool> {
    const STRETCH: u64 = 64 << 10;
    let (Ok(model_data), Ok(graph_data)) = (data_file(model, original), data_file(graph, kept)) else {
        return Ok(false);
    };
    let len = original.bytes.end - original.bytes.start;
    let mut buffers = [(); 2].map(|()| vec![0; STRETCH.min(len) as usize]);
    for start in (0..len).step_by(STRETCH as usize) {
        let [ours, theirs] =
            buffers.each_mut().map(|buffer| &mut buffer[..STRETCH.min(len - start) as usize]);
        model_data
            .as_ref()
            .unwrap_or(model)
            .read_at(original.bytes.start + start, ours)
            .map_err(unreadable)?;
        let is_read = graph_data.as_ref().unwrap_or(graph).read_at(kept.bytes.start + start, theirs).is_ok();
        if !is_read || ours != theirs {
            return Ok(false);
        }
        reading.advance(ours.len() as u64)?;
    }
    Ok(true)
}

/// The file that holds a tensor, unless that is `model` itself.
fn data_file(model: &Source, tensor: &Stored) -> Result<Option<Source<'static>>> {
    let Some(location) = &tensor.location else { return Ok(None) };
    let folder = model.data_dir.clone().unwrap_or_default();
    Ok(Some(Source::open(&folder.join(OsStr::from_bytes(location)))?))
}
