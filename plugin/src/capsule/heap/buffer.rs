//! Memory of a capsule's heap for the plugin's own use.

use super::{Heap, Request};
use crate::capsule::{Capsule, context};
use std::ptr::NonNull;

/// Zeroed bytes from the heap of the capsule that the thread is inside, charged like its own blocks.
pub struct Buffer<'a> {
    heap: &'a Heap,
    block: NonNull<u8>,
    len: usize,
}

impl Capsule {
    pub fn buffer(&self, len: usize) -> Option<Buffer<'_>> {
        let inside = self.enter();
        let visit = inside.context.visit.get();
        let block =
            NonNull::new(self.heap.allocate(inside.context, visit.heap()?.1, len, 64, Request::Plain))?
                .cast();
        // SAFETY: the block has `len` bytes.
        unsafe { block.write_bytes(0, len) };
        Some(Buffer { heap: &self.heap, block, len })
    }
}

impl Buffer<'_> {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block has `len` initialized bytes, and is borrowed with `self`.
        unsafe { std::slice::from_raw_parts_mut(self.block.as_ptr(), self.len) }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the block is from this heap, and `self` was its only user.
        unsafe { self.heap.release(context::expect(), self.block.as_ptr().cast()) };
    }
}
