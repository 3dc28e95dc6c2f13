//! The entry points that load a model or an adapter.

use crate::arguments::{list, optional_text, options, path, read_each, settings, text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, ModelObject, Served, with};
use ebb_ffi::*;
use ebb_guest::Context;
use ebb_sys::errno::{self, Errno};
use engine::{Dimension, Error, LoadOptions, Progress, Provider, Result, Source, bail, error};
use once_cell::race::OnceBox;
use std::ffi::{c_char, c_int, c_void};
use std::fmt::Display;
use std::sync::Arc;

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
    call: &Call,
    given: &ebb_model_options,
    progress: &'a dyn Fn(Progress),
) -> Result<LoadOptions<'a>> {
    if given.weights > EBB_WEIGHTS_MAP {
        bail!(InvalidArgument, "weights is {}, neither EBB_WEIGHTS_COPY nor EBB_WEIGHTS_MAP", given.weights);
    }
    if given.optimization > EBB_OPTIMIZE_ALL {
        bail!(InvalidArgument, "optimization is {}, not one of the EBB_OPTIMIZE_ levels", given.optimization);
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
        token: call.token(given.token.id)?,
        progress: given.progress.map(|_| progress),
    })
}

/// What the three loads of a model share. `name` is what errors call the model.
///
/// # Safety
/// `given` is null or the caller's options.
unsafe fn load<'a, E: Served>(
    context: &Context,
    engine: ebb_engine,
    given: *const ebb_model_options,
    name: impl Display,
    open: impl FnOnce() -> Result<Source<'a>>,
) -> Result<u64> {
    with(context, engine.id, |call, _: &EngineObject| {
        // SAFETY: it is null or options.
        let given = unsafe { options(given) }?;
        let progress = |Progress { stage, done, total }| {
            let Some(callback) = given.progress else { return };
            let event = ebb_progress {
                stage: stage as u32,
                done_bytes: done,
                total_bytes: total,
                ..Default::default()
            };
            // SAFETY: the caller gave this pair for this load, and the event outlives the call.
            context.call_back(|| unsafe { callback(given.progress_user, &event) });
        };
        // SAFETY: what the options point to is valid until the entry point returns.
        let options = unsafe { read_options(call, &given, &progress) }?;
        // SAFETY: it is null or a C string.
        let data_dir = unsafe { optional_text(given.data_dir) }.map(path);
        let loaded = open().and_then(|mut source| {
            if let Some(folder) = data_dir {
                source.data_dir = Some(folder.into());
            }
            call.engine::<E>().load(call.caller(), source, &options)
        });
        let model = loaded.map_err(|error| error.about(format_args!("cannot load {name}")))?;
        call.insert(Arc::new(ModelObject::<E> { model, info: OnceBox::new() }))
    })
}

pub unsafe extern "C" fn load_file<E: Served>(
    engine: ebb_engine,
    file: *const c_char,
    options: *const ebb_model_options,
    out: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller passes null or a C string, and null or options.
    let work = |context: &Context| unsafe {
        let file = path(text(file, "path")?);
        load::<E>(context, engine, options, file.display(), || Ok(Source::open(file)?))
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "model", error, work) }
}

pub unsafe extern "C" fn load_fd<E: Served>(
    engine: ebb_engine,
    fd: c_int,
    offset: u64,
    length: u64,
    options: *const ebb_model_options,
    out: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    let open = || {
        let file = ebb_sys::file::duplicate(fd).map_err(|cause| match errno::of(&cause) {
            Errno::BADF => error!(InvalidArgument, "it is not an open descriptor"),
            _ => Error::io("cannot duplicate it", cause),
        })?;
        Ok(Source::region(file, offset, length)?)
    };
    let name = format_args!("the model in descriptor {fd}");
    // SAFETY: the caller passes null or options, and gives null or room for the handle and for the error.
    unsafe {
        enter_for_handle(out, "model", error, |context| load::<E>(context, engine, options, name, open))
    }
}

pub unsafe extern "C" fn load_bytes<E: Served>(
    engine: ebb_engine,
    bytes: *const c_void,
    size: usize,
    options: *const ebb_model_options,
    out: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller passes null or `size` bytes.
    let open = || unsafe { list(bytes.cast::<u8>(), size, "bytes") }.map(Source::bytes);
    // SAFETY: the caller passes null or options, and gives null or room for the handle and for the error.
    unsafe {
        enter_for_handle(out, "model", error, |context| {
            load::<E>(context, engine, options, "the model in memory", open)
        })
    }
}

fn load_adapter<'a, E: Served>(
    context: &Context,
    engine: ebb_engine,
    name: impl Display,
    open: impl FnOnce() -> Result<Source<'a>>,
) -> Result<u64> {
    with(context, engine.id, |call, _: &EngineObject| {
        let loaded = open().and_then(|source| call.engine::<E>().load_adapter(call.caller(), source));
        call.insert(Arc::new(loaded.map_err(|error| error.about(format_args!("cannot load {name}")))?))
    })
}

pub unsafe extern "C" fn load_adapter_file<E: Served>(
    engine: ebb_engine,
    file: *const c_char,
    out: *mut ebb_adapter,
    error: *mut ebb_error,
) -> ebb_status {
    let work = |context: &Context| {
        // SAFETY: the caller passes null or a C string.
        let file = path(unsafe { text(file, "path") }?);
        load_adapter::<E>(context, engine, file.display(), || Ok(Source::open(file)?))
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "adapter", error, work) }
}

pub unsafe extern "C" fn load_adapter_bytes<E: Served>(
    engine: ebb_engine,
    bytes: *const c_void,
    size: usize,
    out: *mut ebb_adapter,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller passes null or `size` bytes.
    let open = || unsafe { list(bytes.cast::<u8>(), size, "bytes") }.map(Source::bytes);
    let work = |context: &Context| load_adapter::<E>(context, engine, "the adapter in memory", open);
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "adapter", error, work) }
}

pub unsafe extern "C" fn release_adapter<E: Served>(
    adapter: ebb_adapter,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<E::Adapter>(context, adapter.id)) }
}
