//! Loading a model: from the prepared cache, else as a skeleton, else as a plain load would.

mod options;
mod prepared;

pub use options::LoadOptions;

use super::lanes::Operation;
use super::model::{Model, TrimOnDrop};
use super::{Engine, check_threads};
use crate::capsule::{Lease, Purpose, Shortage, Watcher};
use crate::error::{Error, Result, bail, error};
use crate::ort::{Port, Session, SessionOptions};
use crate::weights::{Plan, Policy, Source, flatbuffer};
use ebb_ffi::*;
use std::cell::Cell;
use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What one attempt makes of the model.
#[derive(Clone, Copy)]
enum Goal<'a> {
    Session,
    /// Only the optimized model, saved at this path.
    Save(&'a Path),
    /// A session of a model that has been optimized already.
    Prepared,
}

struct Load<'a> {
    engine: &'a Engine,
    options: &'a LoadOptions<'a>,
    policy: Policy,
    threads: usize,
    lease: &'a Lease,
    operation: Operation<'a>,
    /// The stage, the bytes done in it, the bytes last reported and the total.
    progress: Cell<(u32, u64, u64, u64)>,
}

impl Watcher for Load<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.operation.short_of_memory(shortage);
    }

    fn is_stopped(&self) -> bool {
        self.operation.is_stopped()
    }

    fn served(&self, bytes: u64) {
        let (stage, done, reported, total) = self.progress.get();
        let done = done.saturating_add(bytes).min(total);
        let due = done - reported > total / 128;
        self.progress.set((stage, done, if due { done } else { reported }, total));
        if due {
            (self.options.progress)(stage, done, total);
        }
    }
}

struct Opened {
    session: Session,
    inputs: Vec<Port>,
    opsets: Vec<(Vec<u8>, i64)>,
    prepared: bool,
}

impl Load<'_> {
    /// A retry stays in the stage that it has reached.
    fn stage(&self, stage: u32, done: u64, total: u64) -> Result<()> {
        if stage > self.progress.get().0 {
            self.progress.set((stage, done, done, total));
            (self.options.progress)(stage, done, total);
        }
        self.operation.check()
    }

    /// One attempt, which needs at least `least` bytes.
    fn attempt(
        &self,
        goal: Goal,
        least: u64,
        packs_in_parallel: bool,
        open: impl FnOnce(&SessionOptions) -> Result<Session>,
    ) -> Result<Session> {
        if let Some(shortage) = self.lease.shortage(least as usize) {
            return Err(shortage.into());
        }
        let capsule = self.engine.capsule();
        let workers = if let Goal::Save(_) = goal { 0 } else { self.threads - 1 };
        let with_workers = |workers| {
            let options = self
                .session_options(goal, workers + 1, packs_in_parallel)
                .map_err(|error| Error { status: EBB_INVALID_ARGUMENT, ..error })?;
            let options = Arc::new(options);
            self.operation.set_load(Some(options.clone()));
            let opened = self.operation.check().and_then(|()| open(&options));
            self.operation.set_load(None);
            opened.map_err(|error| match error.status {
                EBB_RUN_FAILED | EBB_INVALID_ARGUMENT => {
                    error!(EBB_INVALID_MODEL, "{}", Plan::reword(&error.message))
                }
                _ => error,
            })
        };
        let opened = capsule
            .charge(Some(self.lease), Purpose::Lasting, self, || capsule.with_threads(workers, with_workers));
        self.operation.check().and(opened)
    }

    fn serve(&self, plan: &Plan, goal: Goal) -> Result<Session> {
        let map = self.options.map || matches!(goal, Goal::Prepared);
        let open = |options: &SessionOptions| {
            self.engine.capsule().serve(&plan.files(map), || Session::open(options, &Plan::served_path()))
        };
        // Packing in parallel holds every original until the end, which costs nothing only if they are mapped.
        // And a refusal inside a parallel loop is not survived, so the limits have to be out of reach.
        let (least, (graph, tensors)) = (plan.least_memory(map), plan.sizes());
        let is_roomy =
            self.lease.shortage(graph.saturating_add(tensors).saturating_mul(8) as usize).is_none();
        self.attempt(goal, least, map && least == graph && is_roomy, open)
    }

    /// Serves the skeleton, and falls back on the model as written. Shape inference cannot read a tensor that
    /// has left the graph, and nothing but trying tells which it needs.
    fn open(&self, plan: &Plan, goal: Goal) -> Result<Session> {
        let (graph, tensors) = plan.sizes();

        self.stage(
            if let Goal::Save(_) = goal { EBB_STAGE_PREPARE } else { EBB_STAGE_LOAD },
            0,
            graph.saturating_add(tensors),
        )?;
        match self.serve(plan, goal) {
            Err(error) if error.status == EBB_INVALID_MODEL && plan.moves_tensors() => {
                tracing::info!("loading again with every tensor inline, after: {}", error.message);
                self.serve(&Plan::scan(plan.source, Policy::AsWritten)?, goal)
            }
            opened => opened,
        }
    }

    /// A model in the runtime's own format is optimized already, and is read whole.
    fn open_ort(&self, source: &Source) -> Result<Opened> {
        self.stage(EBB_STAGE_LOAD, 0, source.len)?;
        let mut opsets = None;
        let mut open = |options: &SessionOptions, bytes: &[u8]| {
            opsets = flatbuffer::opsets(bytes);
            Session::from_bytes(options, bytes)
        };
        let session = self.attempt(Goal::Session, source.len, false, |options| match source.in_memory() {
            Some(bytes) => open(options, bytes),
            None => {
                let buffer = self.engine.capsule().buffer(source.len as usize);
                let mut buffer = buffer.ok_or_else(|| error!(EBB_OUT_OF_MEMORY, "no memory to read it"))?;
                source.read_at(0, buffer.bytes()).map_err(|cause| Error::io("cannot read it", cause))?;
                open(options, buffer.bytes())
            }
        })?;
        Ok(Opened { inputs: session.inputs()?, session, opsets: opsets.unwrap_or_default(), prepared: false })
    }

    fn any(&self, source: &Source) -> Result<Opened> {
        if source.len == 0 {
            bail!(EBB_INVALID_MODEL, "it is empty");
        }
        self.stage(EBB_STAGE_SCAN, 0, source.len)?;
        let head = &mut [0; 32][..source.len.min(32) as usize];
        source.read_at(0, head).map_err(|cause| Error::io("cannot read it", cause))?;
        if head.starts_with(b"version https://git-lfs") {
            bail!(EBB_INVALID_MODEL, "it is a Git LFS pointer, not the model itself; run `git lfs pull`");
        }
        if flatbuffer::is_ort(head) {
            return self.open_ort(source);
        }
        let plan = Plan::scan(source, self.policy)?;
        let opened = |session: Session, prepared| {
            let mut inputs = session.inputs()?;
            inputs.retain(|input| !plan.is_false_input(input.name.as_bytes()));
            Ok(Opened { session, inputs, opsets: plan.opsets().into(), prepared })
        };
        if let Some(cache) = self.options.cache_dir {
            match self.through_cache(&plan, cache) {
                Ok(session) => return opened(session, true),
                Err(error) => {
                    self.operation.check()?;
                    tracing::warn!("loading without the cache in {}: {}", cache.display(), error.message);
                }
            }
        }
        opened(self.open(&plan, Goal::Session)?, false)
    }
}

