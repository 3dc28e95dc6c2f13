//! The allocator that every session gets its tensors from. It is how the heap tells a tensor, whose refusal
//! the runtime turns into an error, from the allocations that it cannot do without.

use crate::capsule;
use ort_sys::{OrtAllocator, OrtMemoryInfo};
use std::ffi::c_void;

/// An `OrtAllocator` as version 17 has it, followed by the runtime's default one.
#[repr(C)]
pub struct Tensors {
    version: u32,
    allocate: Allocate,
    free: unsafe extern "C" fn(*const Self, *mut c_void),
    info: unsafe extern "C" fn(&Self) -> *const OrtMemoryInfo,
    /// The entries of later versions. The runtime checks the version, or else for null.
    later: [usize; 16],
    default: *const Self,
    cpu: *const OrtMemoryInfo,
}

type Allocate = unsafe extern "C-unwind" fn(*const Tensors, usize) -> *mut c_void;

/// The runtime does not expect null: its own allocator throws. So after a refusal that one is asked for the
/// impossible. This frame must have nothing to drop, since the capsule's unwinder cannot run Rust's clean-up.
unsafe extern "C-unwind" fn allocate(this: *const Tensors, size: usize) -> *mut c_void {
    let block = capsule::allocate_refusable(size);
    // SAFETY: `this` is the struct that was registered, and every allocator starts with the same fields.
    unsafe {
        if block.is_null() && size != 0 {
            ((*(*this).default).allocate)((*this).default, 1 << 62)
        } else {
            block
        }
    }
}

unsafe extern "C" fn free(_: *const Tensors, block: *mut c_void) {
    // SAFETY: the runtime is done with a block that `allocate` gave.
    unsafe { capsule::free(block) }
}

extern "C" fn info(this: &Tensors) -> *const OrtMemoryInfo {
    this.cpu
}

impl Tensors {
    pub fn new(default: *mut OrtAllocator, cpu: *const OrtMemoryInfo) -> Box<Self> {
        Box::new(Self { version: 17, allocate, free, info, later: [0; _], default: default.cast(), cpu })
    }

    pub fn raw(&self) -> *mut OrtAllocator {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}
