//! The entries about models: loading, running, and the prepared cache.

use super::arguments::{list, non_null, optional_text, options, path, report, text, write_text};
use super::handles::{self, EngineEntry, ModelEntry, Pass, with};
use super::{guard, guard_handle, info};
use crate::capsule::{context, sys};
use crate::engine::{Held, LoadOptions, RunRequest};
use crate::error::{Error, Result, bail, error};
use crate::ort::{Feed, Fetch, Few, Tensor};
use crate::weights::{Source, cache};
use ebb_ffi::*;
use once_cell::race::OnceBox;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

/// What the three load entries share. `name` is what errors call the model.
unsafe fn load<'a>(
    engine: ebb_engine,
    given: *const ebb_model_options,
    name: impl Display,
    source: impl FnOnce() -> Result<Source<'a>>,
) -> Result<u64> {
    // SAFETY: the terms of the ABI, which cover the progress callback too.
    with(engine.id, |pass, entry: &EngineEntry| unsafe {
        let given = options(given)?;
        if given.weights > EBB_WEIGHTS_MAP {
            bail!(
                EBB_INVALID_ARGUMENT,
                "weights is {}, neither EBB_WEIGHTS_COPY nor EBB_WEIGHTS_MAP",
                given.weights
            );
        }
        if given.optimization > EBB_OPTIMIZE_ALL {
            bail!(
                EBB_INVALID_ARGUMENT,
                "optimization is {}, not one of the EBB_OPTIMIZE_ levels",
                given.optimization
            );
        }
        let progress = |stage, done_bytes, total_bytes| {
            let event = ebb_progress { stage, done_bytes, total_bytes, ..ebb_progress::default() };
            given.progress.inspect(|report| context::call_back(|| report(given.progress_user, &event)));
        };
        let options = LoadOptions {
            map: given.weights == EBB_WEIGHTS_MAP,
            cache_dir: optional_text(given.cache_dir).map(path),
            threads: given.threads,
            optimization: if given.optimization == 0 { EBB_OPTIMIZE_ALL } else { given.optimization },
            memory_limit: given.memory_limit,
            dimensions: (list(given.dimensions, given.dimension_count, "dimensions")?.iter())
                .map(|dimension| Ok((text(dimension.name, "a dimension's name")?, dimension.value)))
                .collect::<Result<_>>()?,
            settings: (list(given.settings, given.setting_count, "settings")?.iter())
                .map(|pair| Ok((text(pair.key, "a setting's key")?, text(pair.value, "a setting's value")?)))
                .collect::<Result<_>>()?,
            operator_libraries: (list(
                given.operator_libraries,
                given.operator_library_count,
                "operator_libraries",
            )?
            .iter())
            .map(|&library| text(library, "an operator library's path"))
            .collect::<Result<_>>()?,
            profile_prefix: optional_text(given.profile_prefix),
            token: pass.optional(given.token.id)?,
            progress: &progress,
        };
        let loaded = source().and_then(|mut source| {
            source.data_dir =
                optional_text(given.data_dir).map(|folder| path(folder).into()).or(source.data_dir);
            entry.engine.load(&source, options)
        });
        let model = loaded.map_err(|error| error.about(format_args!("cannot load {name}")))?;
        pass.insert(Arc::new(ModelEntry { model, info: OnceBox::new() }))
    })
}

pub unsafe extern "C" fn load_file(
    engine: ebb_engine,
    file: *const c_char,
    options: *const ebb_model_options,
    model: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        guard_handle(model, "model", error, || {
            let file = path(text(file, "path")?);
            load(engine, options, file.display(), || Source::open(file))
        })
    }
}

pub unsafe extern "C" fn load_fd(
    engine: ebb_engine,
    fd: c_int,
    offset: u64,
    length: u64,
    options: *const ebb_model_options,
    model: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    let source = || {
        let file = sys::duplicate(fd).map_err(|cause| match cause.raw_os_error() {
            Some(libc::EBADF) => error!(EBB_INVALID_ARGUMENT, "it is not an open descriptor"),
            _ => Error::io("cannot duplicate it", cause),
        })?;
        Source::region(file, offset, length)
    };
    // SAFETY: the terms of the ABI.
    unsafe {
        guard_handle(model, "model", error, || {
            load(engine, options, format_args!("the model in descriptor {fd}"), source)
        })
    }
}

pub unsafe extern "C" fn load_bytes(
    engine: ebb_engine,
    bytes: *const c_void,
    size: usize,
    options: *const ebb_model_options,
    model: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        let source = || list(bytes.cast::<u8>(), size, "bytes").map(Source::bytes);
        guard_handle(model, "model", error, || load(engine, options, "the model in memory", source))
    }
}

pub unsafe extern "C" fn release_model(model: ebb_model, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || handles::release::<ModelEntry>(model.id)) }
}

unsafe fn fetch<'a>(output: &ebb_output) -> Result<Fetch<'a>> {
    let ebb_buffer { dtype, rank, shape, data, size_bytes } = output.buffer;
    // SAFETY: the terms of the ABI, by which a buffer is writable.
    unsafe {
        let name = text(output.name, "an output's name")?;
        let is_given = dtype != 0 || !data.is_null();
        let buffer =
            is_given.then(|| Tensor::new(&ebb_tensor { dtype, rank, shape, data, size_bytes })).transpose();
        Ok((name, buffer.map_err(|error| error.about(format_args!("the buffer of output {name:?}")))?))
    }
}