impl Engine {
    pub fn load(self: &Arc<Self>, source: &Source, mut options: LoadOptions) -> Result<Model> {
        let (policy, fault) = options.own_settings()?;
        // An injected refusal could fall inside a parallel loop, which the runtime does not survive.
        let threads = check_threads(options.threads)?.unwrap_or(self.threads);
        let threads = if fault.first == 0 { threads } else { 1 };
        if let Some((name, size)) = options.dimensions.iter().find(|(_, size)| *size < 0) {
            bail!(EBB_INVALID_ARGUMENT, "dimension {name:?} is given the size {size}, which is negative");
        }
        let _inside = self.capsule().enter();
        let engine = TrimOnDrop(self.clone());
        let limit = if options.memory_limit == 0 { usize::MAX } else { options.memory_limit as usize };
        let bill = self.open_bill(self.capsule().lease(limit, fault)?);
        let lease = bill.lease.as_ref().expect("the bill was made with a lease");
        let operation = self.lanes.begin(options.token.take(), None)?;
        let load = Load {
            engine: self,
            options: &options,
            policy,
            threads,

            lease,
            operation,
            progress: Cell::default(),
        };

        let Opened { session, mut inputs, opsets, prepared } = load.any(source)?;
        let required = inputs.len();
        inputs.extend(session.overridable()?);
        let (outputs, metadata) = (session.outputs()?.into(), session.metadata()?);
        let named = |(domain, version): (Vec<u8>, i64)| match domain.is_empty() {
            true => (c"ai.onnx".into(), version),
            false => (CString::new(domain).unwrap_or_default(), version),
        };
        self.capsule().trim(false);
        bill.weights.store(lease.usage().live, Relaxed);
        load.operation.check()?;
        (options.progress)(EBB_STAGE_READY, source.len, source.len);
        drop(load);
        Ok(Model {
            session,
            inputs,
            required,
            outputs,
            metadata,
            opsets: opsets.into_iter().map(named).collect(),
            prepared,
            profiled: options.profile_prefix.is_some(),
            flushes_denormals: options.setting(c"session.set_denormal_as_zero") == Some(c"1"),
            bill,
            engine,
        })
    }
}
