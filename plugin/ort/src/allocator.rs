//! The allocator that every session gets its tensors from. It is how the heap tells a tensor, whose refusal
//! the runtime turns into an error, from the allocations that it cannot do without.

use crate::api::Api;
use ebb_capsule::Capsule;
use ort_sys::{OrtAllocator, OrtMemoryInfo};
use std::ffi::c_void;
use std::mem;
use std::ptr::{self, NonNull};

/// The runtime's vector code may read this far past the end of a tensor.
const PADDING: usize = 64;

/// Unlike `ort-sys`'s, this says that allocating may throw.
type Allocate = unsafe extern "C-unwind" fn(*const Header, usize) -> *mut c_void;

/// How every `OrtAllocator` starts.
#[repr(C)]
struct Header {
    version: u32,
    allocate: Allocate,
    free: *const (),
    info: *const (),
}

#[repr(C)]
struct TensorAllocator {
    header: Header,
    /// The entries of versions after the header's. The runtime checks the version, or else for null.
    later_entries: [usize; 16],
    default: *const Header,
    cpu: *const OrtMemoryInfo,
}

/// The runtime does not expect null: its own allocator throws. So after a refusal that one is asked for the
/// impossible. This frame must have nothing to drop, since the capsule's unwinder cannot run Rust's clean-up.
unsafe extern "C-unwind" fn allocate(this: *const Header, size: usize) -> *mut c_void {
    const IMPOSSIBLE: usize = 1 << 62;
    if size == 0 {
        return ptr::null_mut();
    }
    let block = ebb_capsule::allocate_refusable(size.saturating_add(PADDING));
    if !block.is_null() {
        return block;
    }
    // SAFETY: the runtime passes the allocator that was registered, and its default one lives as long as it.
    unsafe {
        let default = (*this.cast::<TensorAllocator>()).default;
        ((*default).allocate)(default, IMPOSSIBLE)
    }
}

unsafe extern "C" fn free(_this: *const Header, block: *mut c_void) {
    // SAFETY: the runtime is done with a block that `allocate` gave.
    unsafe { ebb_capsule::free(block) }
}

unsafe extern "C" fn info(this: *const Header) -> *const OrtMemoryInfo {
    // SAFETY: the runtime passes the allocator that was registered.
    unsafe { (*this.cast::<TensorAllocator>()).cpu }
}

/// Makes the allocator in the capsule's own heap, so that it lasts for as long as the runtime's code can run.
/// `None` if there is no memory.
///
/// # Safety
/// `default` is the default allocator of the runtime of `_api` and `capsule`, and `cpu` is its description.
pub unsafe fn create(
    _api: Api,
    capsule: &Capsule,
    default: *mut OrtAllocator,
    cpu: *const OrtMemoryInfo,
) -> Option<*mut OrtAllocator> {
    let place = NonNull::new(ebb_capsule::allocate_refusable(size_of::<TensorAllocator>()))?;
    let [allocate, free, info] =
        [allocate as *const (), free as _, info as _].map(|function| capsule.lasting_address_of(function));
    // SAFETY: the address is that of `allocate`, or of a function that goes on to it.
    let allocate = unsafe { mem::transmute::<*const (), Allocate>(allocate) };
    let header = Header { version: 17, allocate, free, info };
    // SAFETY: the block is new, and is large enough and aligned for the struct.
    unsafe {
        place.cast().write(TensorAllocator { header, later_entries: [0; _], default: default.cast(), cpu })
    };
    Some(place.as_ptr().cast())
}
