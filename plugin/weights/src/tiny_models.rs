//! Models that Ebb writes itself, to have the runtime do what its API has no call for.

use crate::onnx::{attribute, data_type, graph, model, node, opset, value_info, value_type};
use crate::wire::{bytes, number};

/// A model with no inputs, whose one output, `output`, is an empty sequence of tensors of `data_type`.
pub fn empty_sequence_model(output: &[u8], data_type: u64) -> Vec<u8> {
    let attribute = [
        bytes(attribute::NAME, b"dtype"),
        number(attribute::INT, data_type),
        number(attribute::TYPE, attribute::TYPE_IS_INT),
    ];
    let node = [
        bytes(node::OUTPUT, output),
        bytes(node::OP_TYPE, b"SequenceEmpty"),
        bytes(node::ATTRIBUTE, &attribute.concat()),
    ];
    let tensor_type = bytes(value_type::TENSOR, &number(value_type::ELEMENT_TYPE, data_type));
    let sequence_type = bytes(value_type::SEQUENCE, &bytes(value_type::ELEMENT_TYPE, &tensor_type));
    let output = [bytes(value_info::NAME, output), bytes(value_info::TYPE, &sequence_type)];
    let graph = [
        bytes(graph::NODE, &node.concat()),
        bytes(graph::NAME, b"empty"),
        bytes(graph::OUTPUT, &output.concat()),
    ];
    model_of(&graph.concat())
}

/// A model whose one output is a copy of its one input, a tensor of `data_type` and of any shape.
pub fn identity_model(input: &[u8], output: &[u8], data_type: u64) -> Vec<u8> {
    let node = [bytes(node::INPUT, input), bytes(node::OUTPUT, output), bytes(node::OP_TYPE, b"Identity")];
    let graph = [
        bytes(graph::NODE, &node.concat()),
        bytes(graph::NAME, b"identity"),
        bytes(graph::INPUT, &tensor_port(input, data_type)),
        bytes(graph::OUTPUT, &tensor_port(output, data_type)),
    ];
    model_of(&graph.concat())
}

/// A model with no node.
pub fn idle_model() -> Vec<u8> {
    let port = tensor_port(b"x", data_type::FLOAT);
    model_of(&[bytes(graph::NAME, b"idle"), bytes(graph::INPUT, &port), bytes(graph::OUTPUT, &port)].concat())
}

fn tensor_port(name: &[u8], data_type: u64) -> Vec<u8> {
    let tensor_type = bytes(value_type::TENSOR, &number(value_type::ELEMENT_TYPE, data_type));
    [bytes(value_info::NAME, name), bytes(value_info::TYPE, &tensor_type)].concat()
}

/// A model that every supported runtime reads, around the fields of a graph.
pub fn model_of(graph: &[u8]) -> Vec<u8> {
    const IR_VERSION: u64 = 8;
    const OPSET: u64 = 17;
    let opset = number(opset::VERSION, OPSET);
    [number(model::IR_VERSION, IR_VERSION), bytes(model::GRAPH, graph), bytes(model::OPSET_IMPORT, &opset)]
        .concat()
}
