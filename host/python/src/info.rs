//! A model's description, as the dictionaries that `ebb/_native.pyi` declares.

use ebb_host::{Dimension, ModelInfo, Port, ValueType};
use pyo3::prelude::*;
use std::collections::BTreeMap;

#[derive(IntoPyObject)]
pub struct Info<'a> {
    inputs: Vec<(&'a str, Type<'a>)>,
    overridable: Vec<(&'a str, Type<'a>)>,
    outputs: Vec<(&'a str, Type<'a>)>,
    producer: &'a str,
    graph_name: &'a str,
    graph_description: &'a str,
    domain: &'a str,
    description: &'a str,
    version: i64,
    metadata: &'a BTreeMap<String, String>,
    providers: &'a [String],
    snapshot: bool,
    prepared: bool,
}

/// A type from the outside in: a sequence of tensors is the sequence's layer, and then the tensor's.
type Type<'a> = Vec<Layer<'a>>;

#[derive(IntoPyObject)]
struct Layer<'a> {
    kind: &'static str,
    /// Of a tensor's elements or a map's keys, and otherwise 0.
    element_type: i32,
    shape: Vec<Option<Size<'a>>>,
}

#[derive(IntoPyObject)]
enum Size<'a> {
    Fixed(usize),
    Named(&'a str),
}

fn size_of(dimension: &Dimension) -> Option<Size<'_>> {
    match dimension {
        Dimension::Fixed(size) => Some(Size::Fixed(*size)),
        Dimension::Named(name) => Some(Size::Named(name)),
        Dimension::Free => None,
    }
}

fn type_of(declared: &ValueType) -> Type<'_> {
    let around = |kind, element_type, inner| {
        let layer = Layer { kind, element_type, shape: Vec::new() };
        [layer].into_iter().chain(type_of(inner)).collect()
    };
    match declared {
        ValueType::Tensor { dtype, shape } => {
            let shape = shape.iter().flatten().map(size_of).collect();
            vec![Layer { kind: "tensor", element_type: dtype.code(), shape }]
        }
        ValueType::Sequence(element) => around("seq", 0, element),
        ValueType::Optional(content) => around("optional", 0, content),
        ValueType::Map { key, value } => around("map", key.code(), value),
        _ => vec![Layer { kind: "opaque", element_type: 0, shape: Vec::new() }],
    }
}

pub fn describe(info: &ModelInfo) -> Info<'_> {
    fn ports(ports: &[Port]) -> Vec<(&str, Type<'_>)> {
        ports.iter().map(|port| (&*port.name, type_of(&port.value_type))).collect()
    }
    Info {
        inputs: ports(&info.inputs),
        overridable: ports(&info.overridable),
        outputs: ports(&info.outputs),
        producer: &info.producer,
        graph_name: &info.graph_name,
        graph_description: &info.graph_description,
        domain: &info.domain,
        description: &info.description,
        version: info.version,
        metadata: &info.metadata,
        providers: &info.providers,
        snapshot: info.snapshot,
        prepared: info.prepared,
    }
}
