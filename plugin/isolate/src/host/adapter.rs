//! LoRA adapters.
#![forbid(unsafe_code)]

use super::ceiling::Claim;
use super::engine::Isolated;
use super::helper::Helper;
use super::original::Original;
use super::twin::{Twin, Twinned};
use super::watch::Watch;
use crate::protocol::{Id, Request};
use ebb_engine::{Result, Source, bail};
use std::os::fd::AsFd;
use std::sync::Arc;

/// An adapter of an isolated engine.
pub struct Adapter {
    twin: Twinned,
    original: Original,
    _claim: Arc<Claim>,
}

impl Adapter {
    pub(super) fn load(engine: &Isolated, watch: Watch, source: Source) -> Result<Self> {
        /// The file is read whole, and the runtime copies it.
        const COPIES: usize = 2;
        let claim = engine.supervisor.ceiling.claim(Some((source.size() as usize).saturating_mul(COPIES)));
        let original = engine.originals.keep(source)?;
        let adapter = Self { twin: Twinned::default(), original, _claim: claim };
        adapter.id_in(&engine.supervisor.helper(watch)?, watch)?;
        Ok(adapter)
    }

    pub(super) fn id_in(&self, helper: &Arc<Helper>, watch: Watch) -> Result<Id> {
        self.twin.id_in(helper, watch, || {
            if self.original.has_changed() {
                bail!(Io, "an adapter's file has been written to since it was loaded, and the helper that had it has died; load it again");
            }
            let Original { file, origin, .. } = &self.original;
            let id = helper.ask_with(watch.for_long_chore(), &Request::LoadAdapter { origin: origin.clone() }, Some(file.as_fd()));
            Ok(Twin::large(helper, id.map_err(|failure| failure.error)?))
        })
    }
}
