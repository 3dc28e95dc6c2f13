//! Engines and models described in the ABI's structs, which point into what they describe.

use crate::engine::{Engine, Model};
use crate::ort::{Port, Type};
use ebb_ffi::*;
use std::any::Any;
use std::ffi::CStr;

const VERSION: &CStr = match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
    Ok(version) => version,
    Err(_) => panic!("a version has no NUL in it"),
};

/// A report, and the arrays that it points to.
pub struct Info<T> {
    pub report: T,
    _arrays: Arrays,
}
pub type EngineInfo = Info<ebb_engine_info>;
pub type ModelInfo = Info<ebb_model_info>;

// SAFETY: it never changes, and points only to its own arrays and to the entry that it is kept in.
unsafe impl<T> Send for Info<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Info<T> {}

#[derive(Default)]
struct Arrays(Vec<Box<dyn Any>>);

impl Arrays {
    fn keep<T: 'static>(&mut self, items: impl IntoIterator<Item = T>) -> *const T {
        let items: Vec<T> = items.into_iter().collect();
        let first = items.as_ptr();
        self.0.push(Box::new(items));
        first
    }

    fn value_type(&mut self, of: &Type) -> *const ebb_type {
        let described = ebb_type {
            kind: of.kind,
            dtype: of.dtype,
            rank: of
                .shape
                .as_ref()
                .map_or(if of.kind == EBB_KIND_TENSOR { -1 } else { 0 }, |shape| shape.len() as i64),
            shape: of.shape.as_deref().unwrap_or_default().as_ptr(),
            dimension_names: self.keep(of.dimension_names.iter().map(|name| name.as_ptr())),
            element: of.element.as_ref().map_or(std::ptr::null(), |element| self.value_type(element)),
        };
        self.keep([described])
    }

    fn ports(&mut self, ports: &[Port]) -> *const ebb_port {
        let describe = |port: &Port| ebb_port {
            name: port.name.as_ptr(),
            value_type: self.value_type(&port.value_type),
        };
        let ports: Vec<_> = ports.iter().map(describe).collect();
        self.keep(ports)
    }
}

pub fn of_engine(engine: &Engine) -> Box<EngineInfo> {
    let (mut arrays, modules) = (Arrays::default(), engine.capsule().modules());
    let report = ebb_engine_info {
        threads: engine.threads as u32,
        plugin_version: VERSION.as_ptr(),
        runtime_version: engine.runtime.version.as_ptr(),
        runtime_path: modules[0].c_path.as_ptr(),
        modules: arrays.keep(modules.iter().map(|module| ebb_module {
            path: module.c_path.as_ptr(),
            build_id: module.build_id.as_ptr(),
            base: module.base() as u64,
            size: module.range().len() as u64,
        })),
        module_count: modules.len(),
        ..ebb_engine_info::default()
    };
    Box::new(Info { report, _arrays: arrays })
}

pub fn of_model(model: &Model) -> Box<ModelInfo> {
    let (mut arrays, metadata) = (Arrays::default(), &model.metadata);
    let report = ebb_model_info {
        prepared: model.prepared.into(),
        inputs: arrays.ports(model.inputs()),
        input_count: model.inputs().len(),
        outputs: arrays.ports(&model.outputs),
        output_count: model.outputs.len(),
        producer: metadata.producer.as_ptr(),
        graph_name: metadata.graph_name.as_ptr(),
        domain: metadata.domain.as_ptr(),
        description: metadata.description.as_ptr(),
        version: metadata.version,
        opsets: arrays
            .keep(model.opsets.iter().map(|(name, value)| ebb_number { name: name.as_ptr(), value: *value })),
        opset_count: model.opsets.len(),
        metadata: arrays.keep(
            metadata.custom.iter().map(|(key, value)| ebb_pair { key: key.as_ptr(), value: value.as_ptr() }),
        ),
        metadata_count: metadata.custom.len(),
        ..ebb_model_info::default()
    };
    Box::new(Info { report, _arrays: arrays })
}
