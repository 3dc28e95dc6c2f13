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
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub string_data: Vec<Bytes>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub raw_data: Option<Bytes>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

/// A `TensorProto`, of which only the name is decoded.
#[derive(Message)]
struct TensorName {
    #[prost(string, tag = "8")]
    name: String,
}

/// `SequenceProto` and `OptionalProto`, which number their fields alike.
#[derive(Message)]
struct Container {
    #[prost(string, optional, tag = "1")]
    name: Option<String>,
    #[prost(int32, optional, tag = "2")]
    elem_type: Option<i32>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    tensors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    sequences: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    maps: Vec<Bytes>,
}

/// The values of a container's `elem_type`.
const UNDEFINED: i32 = 0;
const TENSOR: i32 = 1;
const SEQUENCE: i32 = 3;
const MAP: i32 = 4;

#[derive(Message)]
struct MapProto {
    #[prost(int64, repeated, tag = "3")]
    keys: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "4")]
    string_keys: Vec<Vec<u8>>,
    #[prost(message, optional, tag = "5")]
    values: Option<Container>,
}

fn decode<M: Message + Default>(bytes: Bytes, kind: &str) -> Result<M> {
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
    let tensor = TensorName::decode(bytes).ok().map(|tensor| tensor.name).filter(|name| !name.is_empty());
    tensor.or_else(|| Container::decode(bytes).ok()?.name).unwrap_or_default()
}

/// Reads the kind of value that `declared` is or, with no type, a tensor.
pub fn read(bytes: Vec<u8>, declared: Option<&ValueType>) -> Result<Data> {
    match declared {
        Some(declared) => read_value(bytes.into(), declared),
        None => read_tensor(bytes.into()).map(Data::Tensor),
    }
}

fn read_value(bytes: Bytes, declared: &ValueType) -> Result<Data> {
    match declared {
        ValueType::Sequence(item) => read_sequence(bytes.clone(), item).map_err(|failure| {
            read_tensor(bytes).map_or(failure, |_| lone_tensor(declared, "SequenceProto"))
        }),
        // A present optional is often saved as its bare content.
        ValueType::Optional(content) => read_optional(bytes.clone(), content).or_else(|wrapped| {
            let bare = read_value(bytes, content);
            bare.map_err(|bare| {
                Failure::input(format!("as an OptionalProto, {wrapped}; as its content, {bare}"))
            })
        }),
        ValueType::Map { value, .. } => {
            let map: MapProto = decode(bytes.clone(), "MapProto")?;
            if map.keys.is_empty() && read_tensor(bytes).is_ok() {
                return Err(lone_tensor(declared, "MapProto"));
            }
            read_map(map, Expected::tensor(value)?.element)
        }
        _ => read_tensor(bytes).map(Data::Tensor),
    }
}

fn lone_tensor(declared: &ValueType, kind: &str) -> Failure {
    Failure::input(format!("it holds a TensorProto, and the model expects {declared}; save it as a {kind}"))
}

fn read_sequence(bytes: Bytes, item: &ValueType) -> Result<Data> {
    let items = Container::parse(bytes, "SequenceProto")?.into_values(item)?;
    items.into_iter().map(|bytes| read_value(bytes, item)).collect::<Result<_>>().map(Data::Sequence)
}

fn read_optional(bytes: Bytes, content: &ValueType) -> Result<Data> {
    let optional = Container::parse(bytes, "OptionalProto")?;
    // Only this tells an empty optional from a bare empty sequence.
    if ![UNDEFINED, elem_type_of(content)].contains(&optional.elem_type()) {
        refuse!("it is not for a {content}");
    }
    match &optional.into_values(content)?[..] {
        [] => Ok(Data::None),
        [value] => read_value(value.clone(), content),
        values => refuse!("it has {} values", values.len()),
    }
}

fn elem_type_of(declared: &ValueType) -> i32 {
    match declared {
        ValueType::Sequence(_) => SEQUENCE,
        ValueType::Map { .. } => MAP,
        _ => TENSOR,
    }
}

impl Container {
    /// Protobuf skips the fields that it does not know, so nearly any message decodes as an empty container.
    /// This refuses those.
    fn parse(bytes: Bytes, kind: &str) -> Result<Self> {
        let size = bytes.len();
        let container: Self = decode(bytes, kind)?;
        // An empty tensor may have no field but its type and its packed sizes, which decode as a name.
        let is_foreign = container.encoded_len() != size
            || container.name().contains('\0')
            || !(UNDEFINED..=MAP).contains(&container.elem_type());
        if is_foreign {
            refuse!("it is not an ONNX {kind} of tensors, sequences or maps");
        }
        Ok(container)
    }

    /// Its values, which must all be of the kind that `declared` is.
    fn into_values(self, declared: &ValueType) -> Result<Vec<Bytes>> {
        let Self { tensors, sequences, maps, .. } = self;
        let mut values = Vec::new();
        for (elem_type, name, list) in
            [(TENSOR, "tensor", tensors), (SEQUENCE, "sequence", sequences), (MAP, "map", maps)]
        {
            if elem_type == elem_type_of(declared) {
                values = list;
            } else if !list.is_empty() {
                refuse!("it holds a {name} where the model expects {declared}");
            }
        }
        Ok(values)
    }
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
        for value in read_tensor(tensor)?.values() {
            values.push(value)?;
        }
    }
    let values = values.reshape(keys.shape().into())?;
    Ok(Data::Map(keys, values))
}

fn read_tensor(bytes: Bytes) -> Result<Array> {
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
            let strings = tensor.string_data.into_iter().map(|text| Scalar::Text(text.into()));
            return Array::from_values(element, shape, strings);
        }
        (_, Some(raw)) => raw.into(),
        (DType::Float32, _) => low_bytes(tensor.float_data, size_of::<f32>(), f32::to_le_bytes),
        (DType::Float64, _) => low_bytes(tensor.double_data, size_of::<f64>(), f64::to_le_bytes),
        (DType::Int64, _) => low_bytes(tensor.int64_data, size, i64::to_le_bytes),
        (DType::Uint32 | DType::Uint64, _) => low_bytes(tensor.uint64_data, size, u64::to_le_bytes),
        _ => low_bytes(tensor.int32_data, size, i32::to_le_bytes),
    };
    Array::from_bytes(element, shape, bytes)
}

/// The first `size` bytes of each word. The words are given back as they are read, so the two never coexist.
fn low_bytes<T, const N: usize>(mut words: Vec<T>, size: usize, to_bytes: fn(T) -> [u8; N]) -> Vec<u8> {
    const WORDS_AT_A_TIME: usize = 1 << 16;
    let mut bytes = Vec::with_capacity(words.len() * size);
    words.reverse();
    while let Some(word) = words.pop() {
        bytes.extend(&to_bytes(word)[..size]);
        if words.len().is_multiple_of(WORDS_AT_A_TIME) {
            words.shrink_to_fit();
        }
    }
    bytes
}
