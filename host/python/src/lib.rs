//! `ebb._native`: the host crate, for the Python package. It loads a model and moves its tensors, and the package has
//! ONNX Runtime's API and its conversions. `ebb/_native.pyi` declares what is here.
//!
//! No Python code runs while a thread is in the plugin, so the garbage collector never calls it from within. And the GIL is
//! held while the plugin is opened or closed: a fork at that moment would leave its child the system linker's lock.

mod arrays;
mod errors;
mod feed;
mod info;
mod interrupt;
mod load;
mod log;
mod model;
mod model_file;
mod outputs;
mod run;
mod switch;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    log::start();
    module.add_class::<model::Model>()?;
    module.add_class::<model_file::ModelFile>()?;
    module.add_class::<switch::Switch>()?;
    module.add_class::<run::Adapter>()?;
    module.add_function(wrap_pyfunction!(load::load, module)?)?;
    module.add_function(wrap_pyfunction!(load::describe_runtime, module)?)?;
    module.add_function(wrap_pyfunction!(log::deliver, module)?)?;
    module.add_function(wrap_pyfunction!(interrupt::begin_process, module)?)
}
