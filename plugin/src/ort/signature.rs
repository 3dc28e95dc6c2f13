//! What a session says about its model: inputs, outputs and metadata.

use super::tensor::{describe_tensor, from_runtime};
use super::value::kind_of;
use super::{Runtime, Session, copy_text};
use crate::error::Result;
use ebb_ffi::*;
use ort_sys::{OrtTensorTypeAndShapeInfo, OrtTypeInfo};
use std::ffi::CString;
use std::{fmt, ptr};

#[derive(Default)]
pub struct Type {
    /// `EBB_KIND_TENSOR` and so on.
    pub kind: u32,
    /// A tensor's element type, or a map's key type.
    pub dtype: i32,
    /// `None` if any rank is allowed; -1 for a free dimension.
    pub shape: Option<Vec<i64>>,
    pub dimension_names: Vec<CString>,
    pub element: Option<Box<Type>>,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = element_type(self.dtype).map_or("unknown", |(name, _)| name);
        match (self.kind, &self.element, &self.shape) {
            (EBB_KIND_TENSOR, _, None) => write!(out, "{dtype} of any shape"),
            (EBB_KIND_TENSOR, _, Some(shape)) => {
                let dimensions = shape.iter().zip(&self.dimension_names).map(|(&size, name)| match size {
                    0.. => size.to_string(),
                    _ if name.is_empty() => "?".into(),
                    _ => name.to_string_lossy().into_owned(),
                });
                out.write_str(&describe_tensor(self.dtype, dimensions))
            }
            (EBB_KIND_SEQUENCE, Some(element), _) => write!(out, "a sequence of {element}"),
            (EBB_KIND_MAP, Some(element), _) => write!(out, "a map from {dtype} to {element}"),
            (EBB_KIND_OPTIONAL, Some(element), _) => write!(out, "an optional {element}"),
            _ => out.write_str("a sparse or opaque value"),
        }
    }
}

pub struct Port {
    pub name: CString,
    pub value_type: Type,
}

pub struct Metadata {
    pub producer: CString,
    pub graph_name: CString,
    pub domain: CString,
    pub description: CString,
    pub version: i64,
    /// Sorted by key.
    pub custom: Vec<(CString, CString)>,
}

impl Runtime {
    /// The element type as the runtime numbers it, and the shape.
    ///
    /// # Safety
    /// The thread is inside, and `info` is live.
    pub(super) unsafe fn type_and_shape(
        &self,
        info: *const OrtTensorTypeAndShapeInfo,
    ) -> Result<(i32, Vec<i64>)> {
        // SAFETY: the caller's promise; `shape` has the length given.
        unsafe {
            let mut shape = vec![0; get!(self, GetDimensionsCount(info))?];
            call!(self, GetDimensions(info, shape.as_mut_ptr(), shape.len()))?;
            Ok((get_number!(self, GetTensorElementType(info))?, shape))
        }
    }

    /// # Safety
    /// The thread is inside, and `info` is live.
    unsafe fn read_type(&self, info: *const OrtTypeInfo) -> Result<Type> {
        // SAFETY: each cast is to the kind that the runtime has just named, and borrows from `info`.
        unsafe {
            let mut read =
                Type { kind: kind_of(get_number!(self, GetOnnxTypeFromTypeInfo(info))?), ..Type::default() };
            let element = match read.kind {
                EBB_KIND_TENSOR => {
                    let tensor = get!(self, CastTypeInfoToTensorInfo(info))?;
                    let (dtype, shape) = self.type_and_shape(tensor)?;
                    let mut names = vec![ptr::null(); shape.len()];
                    call!(self, GetSymbolicDimensions(tensor, names.as_mut_ptr(), names.len()))?;
                    read.dtype = from_runtime(dtype);
                    read.dimension_names = names.into_iter().map(|name| copy_text(name)).collect();
                    read.shape =
                        (self.minor < 24 || api!(self, TensorTypeAndShape_HasShape)(tensor)).then_some(shape);
                    return Ok(read);
                }
                EBB_KIND_SEQUENCE => {
                    let sequence = get!(self, CastTypeInfoToSequenceTypeInfo(info))?;
                    own!(self, GetSequenceElementType(sequence), ReleaseTypeInfo)?
                }
                EBB_KIND_MAP => {
                    let map = get!(self, CastTypeInfoToMapTypeInfo(info))?;
                    read.dtype = from_runtime(get_number!(self, GetMapKeyType(map))?);
                    own!(self, GetMapValueType(map), ReleaseTypeInfo)?
                }
                EBB_KIND_OPTIONAL => {
                    let optional = get!(self, CastTypeInfoToOptionalTypeInfo(info))?;
                    own!(self, GetOptionalContainedTypeInfo(optional), ReleaseTypeInfo)?
                }
                _ => return Ok(read),
            };
            read.element = Some(Box::new(self.read_type(element.0)?));
            Ok(read)
        }
    }
}

macro_rules! ports {
    ($(#[$doc:meta])* $method:ident: $count:ident, $name:ident, $type_info:ident) => {
        $(#[$doc])*
        pub fn $method(&self) -> Result<Vec<Port>> {
            let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
            // SAFETY: the thread is inside, and each index is below the count.
            unsafe {
                let port = |index| {
                    let info = own!(runtime, $type_info(self.raw, index), ReleaseTypeInfo)?;
                    let name = runtime.take_text(get!(runtime, $name(self.raw, index, runtime.allocator))?);
                    Ok(Port { name, value_type: runtime.read_type(info.0)? })
                };
                (0..get!(runtime, $count(self.raw))?).map(port).collect()
            }
        }
    };
}

impl Session {
    ports!(inputs: SessionGetInputCount, SessionGetInputName, SessionGetInputTypeInfo);
    ports!(outputs: SessionGetOutputCount, SessionGetOutputName, SessionGetOutputTypeInfo);
    ports!(
        /// Inputs that have a default.
        overridable: SessionGetOverridableInitializerCount,
        SessionGetOverridableInitializerName,
        SessionGetOverridableInitializerTypeInfo
    );

    pub fn metadata(&self) -> Result<Metadata> {
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        let allocator = runtime.allocator;
        // SAFETY: the thread is inside, and every string and the list of keys are freed once.
        unsafe {
            let owned = own!(runtime, SessionGetModelMetadata(self.raw), ReleaseModelMetadata)?;
            let (metadata, mut keys) = (owned.0, ptr::null_mut());
            let count =
                get!(runtime, ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &raw mut keys))?;
            let names: Vec<_> =
                (0..count as usize).map(|index| runtime.take_text(*keys.add(index))).collect();
            runtime.free(keys);
            let pair = |key: CString| {
                let value =
                    get!(runtime, ModelMetadataLookupCustomMetadataMap(metadata, allocator, key.as_ptr()))?;
                Ok((key, runtime.take_text(value)))
            };
            let mut custom = names.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
            custom.sort();
            Ok(Metadata {
                producer: runtime
                    .take_text(get!(runtime, ModelMetadataGetProducerName(metadata, allocator))?),
                graph_name: runtime.take_text(get!(runtime, ModelMetadataGetGraphName(metadata, allocator))?),
                domain: runtime.take_text(get!(runtime, ModelMetadataGetDomain(metadata, allocator))?),
                description: runtime
                    .take_text(get!(runtime, ModelMetadataGetDescription(metadata, allocator))?),
                version: get!(runtime, ModelMetadataGetVersion(metadata))?,
                custom,
            })
        }
    }
}
