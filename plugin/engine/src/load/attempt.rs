//! The attempts of one load to make a session, each within the model's limit and on its own workers.

use super::options::{DATA_FOLDER, LoadOptions};
use super::progress::{Reporter, Stage};
use super::providers::Providers;
use super::session_options::{Goal, Method, Workers, session_options};
use crate::cache::identity::Reading;
use crate::engine::Engine;
use crate::error::{During, Error, Result, Status};
use crate::operation::Operation;
use crate::stacks::load_with_room;
use ebb_capsule::{Account, Purpose, Request, Shortage, Watcher};
use ebb_guest::Context;
use ebb_ort::{OperatorLibrary, Session, SessionOptions};
use ebb_weights::{Mapped, Plan, Quirks, Source, Stamp, Survey, Threshold, flatbuffer};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// One load under way.
pub struct Load<'a> {
    pub context: &'a Context,
    pub engine: &'a Engine,
    pub options: &'a LoadOptions<'a>,
    /// The host's own options for the session, if it has made any. Every one of `options` is in them already.
    pub template: Option<&'a SessionOptions>,
    pub threads: usize,
    /// Whether those are the engine's pool, and not workers of its own.
    pub uses_pool: bool,
    pub operator_libraries: Vec<OperatorLibrary>,
    pub providers: Providers,
    pub account: &'a Account,
    pub operation: Operation<'a>,
    pub progress: Reporter<'a>,
}

impl Watcher for Load<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.operation.short_of_memory(shortage);
    }

    fn is_stopped(&self) -> bool {
        self.operation.is_stopped()
    }

    fn refuses(&self, request: &Request) -> bool {
        self.operation.refuses(request)
    }

    fn served(&self, bytes: u64) {
        self.progress.advance(bytes);
    }
}

/// Reading the model, which is the progress of the first stage.
impl Reading for Load<'_> {
    fn advance(&self, bytes: u64) -> Result<()> {
        self.progress.advance(bytes);
        self.operation.check()
    }
}

/// Reading that a stop ends, but that is no progress.
pub struct Unreported<'a>(pub &'a Load<'a>);

impl Reading for Unreported<'_> {
    fn advance(&self, _: u64) -> Result<()> {
        self.0.operation.check()
    }
}

fn refused_model(error: ebb_ort::Error) -> Error {
    Error::of_runtime(During::Load(&Plan::served_path()))(error)
}

/// Checks that `plan` is of the files that have these stamps.
pub fn check_files(plan: &Plan, stamps: impl Iterator<Item = Stamp>) -> Result<()> {
    if !plan.origins().map(|origin| origin.stamp).eq(stamps) {
        crate::bail!(Io, "the external data changed while it was in use");
    }
    Ok(())
}

