//! What one run gave.

use crate::error::Result;
use crate::ports;
use ebb_ort::{Few, Port};
use std::ffi::CStr;
use std::sync::Arc;

/// One of [`Outputs`].
pub struct Output<V> {
    /// An index of the model's outputs.
    pub port: usize,
    /// What the run gave for it.
    pub value: Arc<V>,
}

impl<V> Clone for Output<V> {
    fn clone(&self) -> Self {
        Self { port: self.port, value: self.value.clone() }
    }
}

/// The outputs of one run that were not written to buffers.
pub struct Outputs<V> {
    /// All of the model's.
    pub ports: Arc<[Port]>,
    /// In the order in which they were chosen.
    pub values: Few<Output<V>>,
}

impl<V> Outputs<V> {
    /// The output called `name`.
    pub fn get(&self, name: &CStr) -> Result<&Arc<V>> {
        let found = self.values.iter().find(|output| *self.ports[output.port].name == *name);
        found.map(|output| &output.value).ok_or_else(|| {
            let held = ports::names(self.values.iter().map(|output| &self.ports[output.port]));
            crate::error!(InvalidArgument, "the result has no output {name:?}; it has {held}")
        })
    }
}
