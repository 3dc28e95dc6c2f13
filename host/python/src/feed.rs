//! A run's inputs, from the forms of `ebb._forms`.

use crate::arrays::Array;
use crate::errors::OrRaise;
use ebb_host::{DType, DynTensor, DynView, Engine, Input, Value};
use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

/// One input, ready to be lent to a run.
pub enum Feed<'py> {
    Array(Array<'py>),
    Strings(DynTensor),
    /// A sequence or a map, which has been copied into the engine.
    Value(Value),
}

#[derive(FromPyObject)]
enum Form<'py> {
    Plain(Bound<'py, PyUntypedArray>),
    Raw { element_type: i32, shape: Vec<usize>, array: Bound<'py, PyUntypedArray> },
    Strings { shape: Vec<usize>, strings: Vec<PyBackedBytes> },
    Items { element_type: i32, items: Vec<Bound<'py, PyAny>> },
    Entries { keys: Bound<'py, PyAny>, values: Bound<'py, PyAny> },
}

fn dtype_of(code: i32) -> PyResult<DType> {
    DType::from_code(code).ok_or_else(|| PyValueError::new_err(format!("ONNX has no element type {code}")))
}

fn plain<'py>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Array<'py>> {
    Array::plain(array).ok_or_else(|| PyValueError::new_err("expected a contiguous array of numbers"))
}

impl<'py> Feed<'py> {
    /// `None` unless it is an array that can be used as it is.
    #[inline]
    pub fn plain(value: &Bound<'py, PyAny>) -> Option<Self> {
        Array::plain(value.cast().ok()?).map(Self::Array)
    }

    pub fn of_form(engine: &Engine, form: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = form.py();
        Ok(match form.extract()? {
            Form::Plain(array) => Self::Array(plain(&array)?),
            Form::Raw { element_type, shape, array } => {
                Self::Array(plain(&array)?.reinterpreted(dtype_of(element_type)?, &shape))
            }
            Form::Strings { shape, strings } => {
                Self::Strings(DynTensor::from_strings(shape, strings).or_raise(py)?)
            }
            Form::Items { element_type, items } => {
                let copy = |item| Self::of_form(engine, item)?.into_value(engine).or_raise(py);
                let items: Vec<_> = items.iter().map(copy).collect::<PyResult<_>>()?;
                Self::Value(engine.create_sequence(dtype_of(element_type)?, &items).or_raise(py)?)
            }
            Form::Entries { keys, values } => {
                let (keys, values) = (Self::of_form(engine, &keys)?, Self::of_form(engine, &values)?);
                let map = keys.tensor().and_then(|keys| engine.create_map(keys, values.tensor()?));
                Self::Value(map.or_raise(py)?)
            }
        })
    }

    #[inline]
    fn tensor(&self) -> ebb_host::Result<DynView<'_>> {
        match self {
            Self::Array(array) => array.view(),
            Self::Strings(strings) => Ok(strings.view()),
            Self::Value(_) => {
                Err(ebb_host::Error::new(ebb_host::ErrorKind::InvalidArgument, "expected a tensor"))
            }
        }
    }

    fn into_value(self, engine: &Engine) -> ebb_host::Result<Value> {
        match self {
            Self::Value(value) => Ok(value),
            tensor => engine.create_tensor(tensor.tensor()?),
        }
    }

    #[inline]
    pub fn as_input(&self) -> ebb_host::Result<Input<'_>> {
        match self {
            Self::Value(value) => Ok(value.into()),
            tensor => tensor.tensor().map(Input::from),
        }
    }

    pub fn as_array(&self) -> Option<&Array<'py>> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }
}
