//! Carries a model's inputs from the worker that made them to the workers that measure. Making them up needs
//! the model's signature, and a process that has loaded the model to read it can no longer give a baseline.

use std::fs;
use std::path::{Path, PathBuf};

use ebb_cli::data::{Array, Data};
use ebb_cli::error::{Cause, Failure, Result};
use ebb_host::{DType, DynTensor, EngineInfo, ModelInfo, OwnedValue};
use serde::{Deserialize, Serialize};

use crate::inputs::{self, Given};

/// What a worker must know before it first loads anything.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The library that the plugin chose, so that every subject runs the same one.
    runtime: std::ffi::OsString,
    drop_in: Option<std::ffi::OsString>,
    pub runtime_version: String,
    pub threads: u32,
    pub outputs: Vec<String>,
    inputs: Vec<(String, Stored)>,
    /// The inputs, for people.
    pub description: String,
}

#[derive(Serialize, Deserialize)]
enum Stored {
    None,
    Tensor(StoredTensor),
    Sequence(Vec<Stored>),
    Map(StoredTensor, StoredTensor),
}

/// The elements are in a second file, from `offset` on. Strings have a length each, and others one in all.
#[derive(Serialize, Deserialize)]
struct StoredTensor {
    dtype: i32,
    shape: Vec<usize>,
    offset: usize,
    lengths: Vec<usize>,
}

impl Job {
    pub fn write(
        folder: &Path,
        engine: &EngineInfo,
        drop_in: Option<PathBuf>,
        model: &ModelInfo,
        given: &[Given],
    ) -> Result<()> {
        let mut elements = Vec::new();
        let present = given.iter().filter(|given| given.data != Data::None);
        let job = Self {
            runtime: engine.runtime_path.clone().into(),
            drop_in: drop_in.map(PathBuf::into_os_string),
            runtime_version: engine.runtime_version.clone(),
            threads: engine.threads,
            outputs: model.outputs.iter().map(|port| port.name.clone()).collect(),
            inputs: present
                .map(|given| Ok((given.name.clone(), store(&given.data, &mut elements)?)))
                .collect::<Result<_>>()?,
            description: inputs::to_text(given),
        };
        let job = serde_json::to_vec(&job).expect("a job is plain data");
        fs::write(folder.join("job"), job).map_err(Failure::file("write to", folder))?;
        fs::write(folder.join("elements"), elements).map_err(Failure::file("write to", folder))
    }

    pub fn read(folder: &Path) -> Result<Self> {
        serde_json::from_slice(read_and_leak(&folder.join("job"))?)
            .map_err(|error| Failure::new(Cause::Internal, error))
    }

    pub fn runtime(&self) -> PathBuf {
        self.runtime.clone().into()
    }

    pub fn drop_in(&self) -> Option<PathBuf> {
        self.drop_in.clone().map(PathBuf::from)
    }

    pub fn inputs(&self, folder: &Path) -> Result<Vec<(String, OwnedValue)>> {
        let elements = read_and_leak(&folder.join("elements"))?;
        self.inputs.iter().map(|(name, stored)| Ok((name.clone(), restore(stored, elements)?))).collect()
    }
}

/// Never frees the content: freeing a large block would raise malloc's thresholds, and so change what is then
/// measured.
fn read_and_leak(path: &Path) -> Result<&'static [u8]> {
    Ok(fs::read(path).map_err(Failure::file("read", path))?.leak())
}

fn store(data: &Data, elements: &mut Vec<u8>) -> Result<Stored> {
    let mut tensor = |array: &Array| -> Result<StoredTensor> {
        let tensor = array.to_tensor()?;
        let parts: Vec<&[u8]> =
            tensor.bytes().into_iter().chain(tensor.strings().into_iter().flatten()).collect();
        let offset = elements.len();
        for part in &parts {
            elements.extend_from_slice(part);
        }
        let lengths = parts.iter().map(|part| part.len()).collect();
        Ok(StoredTensor { dtype: tensor.dtype().code(), shape: tensor.shape().to_vec(), offset, lengths })
    };
    Ok(match data {
        Data::None => Stored::None,
        Data::Tensor(content) => Stored::Tensor(tensor(content)?),
        Data::Map(keys, values) => Stored::Map(tensor(keys)?, tensor(values)?),
        Data::Sequence(items) => {
            Stored::Sequence(items.iter().map(|item| store(item, elements)).collect::<Result<_>>()?)
        }
    })
}

fn restore(stored: &Stored, elements: &[u8]) -> Result<OwnedValue> {
    let tensor = |stored: &StoredTensor| {
        let mut rest = &elements[stored.offset..];
        let mut parts = stored.lengths.iter().map(|&length| rest.split_off(..length).unwrap_or_default());
        match DType::from_code(stored.dtype).expect("it was stored from a DType") {
            DType::String => DynTensor::from_strings(stored.shape.clone(), parts),
            dtype => DynTensor::from_bytes(dtype, stored.shape.clone(), parts.next().unwrap_or_default()),
        }
    };
    Ok(match stored {
        Stored::None => OwnedValue::None,
        Stored::Tensor(content) => OwnedValue::Tensor(tensor(content)?),
        Stored::Map(keys, values) => OwnedValue::Map { keys: tensor(keys)?, values: tensor(values)? },
        Stored::Sequence(items) => {
            OwnedValue::Sequence(items.iter().map(|item| restore(item, elements)).collect::<Result<_>>()?)
        }
    })
}