pub unsafe extern "C" fn run(
    model: ebb_model,
    inputs: *const ebb_input,
    count: usize,
    given: *const ebb_run_options,
    result: *mut ebb_result,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    let run = |pass: &Pass, entry: &ModelEntry| unsafe {
        let (given, inputs) = (options(given)?, list(inputs, count, "inputs")?);
        let mut values = Vec::<Arc<Held>>::new();
        for input in inputs.iter().filter(|input| input.value.id != 0) {
            values.push(pass.get(input.value.id)?);
        }
        let mut values = values.iter();
        let mut request = RunRequest {
            inputs: Few::new(),
            outputs: Few::new(),
            token: pass.optional(given.token.id)?,
            timeout: (given.timeout_ms != 0).then(|| Duration::from_millis(given.timeout_ms.into())),
        };
        for input in inputs {
            let name = text(input.name, "an input's name")?;
            let tensor =
                || Tensor::new(&input.tensor).map_err(|error| error.about(format_args!("input {name:?}")));
            let held = if input.value.id != 0 { values.next() } else { None };
            request.inputs.push((
                name,
                if let Some(held) = held { Feed::Value(&held.value) } else { Feed::Tensor(tensor()?) },
            ));
        }
        for output in list(given.outputs, given.output_count, "outputs")? {
            request.outputs.push(fetch(output)?);
        }
        if result.is_null()
            && (request.outputs.is_empty() || request.outputs.iter().any(|(_, buffer)| buffer.is_none()))
        {
            bail!(EBB_INVALID_ARGUMENT, "result is NULL, but not every output has a buffer");
        }
        let outputs = entry.model.run(&mut request)?;
        if result.is_null() { Ok(0) } else { pass.insert(Arc::new(outputs)) }
    };
    let mut unwanted = ebb_result::default();
    // SAFETY: the terms of the ABI.
    unsafe {
        guard_handle(if result.is_null() { &raw mut unwanted } else { result }, "result", error, || {
            with(model.id, run)
        })
    }
}

pub unsafe extern "C" fn model_memory(
    model: ebb_model,
    memory: *mut ebb_memory,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        guard(error, || {
            with(model.id, |_, entry: &ModelEntry| report(memory, "memory", || Ok(entry.model.memory())))
        })
    }
}

pub unsafe extern "C" fn model_info(
    model: ebb_model,
    out: *mut ebb_model_info,
    error: *mut ebb_error,
) -> ebb_status {
    let describe = |entry: &ModelEntry| Ok(entry.info.get_or_init(|| info::of_model(&entry.model)).report);
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(model.id, |_, entry| report(out, "info", || describe(entry)))) }
}

pub unsafe extern "C" fn reset_model_peak(model: ebb_model, error: *mut ebb_error) -> ebb_status {
    let reset = |_: &Pass, entry: &ModelEntry| {
        entry.model.reset_peak();
        Ok(())
    };
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(model.id, reset)) }
}

pub unsafe extern "C" fn end_profiling(
    model: ebb_model,
    out: *mut c_char,
    capacity: usize,
    error: *mut ebb_error,
) -> ebb_status {
    let end = |_: &Pass, entry: &ModelEntry| {
        non_null(out, "path")?;
        if capacity < libc::PATH_MAX as usize {
            bail!(EBB_INVALID_ARGUMENT, "capacity is {capacity}, and must be at least {}", libc::PATH_MAX);
        }
        // SAFETY: the terms of the ABI.
        entry.model.end_profiling().map(|file| unsafe { write_text(out, capacity, file.as_bytes()) })
    };
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(model.id, end)) }
}

pub unsafe extern "C" fn visit_cache(
    folder: *const c_char,
    visit: ebb_cache_fn,
    user: *mut c_void,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI, which cover the callback too.
    unsafe {
        guard(error, || {
            let folder = path(text(folder, "cache_dir")?);
            let Some(visit) = visit else { bail!(EBB_INVALID_ARGUMENT, "visit is NULL") };
            for entry in cache::entries(folder)
                .map_err(|cause| Error::io(format_args!("cannot list {}", folder.display()), cause))?
            {
                let [name, source, version] = [&entry.name, &entry.source, &entry.runtime_version]
                    .map(|text| CString::new(&**text).unwrap_or_default());
                let shown = ebb_cache_entry {
                    state: entry.state,
                    name: name.as_ptr(),
                    source: source.as_ptr(),
                    runtime_version: version.as_ptr(),
                    size_bytes: entry.size,
                    last_used: entry.last_used,
                    ..ebb_cache_entry::default()
                };
                if context::call_back(|| visit(user, &shown)) == 1 {
                    let failed = |cause| {
                        Error::io(format_args!("cannot remove {}", folder.join(&entry.name).display()), cause)
                    };
                    entry.remove(folder).map_err(failed)?;
                }
            }
            Ok(())
        })
    }
}
