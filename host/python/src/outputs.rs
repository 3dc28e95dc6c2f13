//! Copies a run's outputs into Python's objects, which hold nothing of the plugin's.

use crate::arrays::{copy_of, has_numpy_type};
use crate::errors::{OrRaise, exception};
use ebb_host::{DType, DynView, Element, ErrorKind, Outputs, Port, Value, ValueKind, ValueType};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

type Object<'py> = Bound<'py, PyAny>;

#[inline]
pub fn copy_output<'py>(py: Python<'py>, outputs: &Outputs, port: &Port) -> PyResult<Object<'py>> {
    match port.value_type {
        ValueType::Tensor { .. } => copy_tensor(py, outputs.dyn_tensor(&port.name).or_raise(py)?.view()),
        _ => copy_value(py, &outputs.value(&port.name).or_raise(py)?),
    }
}

fn copy_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Object<'py>> {
    match value.kind().or_raise(py)? {
        ValueKind::None => Ok(py.None().into_bound(py)),
        ValueKind::Tensor => copy_tensor(py, value.dyn_tensor().or_raise(py)?.view()),
        ValueKind::Sequence => {
            let list = PyList::empty(py);
            for element in value.elements().or_raise(py)? {
                list.append(copy_value(py, &element.or_raise(py)?)?)?;
            }
            Ok(list.into_any())
        }
        ValueKind::Map => {
            let (keys, values) = value.entries().or_raise(py)?;
            let map = PyDict::new(py);
            for (key, value) in scalars(py, keys.view())?.into_iter().zip(scalars(py, values.view())?) {
                map.set_item(key, value)?;
            }
            Ok(map.into_any())
        }
        _ => Err(exception(py, ErrorKind::Unsupported, "Ebb cannot give a sparse or opaque output")),
    }
}

#[inline]
fn copy_tensor<'py>(py: Python<'py>, tensor: DynView<'_>) -> PyResult<Object<'py>> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    match tensor.bytes() {
        Some(bytes) if has_numpy_type(dtype) => copy_of(py, dtype, shape, bytes),
        Some(bytes) => {
            let array = copy_of(py, DType::Uint8, &[bytes.len()], bytes)?;
            py.import("ebb._forms")?.call_method1("Raw", (dtype.code(), shape, array))
        }
        None => {
            let strings = scalars(py, tensor)?.into_iter().map(Bound::unbind);
            PyArray1::from_iter(py, strings).call_method1("reshape", (shape,))
        }
    }
}

/// The elements of a tensor whose type a map may have.
fn scalars<'py>(py: Python<'py>, tensor: DynView<'_>) -> PyResult<Vec<Object<'py>>> {
    fn numbers<'py, T: Element + IntoPyObject<'py>>(
        py: Python<'py>,
        tensor: DynView<'_>,
    ) -> PyResult<Vec<Object<'py>>> {
        tensor.typed::<T>().or_raise(py)?.data().iter().map(|&number| number.into_bound_py_any(py)).collect()
    }
    match (tensor.strings(), tensor.dtype()) {
        (Some(strings), _) => strings.map(|text| Ok(PyString::from_bytes(py, text)?.into_any())).collect(),
        (_, DType::Int64) => numbers::<i64>(py, tensor),
        (_, DType::Float64) => numbers::<f64>(py, tensor),
        _ => numbers::<f32>(py, tensor),
    }
}
