//! What a request and a binding both have besides their tensors.

use crate::raw::CStrings;
use crate::{Adapter, CancelToken, Result};
use ebb_ffi::*;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct RunOptions<'a> {
    timeout_ms: u32,
    pub token: Option<&'a CancelToken>,
    pub settings: Vec<(&'a str, &'a str)>,
    adapters: Vec<ebb_adapter>,
    pub in_place: bool,
}

impl<'a> RunOptions<'a> {
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout_ms = timeout.as_nanos().div_ceil(1_000_000).clamp(1, u32::MAX.into()) as u32;
    }

    pub fn add_adapter(&mut self, adapter: &'a Adapter) {
        self.adapters.push(adapter.id);
    }

    #[inline]
    pub fn with_raw<T>(
        &self,
        outputs: &[ebb_output],
        call: impl FnOnce(&ebb_run_options) -> Result<T>,
    ) -> Result<T> {
        let mut texts = CStrings::default();
        let settings = texts.add_pairs(&self.settings)?;
        call(&ebb_run_options {
            timeout_ms: self.timeout_ms,
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
            token: self.token.map(CancelToken::id).unwrap_or_default(),
            flags: if self.in_place { EBB_RUN_IN_PLACE } else { 0 },
            settings: settings.as_ptr(),
            setting_count: settings.len(),
            adapters: self.adapters.as_ptr(),
            adapter_count: self.adapters.len(),
            ..Default::default()
        })
    }
}
