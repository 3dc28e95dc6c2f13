//! What one run gave.

use crate::error::Result;
use crate::ports;
use crate::value::HeldValue;
use ebb_ort::{Few, Port};
use std::ffi::CStr;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Output {
    /// An index of the model's outputs.
    pub port: usize,
    pub value: Arc<HeldValue>,
}

/// The outputs of one run that were not written to buffers.
pub struct Outputs {
    /// All of the model's.
    pub(crate) ports: Arc<[Port]>,
    pub(crate) values: Few<Output>,
}

impl Outputs {
    /// The output called `name`.
    pub fn get(&self, name: &CStr) -> Result<&Arc<HeldValue>> {
        let found = self.values.iter().find(|output| *self.ports[output.port].name == *name);
        found.map(|output| &output.value).ok_or_else(|| {
            let held = ports::names(self.values.iter().map(|output| &self.ports[output.port]));
            crate::error!(InvalidArgument, "the result has no output {name:?}; it has {held}")
        })
    }
}
