//! A model's input and output names as C strings, so that a run converts and allocates nothing.

use crate::raw::CStrings;
use crate::shared::Shared;
use crate::{ModelInfo, Result};
use std::ffi::{CString, c_char};
use std::sync::Arc;

/// What a model shares with its outputs, which outlive it.
pub struct Names {
    pub shared: Arc<Shared>,
    known: Vec<CString>,
}

impl Names {
    pub fn new(shared: Arc<Shared>, info: &ModelInfo) -> Arc<Self> {
        let known = info.inputs.iter().chain(&info.outputs).filter_map(|port| CString::new(&*port.name).ok());
        Arc::new(Self { shared, known: known.collect() })
    }

    /// The pointer is valid for as long as both `self` and `others` are.
    #[inline]
    pub fn get(&self, name: &str, others: &mut CStrings) -> Result<*const c_char> {
        let known = self.known.iter().find(|known| known.as_bytes() == name.as_bytes());
        known.map_or_else(|| others.add(name), |known| Ok(known.as_ptr()))
    }
}
