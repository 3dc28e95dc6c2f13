//! What owns the elements of a `DynTensor`.

use super::dtype::{Element, as_bytes};
use crate::raw;
use ebb_ffi::ebb_bytes;

/// Whatever owns the `data` of a `DynView`.
pub trait Storage: Send + Sync + std::panic::RefUnwindSafe {
    fn bytes(&self) -> &[u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        as_bytes(self)
    }
}

/// Bytes that are aligned for every element type.
pub struct Aligned {
    words: Vec<u64>,
    size: usize,
}

impl Aligned {
    pub fn new(bytes: &[u8]) -> Self {
        let mut words = vec![0u64; bytes.len().div_ceil(size_of::<u64>())];
        // SAFETY: the words are new, and have room for the bytes.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), words.as_mut_ptr().cast(), bytes.len()) };
        Self { words, size: bytes.len() }
    }
}

impl Storage for Aligned {
    fn bytes(&self) -> &[u8] {
        &as_bytes(&self.words)[..self.size]
    }
}

/// Strings in the form that the ABI takes, so that passing them to a run converts nothing.
pub struct Strings {
    elements: Vec<ebb_bytes>,
    /// What `elements` point into.
    _text: Vec<u8>,
}

// SAFETY: the pointers lead into `_text`, which is owned and never changes.
unsafe impl Send for Strings {}
// SAFETY: nothing is ever written through the pointers, so threads may share them.
unsafe impl Sync for Strings {}

impl Strings {
    pub fn new(strings: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let mut text = Vec::new();
        let mut spans = Vec::new();
        for string in strings {
            let start = text.len();
            text.extend_from_slice(string.as_ref());
            spans.push(start..text.len());
        }
        let element = |bytes: &[u8]| ebb_bytes { data: bytes.as_ptr().cast(), size: bytes.len() as u64 };
        Self { elements: spans.into_iter().map(|span| element(&text[span])).collect(), _text: text }
    }

    pub fn count(&self) -> usize {
        self.elements.len()
    }
}

impl Storage for Strings {
    fn bytes(&self) -> &[u8] {
        // SAFETY: `ebb_bytes` has no padding.
        unsafe { raw::slice(self.elements.as_ptr().cast(), size_of_val(&self.elements[..])) }
    }
}
