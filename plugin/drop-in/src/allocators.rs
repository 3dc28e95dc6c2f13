//! Allocators. Their users call the functions in them directly, so each side gets a proxy of the other's.

use crate::instance::Instance;
use crate::proxies::{self, field, function_of, original_of, version_of};
use crate::thunks::{Call, SUCCESS, Word, in_capsule, thunk_for};
use ort_sys::{OrtAllocator, OrtApi};
use std::ffi::c_void;
use std::ptr;

/// # Safety
/// `allocator` is live.
unsafe fn last_field(allocator: Word) -> usize {
    // SAFETY: it is live.
    match unsafe { version_of(allocator) } {
        ..18 => field!(OrtAllocator, Info),
        18..23 => field!(OrtAllocator, Reserve),
        23..25 => field!(OrtAllocator, AllocOnStream),
        _ => field!(OrtAllocator, Shrink),
    }
}

/// For the entries that give an allocator through the argument `OUT`.
pub unsafe fn get<const OUT: usize>(call: &Call) -> Word {
    // SAFETY: the call is forwarded once.
    let status = unsafe { call.forward() };
    // SAFETY: the argument is null, or the place where the runtime puts null or an allocator if it succeeds.
    let out = if status == SUCCESS { unsafe { call.pointer::<Word>(OUT).as_mut() } } else { None };
    if let Some(out) = out.filter(|out| **out != 0) {
        // SAFETY: it is live, and is the runtime's own unless it is the proxy of the host's.
        *out = proxies::behind(*out).unwrap_or_else(|| unsafe { proxy_for_host(*out) });
    }
    status
}

/// # Safety
/// `allocator` is a live one of the runtime's.
unsafe fn proxy_for_host(allocator: Word) -> Word {
    const ALLOCATING: [usize; 3] =
        [field!(OrtAllocator, Alloc), field!(OrtAllocator, Reserve), field!(OrtAllocator, AllocOnStream)];
    let replace = |field, function| match field {
        // The last two differ from the first only for an arena, and for a device.
        _ if ALLOCATING.contains(&field) => allocate as *const () as Word,
        // SAFETY: the others throw nothing, and take their allocator first.
        _ => unsafe { thunk_for(function, Some(forward_to_original)) }.unwrap_or(0),
    };
    // SAFETY: the allocator is live, and its version has that field.
    unsafe { proxies::make(allocator, last_field(allocator), replace) }
}

unsafe fn forward_to_original(call: &Call) -> Word {
    // SAFETY: the first argument is the proxy that this was found in, and the function is its original's.
    unsafe { call.forward_with(&[(0, original_of(call.word(0)))]) }
}

/// The runtime's allocators throw when they fail. The runtime expects that, also of one that the host has handed back
/// to it. But such an exception cannot pass through the host's code, which gets null instead.
#[unsafe(naked)]
unsafe extern "C-unwind" fn allocate(proxy: Word, size: usize) -> *mut c_void {
    ebb_sys::pass_return_address!(after 2 to allocate_for)
}

/// This frame must have nothing to drop, since the capsule's unwinder cannot run Rust's clean-up.
unsafe extern "C-unwind" fn allocate_for(proxy: Word, size: usize, caller: Word) -> *mut c_void {
    type Allocate = unsafe extern "C-unwind" fn(*mut OrtAllocator, usize) -> *mut c_void;
    // SAFETY: the caller passes the proxy that it found this in, whose original is live and has the function.
    unsafe {
        let original = ptr::with_exposed_provenance_mut::<OrtAllocator>(original_of(proxy));
        if Instance::has_code_at(caller) {
            return (&raw const (*original).Alloc).cast::<Allocate>().read()(original, size);
        }
        allocate_or_null(original, size)
    }
}

/// # Safety
/// `allocator` is a live one of the runtime's.
#[inline(never)]
unsafe extern "C" fn allocate_or_null(allocator: *mut OrtAllocator, size: usize) -> *mut c_void {
    let mut block = ptr::null_mut();
    // SAFETY: the allocator is live, every runtime has both entries, and the status is null or released once.
    in_capsule(|_, instance| unsafe {
        let table: *const OrtApi = instance.engine.runtime().table();
        let status = (&raw const (*table).AllocatorAlloc).read()(allocator, size, &mut block);
        (&raw const (*table).ReleaseStatus).read()(status.0);
    });
    block
}

pub unsafe fn release(call: &Call) -> Word {
    // SAFETY: the host is done with the allocator, and the runtime releases only its own.
    unsafe { call.forward_with(&[(0, proxies::remove(call.word(0)).unwrap_or(call.word(0)))]) }
}

/// For the entries whose argument `PLACE` is null or an allocator, which the runtime calls or keeps.
pub unsafe fn pass<const PLACE: usize>(call: &Call) -> Word {
    // SAFETY: the allocator is live. Each of its functions takes it first, and two more arguments at most.
    unsafe {
        let for_runtime = match call.word(PLACE) {
            0 => 0,
            proxy if function_of(proxy, field!(OrtAllocator, Alloc)) == allocate as *const () as Word => {
                original_of(proxy)
            }
            of_host => proxies::make(of_host, last_field(of_host), |field, _| proxies::method_of_host(field)),
        };
        call.forward_with(&[(PLACE, for_runtime)])
    }
}
