//! Checks a run's inputs and outputs against what its model declares, so that a mistake gets a clear message.

use crate::error::Result;
use crate::value::HeldValue;
use crate::{bail, error};
use ebb_ffi::{EBB_KIND_NONE, EBB_KIND_OPTIONAL, EBB_KIND_TENSOR, EBB_STRING};
use ebb_ort::{Feed, Fetch, Few, Input, Layout, OutputBuffer, Port, Type};
use smallvec::SmallVec;
use std::ffi::CStr;
use std::fmt::Debug;
use std::ops::Range;

/// The names of `ports`, for a message.
pub fn names<'a>(ports: impl Iterator<Item = &'a Port>) -> String {
    listed(ports.map(|port| &port.name))
}

/// The first of `names` in quotes, for a message.
pub fn listed(names: impl Iterator<Item = impl Debug>) -> String {
    const MOST: usize = 32;
    let names: Vec<_> = names.take(MOST + 1).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".into(),
        1..=MOST => names.join(", "),
        _ => names[..MOST].join(", ") + " and more",
    }
}

/// The index of the port called `name`. Callers mostly keep the model's order, so `guess` is tried first.
pub fn find(ports: &[Port], name: &CStr, guess: usize, role: &str) -> Result<usize> {
    if ports.get(guess).is_some_and(|port| *port.name == *name) {
        return Ok(guess);
    }
    ports.iter().position(|port| *port.name == *name).ok_or_else(|| {
        error!(InvalidArgument, "the model has no {role} {name:?}; its {role}s are {}", names(ports.iter()))
    })
}

fn admits(declared: &Type, given: Layout) -> bool {
    if declared.kind != EBB_KIND_TENSOR || declared.dtype != given.dtype {
        return false;
    }
    let fits = |(&declared, &given): (&i64, &i64)| declared < 0 || declared == given;
    match declared.shape.as_deref() {
        // The runtime takes any shape where a model declares a scalar.
        None | Some([]) => true,
        Some(shape) => shape.len() == given.shape.len() && shape.iter().zip(given.shape).all(fits),
    }
}

pub fn is_empty_optional(feed: &Feed<HeldValue>) -> bool {
    matches!(feed, Feed::Value(value) if value.kind() == EBB_KIND_NONE)
}

fn check_feed(port: &Port, feed: &Feed<HeldValue>) -> Result<()> {
    let is_optional = port.value_type.kind == EBB_KIND_OPTIONAL;
    let wanted = port.value_type.element.as_deref().filter(|_| is_optional).unwrap_or(&port.value_type);
    let got = match feed {
        Feed::Tensor(tensor) if admits(wanted, tensor.layout()) => return Ok(()),
        Feed::Tensor(tensor) => tensor.to_string(),
        Feed::Value(value) => match value.layout() {
            Some(layout) if admits(wanted, layout) => return Ok(()),
            Some(layout) => layout.to_string(),
            None if value.kind() == wanted.kind || (is_optional && is_empty_optional(feed)) => return Ok(()),
            None => value.kind_name().into(),
        },
    };
    bail!(InvalidArgument, "input {:?}: the model expects {}, and got {got}", port.name, port.value_type)
}

/// Checks `inputs` against `ports`, of which the first `required` have no default.
pub fn check_inputs(ports: &[Port], required: usize, inputs: &[Input<HeldValue>]) -> Result<()> {
    let mut is_given = SmallVec::<[bool; 64]>::from_elem(false, ports.len());
    for (position, Input { name, feed }) in inputs.iter().enumerate() {
        let port = find(ports, name, position, "input")?;
        if is_given[port] {
            bail!(InvalidArgument, "input {name:?} is given twice");
        }
        is_given[port] = true;
        check_feed(&ports[port], feed)?;
    }
    for (port, &is_given) in ports[..required].iter().zip(&is_given) {
        if !is_given && port.value_type.kind != EBB_KIND_OPTIONAL {
            bail!(InvalidArgument, "input {:?} is missing; the model expects {}", port.name, port.value_type);
        }
    }
    Ok(())
}

/// Checks that no buffer overlaps another, or an input. If the run is `in_place`, one may be the very memory of an input.
#[inline]
pub fn check_overlaps<V>(inputs: &[Input<V>], fetches: &[Fetch], in_place: bool) -> Result<()> {
    for (position, Fetch { name, buffer }) in fetches.iter().enumerate() {
        let Some(written) = buffer.as_ref().map(OutputBuffer::addresses) else { continue };
        let overlaps = |other: &Range<usize>| written.start.max(other.start) < written.end.min(other.end);
        for input in inputs {
            let Feed::Tensor(tensor) = &input.feed else { continue };
            let is_very_memory = tensor.addresses() == written;
            if overlaps(&tensor.addresses()) && !(in_place && is_very_memory) {
                let remedy =
                    if is_very_memory { "; to update that in place, set EBB_RUN_IN_PLACE" } else { "" };
                bail!(
                    InvalidArgument,
                    "the buffer of output {name:?} overlaps the memory of {:?}{remedy}",
                    input.name
                );
            }
        }
        let is_overlapped =
            |other: &&Fetch| other.buffer.as_ref().is_some_and(|other| overlaps(&other.addresses()));
        if let Some(other) = fetches[..position].iter().find(is_overlapped) {
            bail!(InvalidArgument, "the buffer of output {name:?} overlaps the memory of {:?}", other.name);
        }
    }
    Ok(())
}

fn check_buffer(port: &Port, buffer: &OutputBuffer) -> Result<()> {
    let Port { name, value_type } = port;
    let layout = buffer.layout();
    if layout.dtype == EBB_STRING || !admits(value_type, layout) {
        let note = if layout.dtype == EBB_STRING { ", and a buffer cannot hold strings" } else { "" };
        bail!(
            InvalidArgument,
            "output {name:?}: the model gives {value_type}, but the buffer is {layout}{note}"
        );
    }
    Ok(())
}

/// Checks `fetches` against `ports`, and gives the index of the port of each.
pub fn check_outputs(ports: &[Port], fetches: &[Fetch]) -> Result<Few<usize>> {
    let mut chosen = Few::new();
    for (position, Fetch { name, buffer }) in fetches.iter().enumerate() {
        let port = find(ports, name, position, "output")?;
        if chosen.contains(&port) {
            bail!(InvalidArgument, "output {name:?} is chosen twice");
        }
        chosen.push(port);
        if let Some(buffer) = buffer {
            check_buffer(&ports[port], buffer)?;
        }
    }
    Ok(chosen)
}
