//! What every target checks: a reader may refuse a file, but never panics or gives a malformed array.
//!
//! An input is two bytes that choose the type which the model declares, and then the file.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ebb_cli::data::{Array, Data};
use ebb_cli::error::Result;
use ebb_host::{DType, Dimension, ValueType};

/// The declared tensors have any number of rows of this length.
const ROW_LENGTH: usize = 3;

/// Two zeros choose a plain tensor of `float32`.
fn declared_type(container: u8, element: u8) -> ValueType {
    let tensor = ValueType::Tensor {
        dtype: DType::ALL[usize::from(element) % DType::ALL.len()],
        shape: Some(vec![Dimension::Free, Dimension::Fixed(ROW_LENGTH)]),
    };
    match container % 8 {
        1 => ValueType::Sequence(tensor.into()),
        2 => ValueType::Optional(tensor.into()),
        3 => ValueType::Map { key: DType::Int64, value: tensor.into() },
        _ => tensor,
    }
}

/// Gives the file in `input` to `read`, and checks what comes back.
pub fn check(input: &[u8], read: impl Fn(&[u8], &ValueType) -> Result<Data>) {
    check_reach();
    let [container, element, file @ ..] = input else { return };
    let declared = declared_type(*container, *element);
    let outcome = read(file, &declared).and_then(|data| data.conform(&declared));
    if let Ok(Data::Tensor(array)) = &outcome {
        assert_eq!(&Array::from(array.to_tensor().unwrap().view()), array);
        assert_eq!(array.shape()[1], ROW_LENGTH);
        ARRAYS.fetch_add(1, Relaxed);
    }
}

/// How many inputs have been read, and how many of them gave an array.
static INPUTS: AtomicU32 = AtomicU32::new(0);
static ARRAYS: AtomicU32 = AtomicU32::new(0);

/// Fails a target whose first inputs are nearly all refused, or nearly all accepted: it would test little.
fn check_reach() {
    let inputs = INPUTS.fetch_add(1, Relaxed);
    if inputs == 10_000 {
        let arrays = ARRAYS.load(Relaxed);
        eprintln!("{arrays} of the first {inputs} inputs gave an array");
        assert!((20..9000).contains(&arrays), "the target tests little; check its seeds");
    }
}
