//! A model as the runtime has it. Every handle that asks for the same model with the same options shares one.

use crate::description::ModelDescription;
use crate::stacks::RunStacks;
use crate::usage::TrimOnDrop;
use ebb_ort::{Code, Provider, Session};
use ebb_weights::Survey;
use std::path::PathBuf;
use std::sync::Arc;

/// A session, and what is known of it. Nothing in it changes.
pub struct Loaded {
    pub(crate) session: Arc<Session>,
    /// Its inputs, outputs and metadata.
    pub description: ModelDescription,
    pub(crate) stacks: RunStacks,
    pub(crate) survey: Survey,
    /// Its folder in a cache of prepared models, if it came from one.
    pub(crate) entry: Option<PathBuf>,
    /// Those that it has beside the CPU's.
    pub(crate) other_providers: Arc<[Provider]>,
    pub(crate) code: Code,
    pub(crate) is_profiled: bool,
    pub(crate) flushes_denormals: bool,
    /// That of the handle which loaded it. After the session, so that it gives back what that has freed.
    pub(crate) usage: Arc<TrimOnDrop>,
}
