//! A request's tensors, values and files, as the engine takes them.

use super::objects::Objects;
use crate::protocol::{self, Elements, Origin, Strings};
use ebb_engine::{
    Adapter, Arguments, BoundFeed, BoundInput, BoundOutput, Error, HeldValue, LentBuffer, LentTensor,
    OutputBuffer, Result, RunOptions, Setting, Source, Tensor, error,
};
use ebb_ffi::{ebb_buffer, ebb_bytes, ebb_tensor};
use ebb_ort::Layout;
use ebb_sys::memory::Mapping;
use std::fs::File;
use std::sync::Arc;
use std::{ptr, slice};

/// What the tensors that are lent from it point to. Nothing in it moves when it does.
#[derive(Default)]
pub struct Lender {
    regions: Vec<Arc<Mapping>>,
    strings: Vec<(Strings, Vec<ebb_bytes>)>,
}

// SAFETY: its only pointers are to its own strings.
unsafe impl Send for Lender {}

impl Lender {
    /// Keeps the elements of a tensor, and gives their address.
    fn keep(&mut self, objects: &Objects, layout: Layout, elements: Elements) -> Result<ebb_tensor> {
        let size = layout.size().unwrap_or(0);
        let data = match elements {
            Elements::Empty => ptr::null(),
            Elements::InRegion { region, offset } => {
                let region = objects.get::<Mapping>(region)?;
                offset
                    .checked_add(size)
                    .filter(|&end| end <= region.len())
                    .ok_or_else(|| misplaced(layout))?;
                let data = region.at(offset).cast_const().cast();
                self.regions.push(region);
                data
            }
            Elements::Strings { strings } => {
                let views = strings.views();
                if layout.dtype != ebb_ffi::EBB_STRING || size_of_val(&*views) != size {
                    return Err(misplaced(layout));
                }
                let data = views.as_ptr().cast();
                self.strings.push((strings, views));
                data
            }
        };
        let Layout { dtype, shape } = layout;
        Ok(ebb_tensor {
            dtype,
            rank: shape.len() as u32,
            shape: shape.as_ptr(),
            data,
            size_bytes: size as u64,
        })
    }

    /// # Safety
    /// The result does not outlive `self`.
    pub unsafe fn tensor(&mut self, objects: &Objects, sent: protocol::Tensor) -> Result<LentTensor> {
        let raw = self.keep(objects, Layout { dtype: sent.dtype, shape: &sent.shape }, sent.elements)?;
        // SAFETY: `keep` has checked that the elements have the layout's size, and they last as long as `self`.
        Ok(unsafe { LentTensor::new(&Tensor::new(&raw)?) })
    }

    /// # Safety
    /// The result does not outlive `self`.
    unsafe fn buffer(&mut self, objects: &Objects, sent: protocol::Tensor) -> Result<LentBuffer> {
        let ebb_tensor { dtype, rank, shape, data, size_bytes } =
            self.keep(objects, Layout { dtype: sent.dtype, shape: &sent.shape }, sent.elements)?;
        let raw = ebb_buffer { dtype, rank, shape, data: data.cast_mut(), size_bytes };
        // SAFETY: as for a tensor. A region is writable, and the engine refuses a buffer of strings.
        Ok(unsafe { LentBuffer::new(&OutputBuffer::new(&raw)?) })
    }

    /// `bring` puts a value where the model can read it.
    ///
    /// # Safety
    /// The result does not outlive `self`.
    pub unsafe fn arguments(
        &mut self,
        objects: &Objects,
        bring: impl Fn(Arc<HeldValue>) -> Result<Arc<HeldValue>>,
        sent: protocol::Arguments,
    ) -> Result<Arguments<HeldValue>> {
        let mut arguments = Arguments { inputs: Vec::new(), outputs: Vec::new() };
        for (name, feed) in sent.inputs {
            let feed = match feed {
                protocol::Feed::Tensor { tensor } => {
                    // SAFETY: it goes into the result.
                    BoundFeed::Tensor(unsafe { self.tensor(objects, tensor) }?)
                }
                protocol::Feed::Value { value } => BoundFeed::Value(bring(objects.get(value)?)?),
            };
            arguments.inputs.push(BoundInput { name, feed });
        }
        for (name, buffer) in sent.outputs {
            // SAFETY: it goes into the result.
            let buffer = buffer.map(|buffer| unsafe { self.buffer(objects, buffer) }).transpose()?;
            arguments.outputs.push(BoundOutput { name, buffer });
        }
        Ok(arguments)
    }
}

fn misplaced(layout: Layout) -> Error {
    error!(Internal, "a bug in Ebb: the helper was not given all of {layout}")
}

/// Shows `load` a model or an adapter in the form that the caller gave it.
pub fn with_source<R>(file: File, origin: Origin, load: impl FnOnce(Source) -> Result<R>) -> Result<R> {
    let Origin { offset, size, path, data_dir, was_bytes } = origin;
    let copy;
    let mut source = if !was_bytes {
        Source::region(file, offset, size)?.with_path(path)
    } else if size == 0 {
        Source::bytes(&[])
    } else {
        copy = Mapping::of_file(&file, 0, size as usize)
            .map_err(|cause| Error::io("the helper cannot map it", cause))?;
        // SAFETY: the file has this size, and is sealed against any change.
        Source::bytes(unsafe { slice::from_raw_parts(copy.at(0), size as usize) })
    };
    source.data_dir = data_dir;
    load(source)
}

pub fn settings(sent: &protocol::Settings) -> Vec<Setting<'_>> {
    sent.iter().map(|(key, value)| Setting { key, value }).collect()
}

/// Without a token or a timeout.
pub fn run_options<'a>(objects: &Objects, sent: &'a protocol::RunOptions) -> Result<RunOptions<'a, Adapter>> {
    Ok(RunOptions {
        token: None,
        timeout: None,
        in_place: sent.in_place,
        settings: settings(&sent.settings),
        adapters: sent.adapters.iter().map(|&adapter| objects.get(adapter)).collect::<Result<_>>()?,
    })
}
