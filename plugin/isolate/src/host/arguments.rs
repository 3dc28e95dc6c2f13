//! The arguments and options of a run or a binding, as a helper is told of them.
#![forbid(unsafe_code)]

use super::adapter::Adapter;
use super::helper::Helper;
use super::region::Regions;
use super::staging::Staging;
use super::value::Value;
use super::watch::Watch;
use crate::protocol;
use ebb_engine::{Feed, Fetch, Input, OutputBuffer, Result, RunOptions, Setting, Tensor, check_overlaps};
use std::sync::Arc;

/// Inputs and outputs, borrowed.
#[derive(Clone, Copy)]
pub struct Views<'a> {
    pub inputs: &'a [Input<'a, Value>],
    pub outputs: &'a [Fetch<'a>],
}

impl<'a> Views<'a> {
    fn tensors(self) -> impl Iterator<Item = &'a Tensor<'a>> {
        self.inputs
            .iter()
            .filter_map(|input| if let Feed::Tensor(tensor) = &input.feed { Some(tensor) } else { None })
    }

    fn buffers(self) -> impl Iterator<Item = &'a OutputBuffer<'a>> {
        self.outputs.iter().filter_map(|output| output.buffer.as_ref())
    }

    /// Finds a place for each. Overlaps are checked here, since the helper would see only the copies.
    pub fn stage(self, regions: &Regions, in_place: bool, earlier: Option<&Staging>) -> Result<Staging> {
        check_overlaps(self.inputs, self.outputs, in_place)?;
        let addresses =
            self.tensors().map(Staging::addresses_of).chain(self.buffers().map(OutputBuffer::addresses));
        Staging::new(regions, addresses, earlier)
    }

    /// Copies the inputs to their places, has `run` do the work, and copies the buffers back if that succeeds.
    pub fn around<R>(self, staging: &Staging, run: impl FnOnce() -> Result<R>) -> Result<R> {
        self.tensors().for_each(|tensor| staging.copy_in(tensor));
        let answer = run()?;
        self.buffers().for_each(|buffer| staging.copy_out(buffer));
        Ok(answer)
    }

    pub fn describe(
        self,
        staging: &Staging,
        helper: &Arc<Helper>,
        watch: Watch,
    ) -> Result<protocol::Arguments> {
        let input = |Input { name, feed }: &Input<Value>| {
            let feed = match feed {
                Feed::Tensor(tensor) => {
                    protocol::Feed::Tensor { tensor: staging.describe(helper, watch, tensor)? }
                }
                Feed::Value(value) => protocol::Feed::Value { value: value.id_in(helper, watch)? },
            };
            Ok(((*name).into(), feed))
        };
        let output = |Fetch { name, buffer }: &Fetch| {
            Ok((
                (*name).into(),
                buffer.as_ref().map(|buffer| staging.describe_buffer(helper, watch, buffer)).transpose()?,
            ))
        };
        Ok(protocol::Arguments {
            inputs: self.inputs.iter().map(input).collect::<Result<_>>()?,
            outputs: self.outputs.iter().map(output).collect::<Result<_>>()?,
        })
    }
}

pub fn copy_settings(settings: &[Setting]) -> protocol::Settings {
    settings.iter().map(|setting| (setting.key.into(), setting.value.into())).collect()
}

/// Those of a run's options that are the helper's business.
pub struct Options {
    pub in_place: bool,
    settings: protocol::Settings,
    adapters: Vec<Arc<Adapter>>,
}

impl Options {
    pub fn of(options: &RunOptions<Adapter>) -> Self {
        Self {
            in_place: options.in_place,
            settings: copy_settings(&options.settings),
            adapters: options.adapters.clone(),
        }
    }

    pub fn describe(&self, helper: &Arc<Helper>, watch: Watch) -> Result<protocol::RunOptions> {
        Ok(protocol::RunOptions {
            in_place: self.in_place,
            settings: self.settings.clone(),
            adapters: self
                .adapters
                .iter()
                .map(|adapter| adapter.id_in(helper, watch))
                .collect::<Result<_>>()?,
        })
    }
}
