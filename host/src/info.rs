//! Descriptions of engines and models. They are copies, so they outlive the plugin.

use crate::{DType, raw};
use ebb_ffi::*;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// About an engine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineInfo {
    /// Ebb's version.
    pub plugin_version: String,
    /// ONNX Runtime's version.
    pub runtime_version: String,
    /// ONNX Runtime's file.
    pub runtime_path: PathBuf,
    /// Each model's default number of threads, the caller included.
    pub threads: u32,
    /// The runtime, then its private dependencies.
    pub modules: Vec<Module>,
}

/// A library that an engine linked privately. Crash reporters need these, since the system linker does not
/// know of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Module {
    /// The file.
    pub path: PathBuf,
    /// The GNU build id in hexadecimal; empty if the file has none.
    pub build_id: String,
    /// An address in memory, less this, is the address in the file.
    pub base: u64,
    /// The bytes from `base` to the module's end.
    pub size: u64,
}

/// About a model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The inputs. Initializers that a run may override are accepted too, but not listed.
    pub inputs: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// The program that wrote the model.
    pub producer: String,
    /// The graph's name.
    pub graph_name: String,
    /// The model's domain.
    pub domain: String,
    /// The model's description.
    pub description: String,
    /// The model's own version number.
    pub version: i64,
    /// The version of each operator set that it imports. The default domain is "ai.onnx".
    pub opsets: BTreeMap<String, i64>,
    /// Its custom keys.
    pub metadata: BTreeMap<String, String>,
    /// Whether it was loaded from a prepared entry in the cache.
    pub prepared: bool,
}

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its type.
    pub value_type: ValueType,
}

/// The type that a model declares. It displays as, for example, `float32[batch, 4]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueType {
    /// A dense tensor.
    Tensor {
        /// The element type.
        dtype: DType,
        /// `None` if any rank is allowed. Runtimes before 1.24 report that as a scalar.
        shape: Option<Vec<Dimension>>,
    },
    /// A sequence of this.
    Sequence(Box<ValueType>),
    /// A map.
    Map {
        /// The type of its keys.
        key: DType,
        /// The type of its values.
        value: Box<ValueType>,
    },
    /// This, or nothing.
    Optional(Box<ValueType>),
    /// A sparse tensor, an opaque type, or one that only a newer host knows.
    Other,
}

/// One dimension of a declared shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Always this size.
    Fixed(usize),
    /// Free, with a symbolic name.
    Named(String),
    /// Free, with no name.
    Free,
}

impl EngineInfo {
    /// # Safety
    /// The report's pointers are valid.
    pub(crate) unsafe fn from_raw(info: &ebb_engine_info) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let module = |m: &ebb_module| Module {
                path: raw::path(m.path),
                build_id: raw::text(m.build_id),
                base: m.base,
                size: m.size,
            };
            Self {
                plugin_version: raw::text(info.plugin_version),
                runtime_version: raw::text(info.runtime_version),
                runtime_path: raw::path(info.runtime_path),
                threads: info.threads,
                modules: raw::slice(info.modules, info.module_count).iter().map(module).collect(),
            }
        }
    }
}

impl ModelInfo {
    /// The input of this name.
    pub fn input(&self, name: &str) -> Option<&Port> {
        self.inputs.iter().find(|port| port.name == name)
    }

    /// The output of this name.
    pub fn output(&self, name: &str) -> Option<&Port> {
        self.outputs.iter().find(|port| port.name == name)
    }

    /// # Safety
    /// The report's pointers are valid.
    pub(crate) unsafe fn from_raw(info: &ebb_model_info) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let port = |p: &ebb_port| Port {
                name: raw::text(p.name),
                value_type: ValueType::from_raw(p.value_type),
            };
            let opset = |opset: &ebb_number| (raw::text(opset.name), opset.value);
            let pair = |pair: &ebb_pair| (raw::text(pair.key), raw::text(pair.value));
            Self {
                inputs: raw::slice(info.inputs, info.input_count).iter().map(port).collect(),
                outputs: raw::slice(info.outputs, info.output_count).iter().map(port).collect(),
                producer: raw::text(info.producer),
                graph_name: raw::text(info.graph_name),
                domain: raw::text(info.domain),
                description: raw::text(info.description),
                version: info.version,
                opsets: raw::slice(info.opsets, info.opset_count).iter().map(opset).collect(),
                metadata: raw::slice(info.metadata, info.metadata_count).iter().map(pair).collect(),
                prepared: info.prepared != 0,
            }
        }
    }
}

impl ValueType {
    /// # Safety
    /// `pointer` is null, or a type whose pointers are valid.
    unsafe fn from_raw(pointer: *const ebb_type) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(declared) = pointer.as_ref() else { return Self::Other };
            let element = || Box::new(Self::from_raw(declared.element));
            let dimension = |(&size, &name)| match (usize::try_from(size), raw::text(name)) {
                (Ok(size), _) => Dimension::Fixed(size),
                (_, name) if name.is_empty() => Dimension::Free,
                (_, name) => Dimension::Named(name),
            };
            let shape = |rank| {
                let names = raw::slice(declared.dimension_names, rank);
                raw::slice(declared.shape, rank).iter().zip(names).map(dimension).collect()
            };
            match (declared.kind, DType::from_code(declared.dtype)) {
                (EBB_KIND_TENSOR, Some(dtype)) => {
                    Self::Tensor { dtype, shape: usize::try_from(declared.rank).ok().map(shape) }
                }
                (EBB_KIND_MAP, Some(key)) => Self::Map { key, value: element() },
                (EBB_KIND_SEQUENCE, _) => Self::Sequence(element()),
                (EBB_KIND_OPTIONAL, _) => Self::Optional(element()),
                _ => Self::Other,
            }
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor { dtype, shape: None } => write!(f, "{dtype}[...]"),
            Self::Tensor { dtype, shape: Some(shape) } => {
                let sizes: Vec<_> = shape.iter().map(Dimension::to_string).collect();
                write!(f, "{dtype}[{}]", sizes.join(", "))
            }
            Self::Sequence(element) => write!(f, "sequence<{element}>"),
            // A map's values are scalars, whatever shape is declared.
            Self::Map { key, value } => match &**value {
                Self::Tensor { dtype, .. } => write!(f, "map<{key}, {dtype}>"),
                other => write!(f, "map<{key}, {other}>"),
            },
            Self::Optional(element) => write!(f, "optional<{element}>"),
            Self::Other => f.write_str("other"),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => f.pad(name),
            Self::Free => f.pad("?"),
        }
    }
}
