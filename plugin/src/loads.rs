//! The entry points that load a model or an adapter.

use crate::arguments::{list, path, text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, ModelObject, Served, with};
use crate::model_options::{ModelOptions, with_model_options};
use ebb_ffi::*;
use ebb_guest::Context;
use ebb_sys::errno::{self, Errno};
use engine::{Error, Result, Source, error};
use once_cell::race::OnceBox;
use std::ffi::{c_char, c_int, c_void};
use std::fmt::Display;
use std::sync::Arc;

/// Loads a model into the engine of `call`. `name` is what errors call it.
pub fn load_with<'a, E: Served>(
    call: &Call,
    options: &ModelOptions,
    name: impl Display,
    open: impl FnOnce() -> Result<Source<'a>>,
) -> Result<u64> {
    let loaded = open()
        .and_then(|source| call.engine::<E>().load(call.caller(), options.place(source), &options.load));
    let model = loaded.map_err(|error| error.about(format_args!("cannot load {name}")))?;
    if options.snapshot && !E::model_info(&model).is_from_snapshot {
        call.warn(format!(
            "loaded {name} without a snapshot: that brings its own engine, and this one was running"
        ));
    }
    insert_model::<E>(call, model)
}

pub fn insert_model<E: Served>(call: &Call, model: E::Model) -> Result<u64> {
    call.insert(Arc::new(ModelObject::<E> { model, info: OnceBox::new() }))
}

/// What the three loads of a model share.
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
        let load = |options: &ModelOptions| load_with::<E>(call, options, name, open);
        // SAFETY: it is null or options.
        unsafe { with_model_options(context, given, |id| call.token(id), load) }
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
