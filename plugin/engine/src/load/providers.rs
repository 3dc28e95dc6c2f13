//! Which execution providers a load gets. Nothing runs on the CPU in place of another unless the caller has listed it,
//! and then the log says so.

use crate::bail;
use crate::engine::Engine;
use crate::error::{During, Error, Result, Status};
use crate::ports::listed;
use crate::start_options::NEEDS_ISOLATION;
use ebb_ort::{CPU_PROVIDER, Provider, Session, SessionOptions, providers_of};
use std::ffi::CString;
use std::sync::Arc;

/// The providers of one model. The default is the CPU's alone.
#[derive(Clone, Default)]
pub struct Providers {
    /// Those that the runtime has accepted, by its own names and best first.
    pub others: Arc<[Provider]>,
    forbids_cpu: bool,
}

impl Providers {
    /// Tries each that is asked for. One that fails is passed over, unless that would leave none.
    pub fn choose(engine: &Engine, asked: &[Provider]) -> Result<Self> {
        let is_cpu = |provider: &Provider| provider.is_called(CPU_PROVIDER);
        let (others, allows_cpu) = match asked {
            [others @ .., last] if is_cpu(last) && last.options.is_empty() => (others, true),
            _ => (asked, asked.is_empty()),
        };
        if others.iter().any(is_cpu) {
            bail!(
                InvalidArgument,
                "provider \"cpu\" takes every node that is left, so it must be last, and it has no options"
            );
        }
        if let Some(Provider { name, .. }) = others.first().filter(|_| !engine.configuration.is_isolated) {
            bail!(Unsupported, "provider {name:?} {NEEDS_ISOLATION}");
        }
        let mut accepted = Vec::new();
        for (index, provider) in others.iter().enumerate() {
            match try_out(engine, provider)
                .map_err(|error| error.about(format_args!("provider {:?}", provider.name)))
            {
                Ok(provider) => accepted.push(provider),
                Err(error) if accepted.is_empty() && index + 1 == asked.len() => return Err(error),
                Err(error) => tracing::warn!("going on without {}", error.message()),
            }
        }
        Ok(Self { others: accepted.into(), forbids_cpu: !allows_cpu })
    }

    pub fn add_to(&self, options: &mut SessionOptions) -> Result<()> {
        if self.others.is_empty() {
            return Ok(());
        }
        options.setting(c"session.record_ep_graph_assignment_info", c"1")?;
        if self.forbids_cpu {
            options.setting(c"session.disable_cpu_ep_fallback", c"1")?;
        }
        self.others.iter().try_for_each(|provider| {
            options.provider(provider).map_err(Error::of_runtime(During::AddingProvider))
        })
    }

    /// Says what to do about a load that failed because the CPU was needed.
    pub fn explain(&self, error: Error) -> Error {
        if !self.forbids_cpu || !ebb_ort::Error::is_about_cpu_fallback(error.message()) {
            return error;
        }
        let names = listed(self.others.iter().map(|provider| &provider.name));
        let message = format!(
            "{names} cannot run all of its nodes; to run the rest on the CPU, end the providers with \"cpu\""
        );
        Error::new(Status::Unsupported, message)
    }

    /// Those that run a node of `session`. It warns if that is not just the first.
    pub fn used_by(&self, session: &Session) -> Vec<CString> {
        let others = self.others.iter().map(|provider| provider.name.clone());
        let mut used: Vec<_> = others.chain((!self.forbids_cpu).then(|| CPU_PROVIDER.into())).collect();
        let Some(best) = self.others.first() else { return used };
        if let Some(assigned) = session.providers() {
            used.retain(|name| assigned.contains(name));
        }
        if used.iter().any(|name| *name != best.name) {
            tracing::warn!(
                "the model's nodes run on {}, and not on {:?} alone",
                listed(used.iter()),
                best.name
            );
        }
        used
    }
}

/// The provider under the runtime's own name, if it starts with these options.
fn try_out(engine: &Engine, asked: &Provider) -> Result<Provider> {
    let offered = providers_of(&engine.runtime)?;
    let Some(name) = offered.iter().find(|name| asked.is_called(name)) else {
        bail!(
            Unsupported,
            "this ONNX Runtime has only {}; `ebb runtime install --help` lists other builds",
            listed(offered.iter())
        );
    };
    let provider = Provider { name: name.clone(), options: asked.options.clone() };
    let start = || {
        let mut options = SessionOptions::new(&engine.runtime)?;
        options.threads(1)?;
        options.provider(&provider)?;
        // Most look for their device only when a session is made.
        Session::from_bytes(&options, &ebb_weights::idle_model())
    };
    start().map_err(Error::of_runtime(During::AddingProvider))?;
    Ok(provider)
}
