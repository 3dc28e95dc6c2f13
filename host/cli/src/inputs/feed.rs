//! Inputs in the form that runs borrow.

use ebb_cli::data::Data;
use ebb_cli::error::Result;
use ebb_host::{DynTensor, DynView, Engine, Input, ModelInfo, Value};

use super::given::Given;

/// Each input, by name.
pub struct Feed<'a>(Vec<(&'a str, Held<'a>)>);

enum Held<'a> {
    View(DynView<'a>),
    Tensor(DynTensor),
    Value(Value),
}

impl<'a> Feed<'a> {
    /// Tensors stay in the host's memory. Sequences and maps are copied into `engine`.
    pub fn new(given: &'a [Given], engine: &Engine, info: &ModelInfo) -> Result<Self> {
        let mut feed = Vec::new();
        for Given { name, data, .. } in given {
            let held = match (data, info.input(name)) {
                (Data::Tensor(array), _) => match array.view() {
                    Some(view) => Held::View(view),
                    None => Held::Tensor(array.to_tensor()?),
                },
                (Data::None, _) | (_, None) => continue,
                (data, Some(port)) => Held::Value(data.to_value(engine, &port.value_type)?),
            };
            feed.push((name.as_str(), held));
        }
        Ok(Self(feed))
    }

    /// What `Model::run` and `Request::inputs` take.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        self.0.iter().map(|(name, held)| match held {
            Held::View(view) => (*name, (*view).into()),
            Held::Tensor(tensor) => (*name, tensor.into()),
            Held::Value(value) => (*name, value.into()),
        })
    }
}
