//! ONNX's `.pb` test data: a `TensorProto`, `SequenceProto`, `MapProto` or `OptionalProto`.
//!
//! The bytes do not say which of these they are, so the model's type does. Inner messages are declared as
//! bytes and decoded by the same rule, which bounds the nesting by the model's own.

use ebb_host::{DType, ValueType};
use prost::Message;
use prost::bytes::Bytes;

use crate::data::{Array, Data, Element, Expected, Scalar};
use crate::error::{Failure, Result, refuse};

#[derive(Message)]
pub(super) struct TensorProto {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub string_data: Vec<Vec<u8>>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", optional, tag = "9")]
    pub raw_data: Option<Vec<u8>>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

/// `SequenceProto` and `OptionalProto`, which number their fields alike.
#[derive(Message)]
struct Container {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    tensors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    sequences: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    maps: Vec<Bytes>,
}

#[derive(Message)]
struct MapProto {
    #[prost(int64, repeated, tag = "3")]
    keys: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "4")]
    string_keys: Vec<Vec<u8>>,
    #[prost(message, optional, tag = "5")]
    values: Option<Container>,
}

fn decode<M: Message + Default>(bytes: &[u8], kind: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Failure::input(format!("it is not an ONNX {kind}: {error}")))
}

/// Whether the first byte is the key of a `TensorProto`'s first or second field. No text starts with either.
pub fn starts_like_a_tensor(bytes: &[u8]) -> bool {
    // A key is the field's number, and then three bits that are zero for an integer.
    const DIMS: u8 = 1 << 3;
    const DATA_TYPE: u8 = 2 << 3;
    matches!(bytes, [DIMS | DATA_TYPE, ..])
}

/// The name that the file gives its value; empty if it has none.
pub fn name(bytes: &[u8]) -> String {
    let tensor = TensorProto::decode(bytes).ok().map(|tensor| tensor.name).filter(|name| !name.is_empty());
    tensor.or_else(|| Some(Container::decode(bytes).ok()?.name)).unwrap_or_default()
}

/// Reads the kind of value that `declared` is.
pub fn read(bytes: &[u8], declared: &ValueType) -> Result<Data> {
    let items = |kind, item| -> Result<Vec<Data>> {
        let Container { tensors, sequences, maps, .. } = decode(bytes, kind)?;
        tensors.iter().chain(&sequences).chain(&maps).map(|bytes| read(bytes, item)).collect()
    };
    Ok(match declared {
        ValueType::Sequence(item) => Data::Sequence(items("SequenceProto", item)?),
        ValueType::Optional(content) => {
            // A present optional is often saved as its bare content.
            let wrapped = items("OptionalProto", content).map(|mut items| items.pop().unwrap_or(Data::None));
            wrapped.or_else(|failure| read(bytes, content).map_err(|_| failure))?
        }
        ValueType::Map { value, .. } => {
            read_map(decode(bytes, "MapProto")?, Expected::tensor(value)?.element)?
        }
        _ => Data::Tensor(read_tensor(bytes)?),
    })
}

fn read_map(map: MapProto, element: Element) -> Result<Data> {
    let keys = if map.string_keys.is_empty() {
        Array::from_values(
            Element::INT64,
            vec![map.keys.len()],
            map.keys.iter().map(|&key| Scalar::Int(key.into())),
        )?
    } else {
        Array::from_values(
            Element::STRING,
            vec![map.string_keys.len()],
            map.string_keys.into_iter().map(Scalar::Text),
        )?
    };
    let mut values = Array::empty(element);
    for tensor in map.values.unwrap_or_default().tensors {
        for value in read_tensor(&tensor)?.values() {
            values.push(value)?;
        }
    }
    let values = values.reshape(keys.shape().into())?;
    Ok(Data::Map(keys, values))
}

pub fn read_tensor(bytes: &[u8]) -> Result<Array> {
    let tensor: TensorProto = decode(bytes, "TensorProto")?;
    let Some(element) = DType::from_code(tensor.data_type).map(Element) else {
        refuse!("it is not an ONNX TensorProto: {} is no element type", tensor.data_type)
    };
    let Ok(shape) = tensor.dims.iter().map(|&size| usize::try_from(size)).collect() else {
        refuse!("its shape {:?} has a negative size", tensor.dims)
    };
    if tensor.data_location != 0 {
        refuse!("its data is in another file; save the tensor with its data inside");
    }
    // Narrow types keep their bits, already packed, in the low bytes of a wider integer.
    let size = element.bits().div_ceil(8);
    let bytes = match (element.part().0, tensor.raw_data) {
        (DType::String, _) => {
            return Array::from_values(element, shape, tensor.string_data.into_iter().map(Scalar::Text));
        }
        (_, Some(raw)) => raw,
        (DType::Float32, _) => tensor.float_data.into_iter().flat_map(f32::to_le_bytes).collect(),
        (DType::Float64, _) => tensor.double_data.into_iter().flat_map(f64::to_le_bytes).collect(),
        (DType::Int64, _) => tensor.int64_data.into_iter().flat_map(i64::to_le_bytes).collect(),
        (DType::Uint32 | DType::Uint64, _) => {
            tensor.uint64_data.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect()
        }
        _ => tensor.int32_data.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect(),
    };
    Array::from_bytes(element, shape, bytes)
}
