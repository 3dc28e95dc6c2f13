//! What the helper answers. Reading checks whatever the host's own code, or a caller of the ABI, relies on.
#![forbid(unsafe_code)]

use super::content::Content;
use super::requests::Id;
use crate::wire::{Broken, Put, Reader, Take, Writer, fields, variants};
use ebb_engine::{
    EngineDescription, Loaded, LogLine, ModelDescription, ModuleDescription, Opset, Progress, Stage, Status,
};
use ebb_ffi::{
    EBB_KIND_MAP, EBB_KIND_OPTIONAL, EBB_KIND_OTHER, EBB_KIND_SEQUENCE, EBB_KIND_TENSOR, ebb_memory,
};
use ebb_ort::{Metadata, Port, Type};
use std::sync::Arc;
use tracing::Level;

pub enum Message {
    Log { line: LogLine },
    Progress { progress: Progress },
    Failed { status: Status, message: String },
    Done,
}
variants!(Message { 0 Log { line } 1 Progress { progress } 2 Failed { status, message } 3 Done {} });
fields!(Progress { stage, done, total } if |progress: &Progress| progress.done <= progress.total);

/// Numbers that change if one of a model's files is written to or replaced.
pub type Fingerprint = Vec<u64>;

/// The helper lends its description, and the host owns one.
pub struct LoadReply<D = ModelDescription> {
    pub model: Id,
    pub files: Fingerprint,
    pub description: D,
}

/// One output. The helper writes a [`ContentOf`](super::ContentOf), and the host reads a [`Content`].
pub struct Given<C = Content> {
    /// An index of the model's outputs, which the host has yet to check.
    pub port: usize,
    pub value: Id,
    /// `None` for a tensor that stays on its device until it is fetched.
    pub content: Option<C>,
}

impl<D: Put> Put for LoadReply<D> {
    fn put(&self, to: &mut Writer) {
        to.put(&self.model);
        to.put(&self.files);
        to.put(&self.description);
    }
}

impl Take for LoadReply {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        Ok(Self { model: from.take()?, files: from.take()?, description: from.take()? })
    }
}

impl<C: Put> Put for Given<C> {
    fn put(&self, to: &mut Writer) {
        to.put(&(self.port, self.value));
        to.put(&self.content);
    }
}

impl Take for Given {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        Ok(Self { port: from.take()?, value: from.take()?, content: from.take()? })
    }
}

/// Implements both traits for a type of which only these values are sent, each as its place in the list.
macro_rules! choices {
    ($type:ty: $choices:expr) => {
        impl Put for $type {
            fn put(&self, to: &mut Writer) {
                to.put(&($choices.iter().position(|choice| choice == self).unwrap_or(0) as u8));
            }
        }

        impl Take for $type {
            fn take(from: &mut Reader) -> Result<Self, Broken> {
                $choices.get(usize::from(from.take::<u8>()?)).copied().ok_or(Broken::Malformed)
            }
        }
    };
}
choices!(Level: [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR]);
choices!(Stage: [Stage::Scan, Stage::Prepare, Stage::Load, Stage::Ready]);
choices!(Status: {
    use Status::*;
    [Internal, InvalidArgument, RuntimeUnavailable, InvalidModel, OutOfMemory, Cancelled, Io, Unsupported, Busy, RunFailed]
});

impl Put for LogLine {
    fn put(&self, to: &mut Writer) {
        to.put(&(self.level, self.target.starts_with("ebb")));
        to.put(&self.message);
    }
}

impl Take for LogLine {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        let (level, is_ebbs) = from.take()?;
        Ok(Self { level, target: if is_ebbs { "ebb" } else { "onnxruntime" }, message: from.take()? })
    }
}

fields!(ebb_memory {
    struct_size,
    threads,
    live_bytes,
    peak_bytes,
    mapped_bytes,
    weights_bytes,
    scratch_bytes,
    result_bytes,
    cached_bytes,
    committed_bytes,
    reserved_bytes,
    limit_bytes
});
fields!(EngineDescription { threads, runtime_version, runtime_path, modules, providers, helper_pid });
fields!(ModuleDescription { path, build_id, base, size });
fields!(ModelDescription { inputs, required_inputs, outputs, metadata, opsets, is_prepared, is_from_snapshot, providers }
    if |model: &ModelDescription| model.required_inputs <= model.inputs.len());
fields!(Metadata { producer, graph_name, graph_description, domain, description, version, custom });
fields!(Opset { domain, version });
fields!(Port { name, value_type });

impl Put for Type {
    fn put(&self, to: &mut Writer) {
        to.put(&(self.kind, self.dtype));
        to.put(&self.shape);
        to.put(&self.dimension_names);
        self.element.iter().for_each(|element| to.put(&**element));
    }
}

impl Take for Type {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        /// Far more than the runtime has types for.
        const DEEPEST: usize = 16;
        take_type(from, DEEPEST)
    }
}

fn take_type(from: &mut Reader, depth_left: usize) -> Result<Type, Broken> {
    let (kind, dtype) = from.take()?;
    let mut taken = Type { kind, dtype, shape: from.take()?, dimension_names: from.take()?, element: None };
    let rank = taken.shape.as_ref().map_or(0, Vec::len);
    if rank != taken.dimension_names.len() || (kind != EBB_KIND_TENSOR && taken.shape.is_some()) {
        return Err(Broken::Malformed);
    }
    match kind {
        EBB_KIND_TENSOR | EBB_KIND_OTHER => {}
        EBB_KIND_SEQUENCE | EBB_KIND_MAP | EBB_KIND_OPTIONAL if depth_left != 0 => {
            from.spend(size_of::<Type>())?;
            taken.element = Some(Box::new(take_type(from, depth_left - 1)?));
        }
        _ => return Err(Broken::Malformed),
    }
    Ok(taken)
}

/// A model's description, where the helper has it.
pub struct DescriptionOf(pub Arc<Loaded>);

impl Put for DescriptionOf {
    fn put(&self, to: &mut Writer) {
        to.put(&self.0.description);
    }
}
