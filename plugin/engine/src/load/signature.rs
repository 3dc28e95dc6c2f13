//! Holds a session's ports against what the model declares and what the caller asked for.

use super::options::Dimension;
use crate::ports::listed;
use ebb_ort::{Port, Runtime, Type};
use ebb_weights::Declared;

/// Runtimes before 1.24 report a tensor of any rank as a scalar. Only one that is declared so stays a scalar.
pub fn restore_unknown_ranks(runtime: &Runtime, ports: &mut [Port], declared: &Declared) {
    if runtime.is_at_least(24) {
        return;
    }
    for port in ports.iter_mut().filter(|port| !declared.ranked_ports.contains(port.name.as_bytes())) {
        innermost(&mut port.value_type).shape.take_if(|shape| shape.is_empty());
    }
}

fn innermost(of: &mut Type) -> &mut Type {
    match of.element {
        Some(ref mut element) => innermost(element),
        None => of,
    }
}

/// The runtime ignores a size that it has no use for, and says nothing.
pub fn warn_of_ignored_sizes(dimensions: &[Dimension], inputs: &[Port], declared: &Declared) {
    for &Dimension { name, .. } in dimensions {
        let is_still_free = |input: &Port| input.value_type.dimension_names.iter().any(|own| **own == *name);
        if name.is_empty() || !declared.dimensions.contains(name.to_bytes()) {
            let names = listed(declared.dimensions.iter().map(|name| String::from_utf8_lossy(name)));
            tracing::warn!(
                "the size for {name:?} is ignored: no input has a dimension of that name; the model has {names}"
            );
        } else if inputs.iter().any(is_still_free) {
            tracing::warn!(
                "the size for {name:?} is ignored: the runtime fixes dimensions only while it optimizes an ONNX model"
            );
        }
    }
}
