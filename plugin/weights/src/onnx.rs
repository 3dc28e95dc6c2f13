//! The numbers of `onnx.proto`: a module for each message, and a constant for each field that is used.

pub mod model {
    pub const IR_VERSION: u64 = 1;
    pub const GRAPH: u64 = 7;
    pub const OPSET_IMPORT: u64 = 8;
    pub const FUNCTIONS: u64 = 25;
}

pub mod opset {
    pub const DOMAIN: u64 = 1;
    pub const VERSION: u64 = 2;
}

pub mod function {
    pub const NAME: u64 = 1;
    pub const NODE: u64 = 7;
    pub const DOMAIN: u64 = 10;
    pub const ATTRIBUTE_PROTO: u64 = 11;
    pub const OVERLOAD: u64 = 13;
}

pub mod graph {
    pub const NODE: u64 = 1;
    pub const NAME: u64 = 2;
    pub const INITIALIZER: u64 = 5;
    pub const INPUT: u64 = 11;
    pub const OUTPUT: u64 = 12;
    pub const SPARSE_INITIALIZER: u64 = 15;

    /// The levels of messages from a graph to a subgraph: a node, an attribute and the graph.
    pub const NESTING: usize = 3;
}

pub mod node {
    pub const INPUT: u64 = 1;
    pub const OUTPUT: u64 = 2;
    pub const OP_TYPE: u64 = 4;
    pub const ATTRIBUTE: u64 = 5;
    pub const DOMAIN: u64 = 7;
    pub const OVERLOAD: u64 = 8;
}

pub mod attribute {
    pub const NAME: u64 = 1;
    pub const INT: u64 = 3;
    pub const TENSOR: u64 = 5;
    pub const GRAPH: u64 = 6;
    pub const INTS: u64 = 8;
    pub const STRINGS: u64 = 9;
    pub const TENSORS: u64 = 10;
    pub const GRAPHS: u64 = 11;
    pub const TYPE: u64 = 20;
    pub const REFERENCE: u64 = 21;
    pub const SPARSE_TENSOR: u64 = 22;
    pub const SPARSE_TENSORS: u64 = 23;

    /// A value of `TYPE`.
    pub const TYPE_IS_INT: u64 = 2;
}

pub mod sparse_tensor {
    pub const VALUES: u64 = 1;
    pub const INDICES: u64 = 2;
}

pub mod tensor {
    pub const DIMS: u64 = 1;
    pub const DATA_TYPE: u64 = 2;
    pub const FLOAT_DATA: u64 = 4;
    pub const INT32_DATA: u64 = 5;
    pub const STRING_DATA: u64 = 6;
    pub const INT64_DATA: u64 = 7;
    pub const NAME: u64 = 8;
    pub const RAW_DATA: u64 = 9;
    pub const DOUBLE_DATA: u64 = 10;
    pub const UINT64_DATA: u64 = 11;
    pub const EXTERNAL_DATA: u64 = 13;
    pub const DATA_LOCATION: u64 = 14;

    /// A value of `DATA_LOCATION`.
    pub const LOCATION_IS_EXTERNAL: u64 = 1;
}

/// The values of `tensor::DATA_TYPE`.
pub mod data_type {
    pub const FLOAT: u64 = 1;
    pub const INT32: u64 = 6;
    pub const INT64: u64 = 7;
    pub const STRING: u64 = 8;
    pub const DOUBLE: u64 = 11;
    pub const COMPLEX64: u64 = 14;
    pub const COMPLEX128: u64 = 15;
}

/// `StringStringEntryProto`
pub mod entry {
    pub const KEY: u64 = 1;
    pub const VALUE: u64 = 2;
}

pub mod value_info {
    pub const NAME: u64 = 1;
    pub const TYPE: u64 = 2;
}

/// `TypeProto`
pub mod value_type {
    pub const TENSOR: u64 = 1;
    pub const SEQUENCE: u64 = 4;
    pub const MAP: u64 = 5;
    pub const OPTIONAL: u64 = 9;
    /// In a tensor, a sequence and an optional.
    pub const ELEMENT_TYPE: u64 = 1;
    /// In a tensor.
    pub const SHAPE: u64 = 2;
    /// In a map.
    pub const VALUE_TYPE: u64 = 2;
}

/// `TensorShapeProto`
pub mod shape {
    pub const DIMENSION: u64 = 1;
    /// In a dimension.
    pub const DIMENSION_NAME: u64 = 2;
}

/// The attribute that fixes the sequence of a random operator.
pub const SEED: &[u8] = b"seed";
