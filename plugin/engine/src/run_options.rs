//! What a run is given. `V` is an engine's type of value, and `A` its type of adapter.

use crate::error::{During, Error, Result};
use crate::token::Token;
use ebb_ort::{Adapter, Fetch, Few, Input, Runner, Runtime};
use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

/// One of the runtime's configuration entries, or of Ebb's own.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Setting<'a> {
    pub key: &'a CStr,
    pub value: &'a CStr,
}

/// What one run is given.
pub struct RunRequest<'a, V, A> {
    /// In any order.
    pub inputs: Few<Input<'a, V>>,
    /// Empty for all.
    pub outputs: Few<Fetch<'a>>,
    /// The rest.
    pub options: RunOptions<'a, A>,
}

/// What `ebb_run_options` asks for, the outputs aside.
pub struct RunOptions<'a, A> {
    /// Stops the run when it is cancelled.
    pub token: Option<Arc<Token>>,
    /// Stops the run after this long.
    pub timeout: Option<Duration>,
    /// Whether an output's buffer may be the very memory of an input.
    pub in_place: bool,
    /// The runtime's own.
    pub settings: Vec<Setting<'a>>,
    /// Those that are active.
    pub adapters: Vec<Arc<A>>,
}

impl RunOptions<'_, Adapter> {
    #[inline]
    pub(crate) fn needs_own_runner(&self) -> bool {
        !self.settings.is_empty() || !self.adapters.is_empty()
    }

    /// A runner that has the settings and the adapters.
    pub(crate) fn runner(&self, runtime: &Arc<Runtime>) -> Result<Runner> {
        let refused = Error::of_runtime(During::SettingOptions);
        let mut runner = Runner::new(runtime)?;
        for Setting { key, value } in &self.settings {
            runner
                .setting(key, value)
                .map_err(|error| refused(error).about(format_args!("setting {key:?}")))?;
        }
        for adapter in &self.adapters {
            runner.adapter(adapter).map_err(&refused)?;
        }
        Ok(runner)
    }
}
