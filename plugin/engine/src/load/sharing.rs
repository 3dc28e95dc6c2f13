//! Finding out whether the engine has a model already.
//!
//! A file's stamp costs nothing to read, but can miss a write. So bytes are hashed unless that is slow and their stamp
//! can be relied on.

use super::attempt::{Load, Unreported};
use super::options::LoadOptions;
use crate::cache;
use crate::cache::identity::{Part, read_through};
use crate::engine::Engine;
use crate::error::Result;
use crate::loaded::Loaded;
use crate::model_key::{KnownBy, Mark, ModelKey};
use crate::registry::Found;
use ebb_weights::{Source, Stamp};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use xxhash_rust::xxh3::Xxh3;

/// Hashing this much takes about 0.2 ms.
const SMALL: u64 = 1 << 20;
/// Stores through a mapping change a file's stamp only if the page is clean. The kernel cleans pages after 30 s.
const SETTLED: Duration = Duration::from_secs(60);

/// Whether a second handle could tell that it has not had a load of its own.
pub fn needs_own_load(options: &LoadOptions) -> bool {
    // A library's kernels may keep state from run to run.
    !options.operator_libraries.is_empty()
        || options.profile_prefix.is_some()
        || options.saves_model()
        || options.setting(c"ebb.fail_allocation").is_some()
}

/// Looks for the model of these `parts`, and waits while another thread is loading it.
pub fn find<'a>(load: &Load<'a>, parts: &[Part]) -> Result<Found<'a, ModelKey, Loaded>> {
    /// A load that is slower than this is not waited for to its end.
    const BYTES_A_SECOND: u64 = 10 << 20;
    let marks =
        parts.iter().map(|part| part.with_source(|source| mark(load, source, part.evidence.is_some())));
    let key = key_of(load.options, load.threads, marks.collect::<Result<_>>()?);

    let size: u64 = parts.iter().map(|part| part.size).sum();
    let patience = Duration::from_secs(5 + size / BYTES_A_SECOND);
    // A load that names a cache leaves an entry there, so it cannot share a model whose entry has been removed.
    let is_usable = |loaded: &Loaded| loaded.entry.as_deref().is_none_or(cache::use_again);
    load.engine.loaded.find(key, patience, is_usable, || load.operation.check())
}

/// Lets later loads share the first model of an engine. `stamps` are proven ones of its whole files.
pub fn offer(engine: &Engine, options: &LoadOptions, threads: usize, stamps: &[Stamp], model: &Arc<Loaded>) {
    let mark = |&stamp: &Stamp| Mark {
        stamp: Some(stamp),
        offset: 0,
        size: stamp.size(),
        known_by: KnownBy::ProvenStamp,
    };
    let key = key_of(options, threads, stamps.iter().map(mark).collect());
    if let Ok(Found::Missing(reservation)) = engine.loaded.find(key, Duration::ZERO, |_| true, || Ok(())) {
        reservation.publish(model);
    }
}

fn key_of(options: &LoadOptions, threads: usize, marks: Vec<Mark>) -> ModelKey {
    let LoadOptions {
        map_weights,
        cache_dir,
        optimization,
        memory_limit,
        dimensions,
        settings,
        providers,
        ..
    } = options;
    let cache_dir = cache_dir.map(|folder| std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
    let options =
        (map_weights, cache_dir, threads, optimization, memory_limit, dimensions, settings, providers);
    ModelKey { options: format!("{options:?}"), marks }
}

fn mark(load: &Load, source: &Source, has_good_stamp: bool) -> Result<Mark> {
    let stamp_will_do = |stamp: Stamp| {
        // A file must not change while it is mapped. And nobody should come to depend on another's copy of it.
        load.options.map_weights
            || source.size() > SMALL
                && has_good_stamp
                && stamp.age().is_some_and(|age| age > SETTLED)
                && !load.engine.loaded.has_key(|key| key.has_hashed(stamp))
    };
    let known_by = if source.stamp().is_some_and(stamp_will_do) {
        KnownBy::Stamp
    } else {
        KnownBy::Digest(hash(load, source)?)
    };
    Ok(Mark { stamp: source.stamp(), offset: source.offset(), size: source.size(), known_by })
}

/// The cache's BLAKE3 would add a third to a load. These digests never leave the process, so a secret seed will do.
fn hash(load: &Load, source: &Source) -> Result<u128> {
    static SEED: LazyLock<u64> = LazyLock::new(ebb_sys::process::random);
    let mut hasher = Xxh3::with_seed(*SEED);
    read_through(source, &Unreported(load), |bytes| hasher.update(bytes))?;
    Ok(hasher.digest128())
}
