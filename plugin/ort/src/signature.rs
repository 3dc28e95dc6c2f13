//! What a session says about its model: the types of its inputs and outputs, and its metadata.

use crate::api::{Api, Owned, copy_text};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::types::{OwnedLayout, dtype_from_runtime, dtype_name, kind_from_runtime};
use ebb_ffi::*;
use ort_sys::{OrtModelMetadata, OrtTypeInfo};
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::{fmt, ptr};

/// The declared type of a value.
#[derive(Default, Serialize, Deserialize)]
pub struct Type {
    /// `EBB_KIND_TENSOR` and so on.
    pub kind: u32,
    /// A tensor's element type, or a map's key type.
    pub dtype: i32,
    /// A tensor's shape, with -1 for a free dimension. `None` if any rank is allowed.
    pub shape: Option<Vec<i64>>,
    /// One for each dimension; empty where it has none.
    pub dimension_names: Vec<CString>,
    /// What a sequence, a map or an optional holds.
    pub element: Option<Box<Type>>,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = dtype_name(self.dtype);
        match (self.kind, &self.element, &self.shape) {
            (EBB_KIND_TENSOR, _, None) => write!(out, "{dtype} of any shape"),
            (EBB_KIND_TENSOR, _, Some(shape)) => {
                let dimensions = shape.iter().zip(&self.dimension_names).map(|(&size, name)| match size {
                    0.. => size.to_string(),
                    _ if name.is_empty() => "?".into(),
                    _ => name.to_string_lossy().into_owned(),
                });
                write!(out, "{dtype}[{}]", dimensions.collect::<Vec<_>>().join(", "))
            }
            (EBB_KIND_SEQUENCE, Some(element), _) => write!(out, "a sequence of {element}"),
            (EBB_KIND_MAP, Some(element), _) => write!(out, "a map from {dtype} to {element}"),
            (EBB_KIND_OPTIONAL, Some(element), _) => write!(out, "an optional {element}"),
            _ => out.write_str("a sparse or opaque value"),
        }
    }
}

/// An input or an output of a model.
#[derive(Serialize, Deserialize)]
pub struct Port {
    /// Its name in the graph.
    pub name: CString,
    /// What the model declares for it.
    pub value_type: Type,
}

/// What a model says about itself. The fields have the names that ONNX gives them.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Metadata {
    pub producer: CString,
    pub graph_name: CString,
    pub graph_description: CString,
    pub domain: CString,
    pub description: CString,
    pub version: i64,
    /// Keys and values, sorted by key.
    pub custom: Vec<(CString, CString)>,
}

pub fn read_type(runtime: &Runtime, api: Api, info: &Owned<OrtTypeInfo>) -> Result<Type> {
    // SAFETY: the description is live.
    let kind = kind_from_runtime(unsafe { get_number!(api, GetOnnxTypeFromTypeInfo(info.get())) }?);
    let mut read = Type { kind, ..Type::default() };
    let element = match kind {
        // SAFETY: it describes a tensor.
        EBB_KIND_TENSOR => return unsafe { read_tensor_type(runtime, api, info) },
        // SAFETY: it describes a sequence, and the cast borrows from it.
        EBB_KIND_SEQUENCE => unsafe {
            let sequence = get!(api, CastTypeInfoToSequenceTypeInfo(info.get()))?;
            own!(api, GetSequenceElementType(sequence), ReleaseTypeInfo)?
        },
        // SAFETY: it describes a map, and the cast borrows from it.
        EBB_KIND_MAP => unsafe {
            let map = get!(api, CastTypeInfoToMapTypeInfo(info.get()))?;
            read.dtype = dtype_from_runtime(get_number!(api, GetMapKeyType(map))?);
            own!(api, GetMapValueType(map), ReleaseTypeInfo)?
        },
        // SAFETY: it describes an optional, and the cast borrows from it.
        EBB_KIND_OPTIONAL => unsafe {
            let optional = get!(api, CastTypeInfoToOptionalTypeInfo(info.get()))?;
            own!(api, GetOptionalContainedTypeInfo(optional), ReleaseTypeInfo)?
        },
        _ => return Ok(read),
    };
    read.element = Some(Box::new(read_type(runtime, api, &element)?));
    Ok(read)
}

/// # Safety
/// `info` describes a tensor.
unsafe fn read_tensor_type(runtime: &Runtime, api: Api, info: &Owned<OrtTypeInfo>) -> Result<Type> {
    // SAFETY: it describes a tensor, and the cast borrows from it.
    let tensor = unsafe { get!(api, CastTypeInfoToTensorInfo(info.get())) }?;
    // SAFETY: the cast is live for as long as `info` is.
    let layout = unsafe { OwnedLayout::read(api, tensor) }?;
    let mut names = vec![ptr::null(); layout.shape.len()];
    // SAFETY: `names` has the length given, and is filled with C strings that borrow from `info`.
    let dimension_names = unsafe {
        call!(api, GetSymbolicDimensions(tensor, names.as_mut_ptr(), names.len()))?;
        names.into_iter().map(|name| copy_text(name)).collect()
    };
    // SAFETY: the table has the entry from 1.24 on.
    let has_shape =
        !runtime.is_at_least(24) || unsafe { function!(api.table(), TensorTypeAndShape_HasShape)(tensor) };
    let shape = has_shape.then(|| layout.shape.into_vec());
    Ok(Type { kind: EBB_KIND_TENSOR, dtype: layout.dtype, shape, dimension_names, element: None })
}

pub fn read_metadata(runtime: &Runtime, api: Api, metadata: &Owned<OrtModelMetadata>) -> Result<Metadata> {
    macro_rules! text {
        ($name:ident $(, $key:expr)?) => {
            // SAFETY: the metadata is live, and the answer is a C string from the default allocator.
            unsafe { runtime.take_text(api, get!(api, $name(metadata.get(), runtime.default_allocator() $(, $key)?))?) }
        };
    }
    let mut custom = Vec::new();
    for key in read_custom_keys(runtime, api, metadata)? {
        let value = text!(ModelMetadataLookupCustomMetadataMap, key.as_ptr());
        custom.push((key, value));
    }
    custom.sort();
    Ok(Metadata {
        producer: text!(ModelMetadataGetProducerName),
        graph_name: text!(ModelMetadataGetGraphName),
        graph_description: text!(ModelMetadataGetGraphDescription),
        domain: text!(ModelMetadataGetDomain),
        description: text!(ModelMetadataGetDescription),
        // SAFETY: the metadata is live.
        version: unsafe { get!(api, ModelMetadataGetVersion(metadata.get())) }?,
        custom,
    })
}

fn read_custom_keys(runtime: &Runtime, api: Api, metadata: &Owned<OrtModelMetadata>) -> Result<Vec<CString>> {
    let allocator = runtime.default_allocator();
    let mut list = ptr::null_mut();
    // SAFETY: the list has `count` C strings. It and they are from the default allocator, and are freed once.
    unsafe {
        let count =
            get!(api, ModelMetadataGetCustomMetadataMapKeys(metadata.get(), allocator, &raw mut list))?;
        let keys = (0..count as usize).map(|index| runtime.take_text(api, *list.add(index))).collect();
        runtime.free(api, list);
        Ok(keys)
    }
}
