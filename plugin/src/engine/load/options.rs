//! A load's options, and what the runtime is told for them.

use super::{Goal, Load};
use crate::capsule::Fault;
use crate::engine::Token;
use crate::error::{Result, bail, error};
use crate::ort::SessionOptions;
use crate::weights::{Policy, cache};
use ebb_ffi::EBB_OPTIMIZE_NONE;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

pub struct LoadOptions<'a> {
    pub map: bool,
    pub cache_dir: Option<&'a Path>,
    pub threads: u32,
    pub optimization: u32,
    pub memory_limit: u64,
    pub dimensions: Vec<(&'a CStr, i64)>,
    pub settings: Vec<(&'a CStr, &'a CStr)>,
    pub operator_libraries: Vec<&'a CStr>,
    pub profile_prefix: Option<&'a CStr>,
    pub token: Option<Arc<Token>>,
    /// Told the stage, the bytes done and the total.
    pub progress: &'a dyn Fn(u32, u64, u64),
}

impl LoadOptions<'_> {
    pub(super) fn setting(&self, key: &CStr) -> Option<&CStr> {
        self.settings.iter().rfind(|(name, _)| *name == key).map(|&(_, value)| value)
    }

    /// Takes out the settings that are Ebb's own.
    pub(super) fn own_settings(&mut self) -> Result<(Policy, Fault)> {
        let (mut policy, mut fault) = (Policy::Large, Fault::default());
        for &(key, value) in &self.settings {
            let text = value.to_str().unwrap_or_default();
            let number = |text: &str| {
                text.parse()
                    .map_err(|_| error!(EBB_INVALID_ARGUMENT, "setting {key:?} is {value:?}, not a number"))
            };
            match key.to_bytes() {
                b"ebb.weights_threshold" => policy = Policy::AtLeast(number(text)?),
                b"ebb.fail_allocation" => {
                    fault = Fault { first: number(text.trim_end_matches('+'))?, lasting: text.ends_with('+') }
                }
                [b'e', b'b', b'b', b'.', ..] => bail!(EBB_UNSUPPORTED, "this plugin has no setting {key:?}"),
                b"session.use_ort_model_bytes_directly" | b"session.use_ort_model_bytes_for_initializers"
                    if text != "0" =>
                {
                    bail!(
                        EBB_UNSUPPORTED,
                        "setting {key:?} would keep the model's bytes past the load, which Ebb does not"
                    );
                }
                _ => {}
            }
        }
        self.settings.retain(|(key, _)| !key.to_bytes().starts_with(b"ebb."));
        Ok((policy, fault))
    }
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

impl Load<'_> {
    pub(super) fn session_options(
        &self,
        goal: Goal,
        threads: usize,
        packs_in_parallel: bool,
    ) -> Result<SessionOptions> {
        let mut session = SessionOptions::new(&self.engine.runtime)?;
        session.threads(threads)?;
        session.optimization(if let Goal::Prepared = goal {
            EBB_OPTIMIZE_NONE
        } else {
            self.options.optimization
        })?;
        // Workers spin only during a run, and not through all of a load. Older runtimes ignore the second key.
        let mut defaults =
            vec![(c"session.force_spinning_stop", c"1"), (c"session.intra_op.spin_duration_us", c"2000")];
        if packs_in_parallel {
            defaults.push((c"session.prepack.enable_parallel", c"1"));
        }
        if let Goal::Save(path) = goal {
            session.save_to(&c_path(path))?;
            // Its warning that the result suits only this processor is what the cache's key is for.
            session.log_only_errors()?;
            defaults.push((c"session.optimized_model_external_initializers_file_name", cache::WEIGHTS));
            // Runtime 1.28 gives wrong answers from the 4-bit weights that it has saved prepacked.
            if self.engine.runtime.minor >= 32 {
                defaults.push((c"session.save_external_prepacked_constant_initializers", c"1"));
            }
        } else if let Some(prefix) = self.options.profile_prefix {
            session.profile(prefix)?;
        }
        defaults.retain(|(key, _)| self.options.setting(key).is_none());
        for (key, value) in defaults.iter().chain(&self.options.settings) {
            session.setting(key, value).map_err(|error| error.about(format_args!("setting {key:?}")))?;
        }
        for &(name, size) in &self.options.dimensions {
            session.dimension(name, size)?;
        }
        for &path in &self.options.operator_libraries {
            // A library that has no operators stays open until the capsule closes it.
            let registered = session.operator_library(path);
            self.engine.note_operator_library(path);
            registered.map_err(|error| error.about(format_args!("operator library {path:?}")))?;
        }
        Ok(session)
    }
}
