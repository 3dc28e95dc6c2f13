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
    /// The runtime, then its private dependencies. Those of an isolated engine are in its first helper.
    pub modules: Vec<Module>,
    /// The execution providers that the runtime and its plugin libraries offer. One may still lack its driver.
    pub providers: Vec<String>,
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
    /// The inputs, less those in [`overridable`](Self::overridable).
    pub inputs: Vec<Port>,
    /// The initializers that a run may override, by giving them as inputs.
    pub overridable: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// The program that wrote the model.
    pub producer: String,
    /// The graph's name.
    pub graph_name: String,
    /// The graph's description.
    pub graph_description: String,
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
    /// Whether it and its engine were mapped from a snapshot.
    pub snapshot: bool,
    /// The execution providers that run its nodes, best first. Before runtime 1.24, those that may.
    pub providers: Vec<String>,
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
        /// `None` if any rank is allowed.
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

/// Copies a C array of reports.
///
/// # Safety
/// Unless `count` is 0, `array` is that many elements, each of which `copy` may be called on.
unsafe fn copy_all<R, T, C: FromIterator<T>>(array: *const R, count: usize, copy: unsafe fn(&R) -> T) -> C {
    // SAFETY: the array has `count` elements, and the slice does not outlive this call.
    let elements = unsafe { raw::slice(array, count) };
    // SAFETY: the caller vouches that each element is what `copy` requires.
    elements.iter().map(|element| unsafe { copy(element) }).collect()
}

impl EngineInfo {
    /// # Safety
    /// The plugin gave the report, and its engine has not shut down.
    pub(crate) unsafe fn from_raw(info: &ebb_engine_info) -> Self {
        // SAFETY: each text of a live report is terminated, and its array has the stated length.
        unsafe {
            Self {
                plugin_version: raw::text(info.plugin_version),
                runtime_version: raw::text(info.runtime_version),
                runtime_path: raw::path(info.runtime_path),
                threads: info.threads,
                modules: copy_all(info.modules, info.module_count, Module::from_raw),
                providers: copy_all(info.providers, info.provider_count, |&name| raw::text(name)),
            }
        }
    }
}

impl Module {
    /// # Safety
    /// The module is part of a live report.
    unsafe fn from_raw(module: &ebb_module) -> Self {
        // SAFETY: the path in a live report is terminated text.
        let path = unsafe { raw::path(module.path) };
        // SAFETY: the build id in a live report is terminated text.
        let build_id = unsafe { raw::text(module.build_id) };
        Self { path, build_id, base: module.base, size: module.size }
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
    /// The plugin gave the report, and its model has not been released.
    pub(crate) unsafe fn from_raw(info: &ebb_model_info) -> Self {
        // SAFETY: each text of a live report is terminated, and each array has the stated length.
        unsafe {
            Self {
                inputs: copy_all(info.inputs, info.input_count, Port::from_raw),
                overridable: copy_all(info.overridable, info.overridable_count, Port::from_raw),
                outputs: copy_all(info.outputs, info.output_count, Port::from_raw),
                producer: raw::text(info.producer),
                graph_name: raw::text(info.graph_name),
                graph_description: raw::text(info.graph_description),
                domain: raw::text(info.domain),
                description: raw::text(info.description),
                version: info.version,
                opsets: copy_all(info.opsets, info.opset_count, |opset| (raw::text(opset.name), opset.value)),
                metadata: copy_all(info.metadata, info.metadata_count, |pair| {
                    (raw::text(pair.key), raw::text(pair.value))
                }),
                prepared: info.prepared != 0,
                snapshot: info.snapshot != 0,
                providers: copy_all(info.providers, info.provider_count, |&name| raw::text(name)),
            }
        }
    }
}

impl Port {
    /// # Safety
    /// The port is part of a live report.
    unsafe fn from_raw(port: &ebb_port) -> Self {
        // SAFETY: the name in a live report is terminated text.
        let name = unsafe { raw::text(port.name) };
        // SAFETY: the port's type is null or part of the same report.
        let value_type = unsafe { ValueType::from_raw(port.value_type) };
        Self { name, value_type }
    }
}

impl ValueType {
    /// # Safety
    /// `pointer` is null, or part of a live report.
    unsafe fn from_raw(pointer: *const ebb_type) -> Self {
        // SAFETY: unless it is null, it points into a report that outlives this call.
        let Some(declared) = (unsafe { pointer.as_ref() }) else { return Self::Other };
        // SAFETY: the type of a container's elements is null or part of the same report.
        let element = || Box::new(unsafe { Self::from_raw(declared.element) });
        match (declared.kind, DType::from_code(declared.dtype)) {
            // SAFETY: the type is a tensor's, and part of a live report.
            (EBB_KIND_TENSOR, Some(dtype)) => Self::Tensor { dtype, shape: unsafe { copy_shape(declared) } },
            (EBB_KIND_MAP, Some(key)) => Self::Map { key, value: element() },
            (EBB_KIND_SEQUENCE, _) => Self::Sequence(element()),
            (EBB_KIND_OPTIONAL, _) => Self::Optional(element()),
            _ => Self::Other,
        }
    }
}

/// The ABI gives a negative rank for "any rank", and a negative size for a free dimension.
///
/// # Safety
/// `declared` is the type of a tensor, and part of a live report.
unsafe fn copy_shape(declared: &ebb_type) -> Option<Vec<Dimension>> {
    let rank = usize::try_from(declared.rank).ok()?;
    // SAFETY: a tensor's type has a size for each dimension.
    let sizes = unsafe { raw::slice(declared.shape, rank) };
    // SAFETY: a tensor's type has a name for each dimension, which is null or terminated text.
    let names: Vec<String> = unsafe { copy_all(declared.dimension_names, rank, |&name| raw::text(name)) };
    let dimension = |(&size, name): (&i64, String)| match usize::try_from(size) {
        Ok(size) => Dimension::Fixed(size),
        Err(_) if name.is_empty() => Dimension::Free,
        Err(_) => Dimension::Named(name),
    };
    Some(sizes.iter().zip(names).map(dimension).collect())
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
