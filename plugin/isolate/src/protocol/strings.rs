//! The elements of a tensor of strings, on their way to the helper. They take two blocks, however many they are.
#![forbid(unsafe_code)]

use crate::wire::{Broken, Put, Reader, Take, Writer};
use ebb_ffi::ebb_bytes;
use ebb_ort::Tensor;

pub struct Strings {
    /// They add up to the length of `text`.
    lengths: Vec<usize>,
    text: Vec<u8>,
}

impl Strings {
    /// `None` if the system refuses the memory.
    pub fn copy_of(tensor: &Tensor) -> Option<Self> {
        let (mut lengths, mut text) = (Vec::new(), Vec::new());
        lengths.try_reserve_exact(tensor.strings().len()).ok()?;
        lengths.extend(tensor.texts().map(<[u8]>::len));
        text.try_reserve_exact(lengths.iter().sum()).ok()?;
        tensor.texts().for_each(|string| text.extend_from_slice(string));
        Some(Self { lengths, text })
    }

    /// The most that the helper takes for them, with their views.
    pub fn bytes_in_helper(&self) -> usize {
        /// For each string: its length, its view, and room for the list of lengths to grow.
        const OVERHEAD: usize = 64;
        self.text.len() + self.lengths.len() * OVERHEAD
    }

    /// One for each string. They point into `self`, and stay valid if that moves.
    pub fn views(&self) -> Vec<ebb_bytes> {
        let mut rest = self.text.as_slice();
        let view = |&len: &usize| {
            let string = rest.split_off(..len).expect("the lengths add up");
            ebb_bytes { data: string.as_ptr().cast(), size: len as u64 }
        };
        self.lengths.iter().map(view).collect()
    }
}

impl Put for Strings {
    fn put(&self, to: &mut Writer) {
        to.put(&self.lengths);
        to.write(&self.text);
    }
}

impl Take for Strings {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        let lengths: Vec<usize> = from.take()?;
        let len = lengths.iter().fold(0, |sum: usize, &len| sum.saturating_add(len));
        // Growing as it arrives would hold the text twice, and the helper can trust the host's lengths. `append` wants
        // one byte to spare.
        let mut text = Vec::new();
        text.try_reserve_exact(len.saturating_add(1)).map_err(|_| Broken::NoMemory)?;
        from.append(len, &mut text)?;
        Ok(Self { lengths, text })
    }
}
