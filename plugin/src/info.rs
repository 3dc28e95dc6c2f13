//! Engines and models described in the ABI's structs, which point into what they describe.

use ebb_ffi::*;
use ebb_guest::AppendList;
use engine::{EngineDescription, ModelDescription, Port, Type};
use std::any::Any;
use std::ffi::CStr;
use std::ptr;

const VERSION: &CStr = match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
    Ok(version) => version,
    Err(_) => panic!("a version has no NUL in it"),
};

/// A report, and the arrays that it points to. It is kept beside the description that it was made from.
pub struct Info<T> {
    pub report: T,
    _arrays: Arrays,
}
pub type EngineInfo = (EngineDescription, Info<ebb_engine_info>);
pub type ModelInfo = Info<ebb_model_info>;

// SAFETY: it holds only the ABI's plain structs, whose pointers the plugin never follows.
unsafe impl<T> Send for Info<T> {}
// SAFETY: nothing in it changes once it is made.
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
        const ANY_RANK: i64 = -1;
        let described = ebb_type {
            kind: of.kind,
            dtype: of.dtype,
            rank: match &of.shape {
                Some(shape) => shape.len() as i64,
                None if of.kind == EBB_KIND_TENSOR => ANY_RANK,
                None => 0,
            },
            shape: of.shape.as_deref().unwrap_or_default().as_ptr(),
            dimension_names: self.keep(of.dimension_names.iter().map(|name| name.as_ptr())),
            element: of.element.as_ref().map_or(ptr::null(), |element| self.value_type(element)),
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

/// The report of an engine as it is now. Those in `earlier` stay, since callers may still point into them.
pub fn of_engine(engine: EngineDescription, earlier: &AppendList<EngineInfo>) -> ebb_engine_info {
    let same = earlier.iter().find(|(description, _)| *description == engine);
    let (_, info) = same.unwrap_or_else(|| {
        let info = describe_engine(&engine);
        earlier.push((engine, info))
    });
    info.report
}

fn describe_engine(engine: &EngineDescription) -> Info<ebb_engine_info> {
    let mut arrays = Arrays::default();
    let modules = engine.modules.iter().map(|module| ebb_module {
        path: module.path.as_ptr(),
        build_id: module.build_id.as_ptr(),
        base: module.base,
        size: module.size,
    });
    let report = ebb_engine_info {
        threads: engine.threads,
        plugin_version: VERSION.as_ptr(),
        runtime_version: engine.runtime_version.as_ptr(),
        runtime_path: engine.runtime_path.as_ptr(),
        module_count: modules.len(),
        modules: arrays.keep(modules),
        provider_count: engine.providers.len(),
        providers: arrays.keep(engine.providers.iter().map(|name| name.as_ptr())),
        helper_pid: engine.helper_pid.into(),
        ..ebb_engine_info::default()
    };
    Info { report, _arrays: arrays }
}

pub fn of_model(model: &ModelDescription) -> Box<ModelInfo> {
    let mut arrays = Arrays::default();
    let metadata = &model.metadata;
    let opsets =
        model.opsets.iter().map(|opset| ebb_number { name: opset.domain.as_ptr(), value: opset.version });
    let custom =
        metadata.custom.iter().map(|(key, value)| ebb_pair { key: key.as_ptr(), value: value.as_ptr() });
    let report = ebb_model_info {
        snapshot: model.is_from_snapshot.into(),
        prepared: model.is_prepared.into(),
        input_count: model.required().len(),
        inputs: arrays.ports(model.required()),
        overridable_count: model.overridable().len(),
        overridable: arrays.ports(model.overridable()),
        output_count: model.outputs.len(),
        outputs: arrays.ports(&model.outputs),
        producer: metadata.producer.as_ptr(),
        graph_name: metadata.graph_name.as_ptr(),
        graph_description: metadata.graph_description.as_ptr(),
        domain: metadata.domain.as_ptr(),
        description: metadata.description.as_ptr(),
        version: metadata.version,
        opset_count: opsets.len(),
        opsets: arrays.keep(opsets),
        metadata_count: custom.len(),
        metadata: arrays.keep(custom),
        provider_count: model.providers.len(),
        providers: arrays.keep(model.providers.iter().map(|name| name.as_ptr())),
        ..ebb_model_info::default()
    };
    Box::new(Info { report, _arrays: arrays })
}
