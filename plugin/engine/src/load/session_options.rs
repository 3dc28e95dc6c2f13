//! What the runtime is told for one attempt at a load.

use super::options::LoadOptions;
use crate::cache;
use crate::engine::Engine;
use crate::error::{During, Error, Result};
use crate::run_options::Setting;
use ebb_ffi::EBB_OPTIMIZE_NONE;
use ebb_ort::{Runtime, SessionOptions};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What one attempt makes of the model.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Session,
    /// Only the optimized model, saved for the cache.
    Save(Saving<'a>),
    /// A session of a model that has been optimized already.
    Prepared,
}

/// Where and how an optimized model is saved.
#[derive(Clone, Copy)]
pub struct Saving<'a> {
    pub path: &'a Path,
    /// Whether its weights go in a file of their own.
    pub weights_apart: bool,
}

/// How one attempt goes about it.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub goal: Goal<'a>,
    /// Whether workers share the packing of weights into the form that kernels use.
    pub packs_in_parallel: bool,
    /// Where the runtime is to find the external data of a model that it gets as bytes.
    pub data_folder: Option<&'a CStr>,
}

impl Method<'_> {
    /// As the runtime would by itself.
    pub const PLAIN: Self = Self { goal: Goal::Session, packs_in_parallel: false, data_folder: None };
}

/// Who helps the thread that runs a session.
#[derive(Clone, Copy)]
pub enum Workers {
    /// This many of its own.
    Own(usize),
    /// The engine's.
    Pool,
}

/// The settings that apply unless the caller gives the same key.
fn default_settings(runtime: &Runtime, method: Method) -> Vec<Setting<'static>> {
    let mut defaults = Vec::new();
    let mut add = |key: &'static CStr, value: &'static CStr| defaults.push(Setting { key, value });
    // Workers spin only during a run, and not through all of a load. Older runtimes ignore the second key.
    add(c"session.force_spinning_stop", c"1");
    add(c"session.intra_op.spin_duration_us", c"2000");
    if method.packs_in_parallel {
        add(c"session.prepack.enable_parallel", c"1");
    }
    if let Goal::Save(Saving { weights_apart: true, .. }) = method.goal {
        add(c"session.optimized_model_external_initializers_file_name", cache::WEIGHTS_FILE);
        // Runtime 1.28 gives wrong answers from the 4-bit weights that it has saved prepacked.
        if runtime.is_at_least(32) {
            add(c"session.save_external_prepacked_constant_initializers", c"1");
        }
    }
    defaults
}

fn without_settings(
    engine: &Engine,
    options: &LoadOptions,
    goal: Goal,
    workers: Workers,
) -> std::result::Result<SessionOptions, ebb_ort::Error> {
    let mut session = SessionOptions::new(&engine.runtime)?;
    match workers {
        Workers::Own(count) => session.threads(count + 1)?,
        Workers::Pool => session.use_pool()?,
    }
    session.optimization(if let Goal::Prepared = goal { EBB_OPTIMIZE_NONE } else { options.optimization })?;
    if let Goal::Save(Saving { path, .. }) = goal {
        session.save_to(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())?;
        // It would warn that the result suits only this processor, which the cache's key sees to.
        session.log_only_errors()?;
        return Ok(session);
    }
    if let Some(prefix) = options.profile_prefix {
        session.profile(prefix)?;
    }
    // Older runtimes do not know the setting.
    if let Some(path) = options.save_path() {
        session.save_to(path)?;
    }
    Ok(session)
}

fn from_template(
    template: &SessionOptions,
    goal: Goal,
) -> std::result::Result<SessionOptions, ebb_ort::Error> {
    let mut session = template.copy()?;
    if let Goal::Prepared = goal {
        session.optimization(EBB_OPTIMIZE_NONE)?;
    }
    Ok(session)
}

pub fn session_options(
    engine: &Engine,
    options: &LoadOptions,
    template: Option<&SessionOptions>,
    method: Method,
    workers: Workers,
) -> Result<SessionOptions> {
    let refused = Error::of_runtime(During::SettingOptions);
    let is_saving = matches!(method.goal, Goal::Save(_));
    // What is saved must depend on nothing but `options`, from which its key is made.
    let template = template.filter(|_| !is_saving);
    let mut session = match template {
        Some(template) => from_template(template, method.goal),
        None => without_settings(engine, options, method.goal, workers),
    }
    .map_err(&refused)?;

    let is_overruled = |key| is_saving && cache::SAVING_SETTINGS.contains(&key);
    let mut settings = default_settings(&engine.runtime, method);
    settings.retain(|default| options.setting(default.key).is_none() || is_overruled(default.key));
    if template.is_none() {
        settings.extend(options.runtime_settings().filter(|setting| !is_overruled(setting.key)));
        for dimension in &options.dimensions {
            session.dimension(dimension.name, dimension.size).map_err(&refused)?;
        }
    }
    for Setting { key, value } in settings {
        session.setting(key, value).map_err(|error| refused(error).about(format_args!("setting {key:?}")))?;
    }
    Ok(session)
}
