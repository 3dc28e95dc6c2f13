//! A loaded model, and running it.

use super::lanes::Token;
use super::{Bill, Engine, Held, report};
use crate::capsule::{Lease, Purpose, flush_denormals};
use crate::error::{Error, Result, bail, error};
use crate::ort::{Feed, Fetch, Few, Metadata, Port, Session, Type, describe_tensor};
use ebb_ffi::*;
use smallvec::SmallVec;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::time::Duration;

pub struct Model {
    pub(super) session: Session,
    /// Those that a run must give, then those that have a default.
    pub(super) inputs: Vec<Port>,
    pub(super) required: usize,
    pub outputs: Arc<[Port]>,
    pub metadata: Metadata,
    pub opsets: Vec<(CString, i64)>,
    pub prepared: bool,
    pub(super) profiled: bool,
    pub(super) flushes_denormals: bool,
    pub(super) bill: Arc<Bill>,
    /// Last, so that it gives back what the fields above have freed.
    pub(super) engine: TrimOnDrop,
}

pub(super) struct TrimOnDrop(pub Arc<Engine>);

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        self.0.capsule().trim(true);
    }
}

pub struct RunRequest<'a> {
    pub inputs: Few<(&'a CStr, Feed<'a>)>,
    /// Empty: all.
    pub outputs: Few<Fetch<'a>>,
    pub token: Option<Arc<Token>>,
    pub timeout: Option<Duration>,
}

/// What one run gave.
pub struct Outputs {
    ports: Arc<[Port]>,
    /// With each value, the index of its port.
    values: Few<(usize, Arc<Held>)>,
}

fn list<'a>(ports: impl Iterator<Item = &'a Port>) -> String {
    let names: Vec<_> = ports.take(33).map(|port| format!("{:?}", port.name)).collect();
    match names.len() {
        0 => "none".into(),
        1..=32 => names.join(", "),
        _ => names[..32].join(", ") + " and more",
    }
}

impl Outputs {
    pub fn get(&self, name: &CStr) -> Result<&Arc<Held>> {
        let found = self.values.iter().find(|(port, _)| *self.ports[*port].name == *name);
        found.map(|(_, value)| value).ok_or_else(|| {
            let held = list(self.values.iter().map(|(port, _)| &self.ports[*port]));
            error!(EBB_INVALID_ARGUMENT, "the result has no output {name:?}; it has {held}")
        })
    }
}

/// The index of the port called `name`. Callers mostly keep the model's order, so `guess` is tried first.
fn find(ports: &[Port], name: &CStr, guess: usize, role: &str) -> Result<usize> {
    if ports.get(guess).is_some_and(|port| *port.name == *name) {
        return Ok(guess);
    }
    ports.iter().position(|port| *port.name == *name).ok_or_else(|| {
        error!(
            EBB_INVALID_ARGUMENT,
            "the model has no {role} {name:?}; its {role}s are {}",
            list(ports.iter())
        )
    })
}

impl Type {
    fn content(&self) -> &Self {
        self.element.as_deref().filter(|_| self.kind == EBB_KIND_OPTIONAL).unwrap_or(self)
    }

    fn admits(&self, dtype: i32, shape: &[i64]) -> bool {
        let fits = |(&wanted, &size): (&i64, &i64)| wanted < 0 || wanted == size;
        // The runtime takes any shape where a model declares a scalar.
        let wanted = self.shape.as_deref().filter(|wanted| !wanted.is_empty());
        (self.kind, self.dtype) == (EBB_KIND_TENSOR, dtype)
            && wanted.is_none_or(|wanted| wanted.len() == shape.len() && wanted.iter().zip(shape).all(fits))
    }
}

/// Checks a feed against its port, and says whether it holds anything.
fn check_input(port: &Port, feed: &Feed) -> Result<bool> {
    let wanted = port.value_type.content();
    let got = match feed {
        Feed::Tensor(tensor) if wanted.admits(tensor.dtype, tensor.shape) => return Ok(true),
        Feed::Tensor(tensor) => tensor.to_string(),
        Feed::Value(value) => match value.layout() {
            Some((dtype, shape)) if wanted.admits(dtype, shape) => return Ok(true),
            Some((dtype, shape)) => describe_tensor(dtype, shape.iter()),
            None if value.kind == wanted.kind => return Ok(true),
            None if (value.kind, port.value_type.kind) == (EBB_KIND_NONE, EBB_KIND_OPTIONAL) => {
                return Ok(false);
            }
            None => value.kind_name().into(),
        },
    };
    bail!(EBB_INVALID_ARGUMENT, "input {:?}: the model expects {}, and got {got}", port.name, port.value_type)
}

impl Model {
    pub fn inputs(&self) -> &[Port] {
        &self.inputs[..self.required]
    }

