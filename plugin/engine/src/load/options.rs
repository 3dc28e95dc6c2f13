//! A load's options.

use super::progress::Progress;
use crate::engine::Engine;
use crate::error::Result;
use crate::run_options::Setting;
use crate::token::Token;
use crate::{bail, error};
use ebb_capsule::Fault;
use ebb_ort::{Provider, Runtime, SessionOptions};
use ebb_weights::{Source, Threshold};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// Settings whose keys start with this are Ebb's own, and never reach the runtime.
const OWN_PREFIX: &[u8] = b"ebb.";
/// Ebb finds external data itself, so this does not reach the runtime either.
pub(crate) const DATA_FOLDER: &CStr = c"session.model_external_initializers_file_folder_path";
const SAVE_PATH: &CStr = c"session.optimized_model_filepath";

/// A size for a free dimension.
#[derive(Clone, Debug)]
pub struct Dimension<'a> {
    /// As the model calls it.
    pub name: &'a CStr,
    /// It must not be negative.
    pub size: i64,
}

/// What `ebb_model_options` asks for. As there, zero means the default for threads and for the limit.
#[derive(Clone)]
#[expect(missing_docs)]
pub struct LoadOptions<'a> {
    pub map_weights: bool,
    pub cache_dir: Option<&'a Path>,
    pub threads: u32,
    /// One of the `EBB_OPTIMIZE_` levels.
    pub optimization: u32,
    pub memory_limit: u64,
    pub dimensions: Vec<Dimension<'a>>,
    pub settings: Vec<Setting<'a>>,
    pub operator_libraries: Vec<&'a CStr>,
    pub providers: Vec<Provider>,
    pub profile_prefix: Option<&'a CStr>,
    pub token: Option<Arc<Token>>,
    /// `None` if nobody is told.
    pub progress: Option<&'a dyn Fn(Progress)>,
}

pub struct OwnSettings {
    pub threshold: Threshold,
    pub fault: Fault,
}

impl<'a> LoadOptions<'a> {
    /// The last value that is given for `key`.
    pub(crate) fn setting(&self, key: &CStr) -> Option<&CStr> {
        self.settings.iter().rfind(|setting| setting.key == key).map(|setting| setting.value)
    }

    pub(crate) fn runtime_settings(&self) -> impl Iterator<Item = Setting<'a>> {
        let is_own = |key: &CStr| key.to_bytes().starts_with(OWN_PREFIX) || key == DATA_FOLDER;
        self.settings.iter().copied().filter(move |setting| !is_own(setting.key))
    }

    /// The folder of external data that a setting gives. Before 1.28 the runtime heeds it only for a model that
    /// has no path.
    pub(crate) fn data_folder(&self, runtime: &Runtime, source: &Source) -> Option<&Path> {
        let folder = self.setting(DATA_FOLDER).filter(|folder| !folder.is_empty())?;
        let is_heeded = runtime.is_at_least(28) || source.path().is_none();
        is_heeded.then(|| Path::new(OsStr::from_bytes(folder.to_bytes())))
    }

    /// Where a setting has the runtime save the optimized model for the caller.
    pub(crate) fn save_path(&self) -> Option<&CStr> {
        self.setting(SAVE_PATH).filter(|path| !path.is_empty())
    }

    pub(crate) fn saves_model(&self) -> bool {
        self.save_path().is_some()
    }

    pub(crate) fn flushes_denormals(&self) -> bool {
        self.setting(c"session.set_denormal_as_zero") == Some(c"1")
    }

    /// The most bytes that the model's account may have.
    pub(crate) fn limit(&self) -> usize {
        if self.memory_limit == 0 { usize::MAX } else { self.memory_limit as usize }
    }

    /// Whether the model's `threads` are the engine's pool, and not workers of its own.
    pub(crate) fn uses_pool(&self, engine: &Engine, threads: usize) -> bool {
        engine.runtime.has_pool() && threads == engine.threads() && !self.needs_own_workers()
    }

    /// A pool for all models cannot be tuned for one. And it outlasts the operator libraries, whose thread-locals must
    /// be destroyed before they are.
    fn needs_own_workers(&self) -> bool {
        let is_for_workers = |setting: &Setting| setting.key.to_bytes().starts_with(b"session.intra_op");
        self.flushes_denormals()
            || self.settings.iter().any(is_for_workers)
            || !self.operator_libraries.is_empty()
    }

    /// Checks every setting that can be checked without the runtime, and reads those that are Ebb's own.
    pub(crate) fn read_settings(&self) -> Result<OwnSettings> {
        let mut own = OwnSettings { threshold: Threshold::Large, fault: Fault::default() };
        for &Setting { key, value } in &self.settings {
            let text = value.to_str().unwrap_or_default();
            let number = |text: &str| {
                text.parse()
                    .map_err(|_| error!(InvalidArgument, "setting {key:?} is {value:?}, not a number"))
            };
            match key.to_bytes().strip_prefix(OWN_PREFIX) {
                None => SessionOptions::check_setting(key, value)?,
                Some(b"weights_threshold") => own.threshold = Threshold::AtLeast(number(text)?),
                Some(b"fail_allocation") => {
                    own.fault =
                        Fault { first: number(text.trim_end_matches('+'))?, repeats: text.ends_with('+') };
                }
                // It only makes the options differ from those of another load.
                Some(b"instance") => {}
                Some(_) => bail!(Unsupported, "this plugin has no setting {key:?}"),
            }
        }
        if self.saves_model() {
            own.threshold = Threshold::Verbatim;
        }
        Ok(own)
    }

    pub(crate) fn check_dimensions(&self) -> Result<()> {
        if let Some(Dimension { name, size }) = self.dimensions.iter().find(|dimension| dimension.size < 0) {
            bail!(InvalidArgument, "dimension {name:?} is given the size {size}, which is negative");
        }
        Ok(())
    }
}
