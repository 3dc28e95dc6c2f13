//! Loading through the cache of prepared models.

use super::{Goal, Load};
use crate::capsule::cpu_features;
use crate::error::{Error, Result};
use crate::ort::Session;
use crate::weights::cache::Slot;
use crate::weights::{Plan, Policy, Source, Stamp};
use ebb_ffi::{EBB_INVALID_MODEL, EBB_IO};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Load<'_> {
    fn open_prepared(&self, graph: &Source) -> Result<Session> {
        let plan = Plan::scan(graph, Policy::Large)?;
        // The graph is open, and now so are the weights. Both must be of one entry.
        graph.confirm().map_err(|cause| Error::io("the entry was replaced", cause))?;
        self.open(&plan, Goal::Prepared)
    }

    /// Everything besides the model that decides what a prepared model holds.
    fn recipe(&self) -> String {
        let (runtime, options) = (&self.engine.runtime, self.options);
        let stamp = |path: &Path| Stamp::at(path).map(|stamp| stamp.to_string()).ok();
        let library = &runtime.capsule.modules()[0];
        let build = if library.build_id.is_empty() {
            stamp(&library.path)
        } else {
            Some(library.build_id.to_string_lossy().into())
        };
        let libraries = options
            .operator_libraries
            .iter()
            .map(|path| (path, stamp(OsStr::from_bytes(path.to_bytes()).as_ref())));
        let mut recipe = format!(
            "{} {} {}",
            runtime.version.to_string_lossy(),
            build.unwrap_or_default(),
            options.optimization
        );
        // Lengths keep one list from reading as another.
        let mut add = |kind: char, a: &[u8], b: &[u8]| {
            recipe += &format!(" {kind}{}:{} {}", a.len(), a.escape_ascii(), b.escape_ascii())
        };
        cpu_features().iter().for_each(|word| add('c', &word.to_le_bytes(), b""));
        options.dimensions.iter().for_each(|(name, size)| add('d', name.to_bytes(), &size.to_le_bytes()));
        options.settings.iter().for_each(|(key, value)| add('s', key.to_bytes(), value.to_bytes()));
        libraries.for_each(|(path, stamp)| add('l', path.to_bytes(), stamp.unwrap_or_default().as_bytes()));
        recipe
    }

    pub(super) fn through_cache(&self, plan: &Plan, cache: &Path) -> Result<Session> {
        let slot = Slot::new(cache, plan, &self.recipe());
        let unwritable = |cause| Error::io("cannot write to it", cause);
        if let Some(graph) = slot.open() {
            match self.open_prepared(&graph) {
                Err(error) if matches!(error.status, EBB_INVALID_MODEL | EBB_IO) => {
                    tracing::warn!(
                        "preparing the model again, as its entry does not load: {}",
                        error.message
                    );
                    slot.discard().map_err(unwritable)?;
                }
                opened => return opened,
            }
        }
        let draft = slot.draft(plan).map_err(unwritable)?;
        drop(self.open(plan, Goal::Save(&draft.graph_path()))?);
        self.engine.capsule().trim(false);
        // The runtime does not notice every failed write, so only an entry that loads is published.
        let graph = Source::open(&draft.graph_path())?;
        let session = self.open_prepared(&graph)?;
        if let Err(cause) = draft.publish(plan, &graph, &self.engine.runtime.version.to_string_lossy()) {
            return Err(unwritable(cause));
        }
        Ok(session)
    }
}
