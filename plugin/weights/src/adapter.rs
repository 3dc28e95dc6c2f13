//! What is read from an `.onnx_adapter` file, which is a FlatBuffer. Some runtimes believe the shapes in it.

use crate::error::{Error, Result};
use crate::table::{Buffer, Table, WORD};

// The indices of fields in the runtime's schema.
const ADAPTER_PARAMETERS: usize = 3;
const PARAMETER_NAME: usize = 0;
const PARAMETER_SHAPE: usize = 1;
const PARAMETER_TYPE: usize = 2;
const PARAMETER_DATA: usize = 3;

const HIGHEST_RANK: usize = 64;

/// Fails unless each tensor has all of its elements. `size_of` gives the bytes that an element type and a shape call
/// for, if they are valid.
pub fn check(file: &[u8], size_of: impl Fn(i32, &[i64]) -> Option<usize>) -> Result<()> {
    if file.get(WORD..2 * WORD) != Some(b"TORT") {
        return Err(Error::invalid_model("it is not in the runtime's .onnx_adapter format"));
    }
    match first_faulty(&Buffer::new(file), size_of) {
        Ok(None) => Ok(()),
        Ok(Some(name)) => Err(Error::invalid_model(format!(
            "the data of its parameter {:?} does not fit that one's type and shape",
            String::from_utf8_lossy(&name)
        ))),
        Err(_) => Err(Error::invalid_model("it is a truncated or corrupt adapter")),
    }
}

fn first_faulty(buffer: &Buffer, size_of: impl Fn(i32, &[i64]) -> Option<usize>) -> Result<Option<Vec<u8>>> {
    let root = buffer.root()?;
    if !root.has(ADAPTER_PARAMETERS)? {
        return Err(Error::invalid_model("it has no list of parameters"));
    }
    for parameter in root.tables(ADAPTER_PARAMETERS)? {
        if !is_whole(parameter, &size_of)? {
            return parameter.name(PARAMETER_NAME).map(Some);
        }
    }
    Ok(None)
}

fn is_whole(parameter: Table, size_of: impl Fn(i32, &[i64]) -> Option<usize>) -> Result<bool> {
    let sizes = parameter.vector(PARAMETER_SHAPE)?;
    if !parameter.has(PARAMETER_SHAPE)? || !parameter.has(PARAMETER_DATA)? || sizes.len() > HIGHEST_RANK {
        return Ok(false);
    }
    let shape: Vec<_> = sizes.iter().copied().map(i64::from_le_bytes).collect();
    let element_type = i32::from_le_bytes(parameter.scalar(PARAMETER_TYPE)?);
    Ok(size_of(element_type, &shape) == Some(parameter.bytes(PARAMETER_DATA)?.len()))
}