impl Load<'_> {
    /// Reports a new stage. The caller's callback may cancel the load there and then.
    pub fn begin_stage(&self, stage: Stage, total: u64) -> Result<()> {
        self.progress.begin(stage, total);
        self.operation.check()
    }

    /// Gives back what the load has freed, and leaves other models their scratch.
    pub fn trim(&self) {
        self.account.trim(&[Purpose::Lasting]);
    }

    fn register_operators(&self, options: &mut SessionOptions) -> Result<()> {
        let refused = Error::of_runtime(During::SettingOptions);
        for (library, name) in self.operator_libraries.iter().zip(&self.options.operator_libraries) {
            let registered = options.operator_library(library);
            registered.map_err(|error| refused(error).about(format_args!("operator library {name:?}")))?;
        }
        Ok(())
    }

    /// One attempt, which is refused at once if there is no room for `least_bytes`.
    pub fn attempt(
        &self,
        method: Method,
        least_bytes: u64,
        open: impl FnOnce(&SessionOptions) -> Result<Session>,
    ) -> Result<Session> {
        if let Some(shortage) = self.account.shortage(least_bytes as usize) {
            return Err(shortage.into());
        }
        let capsule = self.engine.capsule();
        let is_saving = matches!(method.goal, Goal::Save(_));
        let uses_pool = self.uses_pool && !is_saving;
        let wanted_workers = if is_saving || uses_pool { 0 } else { self.threads - 1 };
        let opened = capsule.charge(self.context, Some(self.account), Purpose::Lasting, self, || {
            capsule.with_spare_workers(wanted_workers, |started| {
                let workers = if uses_pool { Workers::Pool } else { Workers::Own(started) };
                let mut options = session_options(self.engine, self.options, self.template, method, workers)?;
                self.register_operators(&mut options)?;
                self.providers.add_to(&mut options)?;
                if let Some(folder) = method.data_folder {
                    options.setting(DATA_FOLDER, folder)?;
                }
                self.operation.loading(options, open).map_err(|error| self.providers.explain(error))
            })
        });
        self.operation.check()?;
        opened.map_err(|error| self.account.take_refusal_of_worker().map_or(error, Error::from))
    }

    /// Whether a model of this size is taken never to be refused memory, by a limit or by the system.
    fn has_ample_room(&self, model_bytes: u64) -> bool {
        const AMPLE: u64 = 8;
        self.account.shortage(model_bytes.saturating_mul(AMPLE) as usize).is_none()
            && !ebb_sys::process::has_limited_address_space()
    }

    pub fn attempt_served(&self, plan: &Plan, goal: Goal) -> Result<Session> {
        let mapped = match self.template {
            _ if self.options.map_weights || matches!(goal, Goal::Prepared) => Mapped::Everything,
            // A host that is used to the runtime's own load would see copies of those as a loss.
            Some(_) => Mapped::ExternalData,
            None => Mapped::Nothing,
        };
        let sizes = plan.sizes();
        let copied_bytes = plan.copied_bytes(mapped);
        // Packing in parallel holds every original until the end, which costs nothing only if they are mapped.
        // And the runtime does not survive a refusal inside a parallel loop.
        let is_all_mapped = mapped != Mapped::Nothing && copied_bytes == 0;
        let packs_in_parallel =
            is_all_mapped && self.has_ample_room(sizes.total()) && !self.engine.capsule().is_draft();
        let method = Method { goal, packs_in_parallel, data_folder: None };
        self.operation.refusals.note_load(sizes.graph as usize);
        self.attempt(method, sizes.graph.saturating_add(copied_bytes), |options| {
            let path = CString::new(Plan::served_path()).unwrap_or_default();
            let open = || Session::open(options, &path);
            self.engine.capsule().serve(&plan.files(mapped), open).map_err(refused_model)
        })
    }

    /// Serves the skeleton, and falls back on the model as written. Shape inference cannot read a tensor that
    /// has left the graph, and nothing but trying tells which it needs.
    pub fn open_onnx(&self, plan: &Plan, goal: Goal) -> Result<Session> {
        let stage = if let Goal::Save(_) = goal { Stage::Prepare } else { Stage::Load };
        self.begin_stage(stage, plan.sizes().total())?;
        match self.attempt_served(plan, goal) {
            Err(error) if error.status() == Status::InvalidModel && plan.moves_tensors() => {
                tracing::info!("loading again with every tensor inline, after: {}", error.message());
                let as_written = Plan::scan(plan.source(), Threshold::AsWritten)?;
                // The cache has vouched for the first plan's files, and a link may lead to others by now.
                if !matches!(goal, Goal::Session) {
                    check_files(&as_written, plan.origins().map(|origin| origin.stamp))?;
                }
                self.attempt_served(&as_written, goal)
            }
            outcome => outcome,
        }
    }

    /// A model in the runtime's own format is optimized already, and is read whole.
    pub fn open_ort(&self, source: &Source, quirks: Quirks) -> Result<(Session, Survey)> {
        let mut survey = Survey::default();
        let session = self.open_whole(source, Method::PLAIN, |options, bytes| {
            survey = flatbuffer::survey(bytes, quirks)?;
            load_with_room(self.context, survey.depths, || {
                Session::from_bytes(options, bytes).map_err(refused_model)
            })
        })?;
        Ok((session, survey))
    }

    /// For a runtime that cannot be served files. It gets the model's own, which some providers look beside.
    pub fn open_unserved(&self, source: &Source) -> Result<Session> {
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        let will_do =
            |path: &&Path| path.parent() == source.data_dir.as_deref() && source.check_unchanged().is_ok();
        if let Some(path) = source.path().filter(will_do) {
            self.begin_stage(Stage::Load, source.size())?;
            let refused = |error| Error::of_runtime(During::Load(&path.to_string_lossy()))(error);
            return self.attempt(Method::PLAIN, source.size(), |options| {
                Session::open(options, &c_path(path)).map_err(refused)
            });
        }
        let folder = source.data_dir.as_deref().map(c_path);
        let method = Method { data_folder: folder.as_deref(), ..Method::PLAIN };
        self.open_whole(source, method, |options, bytes| {
            Session::from_bytes(options, bytes).map_err(refused_model)
        })
    }

    /// Gives `open` all of the model's bytes.
    fn open_whole(
        &self,
        source: &Source,
        method: Method,
        open: impl FnOnce(&SessionOptions, &[u8]) -> Result<Session>,
    ) -> Result<Session> {
        self.begin_stage(Stage::Load, source.size())?;
        self.operation.refusals.note_load(source.size() as usize);
        self.attempt(method, source.size(), |options| {
            if let Some(bytes) = source.in_memory() {
                return open(options, bytes);
            }
            let opened = self.engine.capsule().with_buffer(source.size() as usize, |bytes| {
                source.read_at(0, bytes).map_err(|cause| Error::io("cannot read it", cause))?;
                open(options, bytes)
            });
            opened.unwrap_or_else(|| Err(crate::error!(OutOfMemory, "no memory to read it")))
        })
    }
}
