//! Inputs in the form that runs borrow.

use ebb_cli::data::{Array, Data};
use ebb_cli::error::Result;
use ebb_host::{DynTensor, Engine, Input, ModelInfo, Value};

use super::given::Given;

/// Each input, by name.
pub struct Feed(Vec<(String, Held)>);

enum Held {
    /// One that has a view.
    Array(Array),
    Tensor(DynTensor),
    Value(Value),
}

impl Feed {
    /// Tensors stay in the host's memory, if possible where they are. Sequences and maps move into `engine`.
    pub fn new(given: Vec<Given>, engine: &Engine, info: &ModelInfo) -> Result<Self> {
        let mut feed = Vec::new();
        for Given { name, data, .. } in given {
            let held = match (data, info.input(&name)) {
                (Data::Tensor(array), _) if array.view().is_some() => Held::Array(array),
                (Data::Tensor(array), _) => Held::Tensor(array.to_tensor()?),
                (Data::None, _) | (_, None) => continue,
                (data, Some(port)) => Held::Value(data.to_value(engine, &port.value_type)?),
            };
            feed.push((name, held));
        }
        Ok(Self(feed))
    }

    /// What `Model::run` and `Request::inputs` take.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        self.0.iter().map(|(name, held)| match held {
            Held::Array(array) => (name.as_str(), array.view().expect("`new` has checked").into()),
            Held::Tensor(tensor) => (name.as_str(), tensor.into()),
            Held::Value(value) => (name.as_str(), value.into()),
        })
    }
}
