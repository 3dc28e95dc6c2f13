//! Reads the options of a load.

use crate::arguments::{optional_text, options, path, read_each, settings, text};
use ebb_ffi::*;
use ebb_guest::Context;
use engine::{Dimension, LoadOptions, Progress, Provider, Result, Source, Token, bail};
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

/// What `ebb_model_options` asks for.
#[derive(Clone)]
pub struct ModelOptions<'a> {
    pub load: LoadOptions<'a>,
    pub snapshot: bool,
    data_dir: Option<&'a Path>,
}

impl ModelOptions<'_> {
    /// `source`, with its external data where the options say.
    pub fn place<'a>(&self, mut source: Source<'a>) -> Source<'a> {
        if let Some(folder) = self.data_dir {
            source.data_dir = Some(folder.into());
        }
        source
    }
}

/// # Safety
/// Each pointer in `given` is null or what it is declared as.
unsafe fn read_provider(given: &ebb_provider) -> Result<Provider> {
    // SAFETY: the name is null or a C string, and the list has the length given.
    let (name, options) =
        unsafe { (text(given.name, "a provider's name")?, settings(given.options, given.option_count)?) };
    Ok(Provider {
        name: name.into(),
        options: options.iter().map(|option| (option.key.into(), option.value.into())).collect(),
    })
}

/// # Safety
/// Each pointer in `given` is null or what it is declared as, and outlives the result.
unsafe fn read_options<'a>(
    given: &ebb_model_options,
    token: Option<Arc<Token>>,
    progress: &'a dyn Fn(Progress),
) -> Result<LoadOptions<'a>> {
    if given.weights > EBB_WEIGHTS_MAP {
        bail!(InvalidArgument, "weights is {}, neither EBB_WEIGHTS_COPY nor EBB_WEIGHTS_MAP", given.weights);
    }
    if given.optimization > EBB_OPTIMIZE_ALL {
        bail!(InvalidArgument, "optimization is {}, not one of the EBB_OPTIMIZE_ levels", given.optimization);
    }
    if given.snapshot > 1 || given.reserved != 0 {
        bail!(
            InvalidArgument,
            "snapshot is {} and reserved is {}; they must be 0 or 1, and 0",
            given.snapshot,
            given.reserved
        );
    }
    // SAFETY: the list has the length given, and each name is null or a C string.
    let dimensions = unsafe {
        read_each(given.dimensions, given.dimension_count, "dimensions", |dimension| {
            Ok(Dimension { name: text(dimension.name, "a dimension's name")?, size: dimension.value })
        })
    }?;
    // SAFETY: the list has the length given, and each key and value is null or a C string.
    let settings = unsafe { settings(given.settings, given.setting_count) }?;
    // SAFETY: the list has the length given, and each path is null or a C string.
    let operator_libraries = unsafe {
        read_each(given.operator_libraries, given.operator_library_count, "operator_libraries", |&library| {
            text(library, "an operator library's path")
        })
    }?;
    Ok(LoadOptions {
        map_weights: given.weights == EBB_WEIGHTS_MAP,
        // SAFETY: it is null or a C string.
        cache_dir: unsafe { optional_text(given.cache_dir) }.map(path),
        threads: given.threads,
        optimization: if given.optimization == 0 { EBB_OPTIMIZE_ALL } else { given.optimization },
        memory_limit: given.memory_limit,
        dimensions,
        settings,
        operator_libraries,
        // SAFETY: the list has the length given, and what its items point to is valid.
        providers: unsafe {
            read_each(given.providers, given.provider_count, "providers", |provider| read_provider(provider))
        }?,
        // SAFETY: it is null or a C string.
        profile_prefix: unsafe { optional_text(given.profile_prefix) },
        token,
        progress: given.progress.map(|_| progress),
    })
}

/// Gives `work` the options. `find_token` finds the token of a handle.
///
/// # Safety
/// `given` is null or the caller's options.
pub unsafe fn with_model_options<R>(
    context: &Context,
    given: *const ebb_model_options,
    find_token: impl FnOnce(u64) -> Result<Option<Arc<Token>>>,
    work: impl FnOnce(&ModelOptions) -> Result<R>,
) -> Result<R> {
    // SAFETY: it is null or options.
    let given = unsafe { options(given) }?;
    // One call may load the model twice, as when a snapshot cannot be made after all. Progress never goes back.
    let reached = Cell::new(None);
    let progress = |Progress { stage, done, total }| {
        let Some(callback) = given.progress.filter(|_| reached.get() <= Some((stage, done))) else { return };
        reached.set(Some((stage, done)));
        let event =
            ebb_progress { stage: stage as u32, done_bytes: done, total_bytes: total, ..Default::default() };
        // SAFETY: the caller gave this pair for this load, and the event outlives the call.
        context.call_back(|| unsafe { callback(given.progress_user, &event) });
    };
    work(&ModelOptions {
        // SAFETY: what the options point to is valid until the entry point returns.
        load: unsafe { read_options(&given, find_token(given.token.id)?, &progress) }?,
        snapshot: given.snapshot == 1,
        // SAFETY: it is null or a C string.
        data_dir: unsafe { optional_text(given.data_dir) }.map(path),
    })
}