    fn lease(&self) -> &Lease {
        self.bill.lease.as_ref().expect("a model's bill has a lease")
    }

    pub fn memory(&self) -> ebb_memory {
        let usage = self.lease().usage();
        report(&usage, self.bill.split(usage.live))
    }

    pub fn reset_peak(&self) {
        self.lease().reset_peak();
    }

    pub fn end_profiling(&self) -> Result<CString> {
        if !self.profiled {
            bail!(EBB_INVALID_ARGUMENT, "the model is not being profiled; load it with profile_prefix");
        }
        let path = self.session.end_profiling().map_err(|error| Error { status: EBB_IO, ..error })?;
        if path.is_empty() {
            bail!(EBB_INVALID_ARGUMENT, "profiling has already ended");
        }
        Ok(path)
    }

    fn check_inputs(&self, inputs: &mut Few<(&CStr, Feed)>) -> Result<()> {
        let mut given = SmallVec::<[bool; 64]>::from_elem(false, self.inputs.len());
        let mut kept = 0;
        for index in 0..inputs.len() {
            let (name, feed) = inputs[index];
            let port = find(&self.inputs, name, index, "input")?;
            if std::mem::replace(&mut given[port], true) {
                bail!(EBB_INVALID_ARGUMENT, "input {name:?} is given twice");
            }
            inputs[kept] = (name, feed);
            kept += usize::from(check_input(&self.inputs[port], &feed)?);
        }
        inputs.truncate(kept);
        match self
            .inputs()
            .iter()
            .zip(given)
            .find(|(port, given)| !given && port.value_type.kind != EBB_KIND_OPTIONAL)
        {
            Some((port, _)) => bail!(
                EBB_INVALID_ARGUMENT,
                "input {:?} is missing; the model expects {}",
                port.name,
                port.value_type
            ),
            None => Ok(()),
        }
    }

    /// The port of each chosen output.
    fn check_outputs(&self, request: &RunRequest) -> Result<Few<usize>> {
        let mut ports = Few::new();
        for (index, &(name, buffer)) in request.outputs.iter().enumerate() {
            let port = find(&self.outputs, name, index, "output")?;
            if ports.contains(&port) {
                bail!(EBB_INVALID_ARGUMENT, "output {name:?} is chosen twice");
            }
            ports.push(port);
            let (Some(buffer), declared) = (buffer, &self.outputs[port].value_type) else { continue };
            if buffer.dtype == EBB_STRING || !declared.admits(buffer.dtype, buffer.shape) {
                let note = if buffer.dtype == EBB_STRING { ", and a buffer cannot hold strings" } else { "" };
                bail!(
                    EBB_INVALID_ARGUMENT,
                    "output {name:?}: the model gives {declared}, but the buffer is {buffer}{note}"
                );
            }
            let inputs = request.inputs.iter().filter_map(|(name, feed)| match feed {
                Feed::Tensor(tensor) => Some((name, tensor)),
                Feed::Value(_) => None,
            });
            let earlier =
                request.outputs[..index].iter().filter_map(|(name, buffer)| Some((name, buffer.as_ref()?)));
            let own = buffer.addresses();
            let overlaps =
                |other: std::ops::Range<usize>| own.start.max(other.start) < own.end.min(other.end);
            if let Some((other, _)) = inputs.chain(earlier).find(|(_, other)| overlaps(other.addresses())) {
                bail!(EBB_INVALID_ARGUMENT, "the buffer of output {name:?} overlaps the memory of {other:?}");
            }
        }
        Ok(ports)
    }

    pub fn run<'a>(&'a self, request: &mut RunRequest<'a>) -> Result<Outputs> {
        self.check_inputs(&mut request.inputs)?;
        let chosen = self.check_outputs(request)?;
        if chosen.is_empty() {
            request.outputs.extend(self.outputs.iter().map(|port| (&*port.name, None)));
        }
        let engine = &self.engine.0;
        let operation = engine.lanes.begin(request.token.take(), request.timeout)?;
        // The runtime applies this setting to its own threads, and only once to a caller's.
        if self.flushes_denormals {
            flush_denormals();
        }
        let mut values = Few::new();
        let keep = |index, value| {
            values.push((chosen.get(index).copied().unwrap_or(index), Held::new(value, &self.bill)))
        };
        let run = || self.session.run(operation.runner(), &request.inputs, &request.outputs, keep);
        let outcome = engine.capsule().charge(Some(self.lease()), Purpose::Scratch, &operation, run);
        if let Err(stopped) = operation.check() {
            drop(values);
            if stopped.status == EBB_OUT_OF_MEMORY {
                engine.capsule().trim(true);
            }
            return Err(stopped);
        }
        outcome.map(|()| Outputs { ports: self.outputs.clone(), values })
    }
}
