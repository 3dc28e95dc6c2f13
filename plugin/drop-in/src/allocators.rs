//! Allocators. Their users call the functions in them directly, so each side gets a proxy of the other's.

use crate::instance::Instance;
use crate::proxies::{Proxy, field, function_of, method_of_host, version_of};
use crate::thunks::{Call, SUCCESS, Word, in_capsule, thunk_for};
use ort_sys::{OrtAllocator, OrtApi};
use std::ffi::c_void;
use std::ptr;

const ALLOC: usize = field!(OrtAllocator, Alloc);

/// A host may make an allocator for each tensor. Past this many proxies of any kind, the runtime is given a new one as it is.
const MOST_PROXIES: usize = 4096;

/// What an allocator is, which its first function tells.
enum Kind {
    Null,
    /// The host calls it, and it stands for one of the runtime's.
    ProxyForHost,
    /// The runtime calls it, and it stands for one of the host's.
    ProxyForRuntime,
    Original,
}

/// # Safety
/// `allocator` is null or live.
unsafe fn kind_of(allocator: Word) -> Kind {
    if allocator == 0 {
        return Kind::Null;
    }
    // SAFETY: it is live, and every version has this field.
    match unsafe { function_of(allocator, ALLOC) } {
        function if function == allocate as *const () as Word => Kind::ProxyForHost,
        function if function == method_of_host(ALLOC) => Kind::ProxyForRuntime,
        _ => Kind::Original,
    }
}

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
    if status != SUCCESS || call.word(OUT) == 0 {
        return status;
    }
    // SAFETY: the runtime has just put null or a live allocator there, and a proxy that it has is a kept one.
    unsafe {
        let out = &mut *call.pointer::<Word>(OUT);
        *out = match kind_of(*out) {
            Kind::Null | Kind::ProxyForHost => *out,
            Kind::ProxyForRuntime => Proxy::at(*out).original,
            // It is the host's own, and was registered without a proxy.
            Kind::Original if !Instance::has_code_at(function_of(*out, ALLOC)) => *out,
            Kind::Original => match proxy_for_host(*out) {
                Some(proxy) => proxy,
                None => return call.fail("Ebb's drop-in has no thunks left"),
            },
        };
    }
    SUCCESS
}

/// For the entries whose argument `PLACE` is null or an allocator, which the runtime may allocate from or keep.
pub unsafe fn pass<const PLACE: usize>(call: &Call) -> Word {
    let given = call.word(PLACE);
    // SAFETY: the allocator is null or live. Each of its functions takes it first, and two more arguments at most.
    unsafe {
        let for_runtime = match kind_of(given) {
            Kind::Null | Kind::ProxyForRuntime => given,
            Kind::ProxyForHost => Proxy::at(given).original,
            Kind::Original => Proxy::of(given, last_field(given), |field, _| method_of_host(field))
                .keep_among(MOST_PROXIES)
                .unwrap_or(given),
        };
        call.forward_with(&[(PLACE, for_runtime)])
    }
}

pub unsafe fn release(call: &Call) -> Word {
    let given = call.word(0);
    // SAFETY: the allocator is null or live, and the host is done with it.
    unsafe {
        let original = if let Kind::ProxyForHost = kind_of(given) { Proxy::release(given) } else { given };
        call.forward_with(&[(0, original)])
    }
}

/// # Safety
/// `allocator` is a live one of the runtime's.
unsafe fn proxy_for_host(allocator: Word) -> Option<Word> {
    /// All three go to the original's `Alloc`. The others differ from it only for an arena, and for a device.
    const ALLOCATING: [usize; 3] =
        [ALLOC, field!(OrtAllocator, Reserve), field!(OrtAllocator, AllocOnStream)];
    let mut is_whole = true;
    let replace = |field, function| {
        if ALLOCATING.contains(&field) {
            return allocate as *const () as Word;
        }
        // SAFETY: the others throw nothing, and take their allocator first.
        let thunk = unsafe { thunk_for(function, Some(forward_to_original)) };
        is_whole &= thunk.is_some();
        thunk.unwrap_or(0)
    };
    // SAFETY: the allocator is live, and its version has that field.
    let proxy = unsafe { Proxy::of(allocator, last_field(allocator), replace) };
    is_whole.then(|| proxy.keep())
}

unsafe fn forward_to_original(call: &Call) -> Word {
    // SAFETY: the first argument is the proxy that this was found in, and the function is its original's.
    unsafe { call.forward_with(&[(0, Proxy::at(call.word(0)).original)]) }
}

/// The runtime's allocators throw when they fail. Code in the capsule expects that. But such an exception cannot pass
/// through the host's code, which gets null instead.
#[unsafe(naked)]
unsafe extern "C-unwind" fn allocate(proxy: &Proxy, size: usize) -> *mut c_void {
    ebb_sys::pass_return_address!(after 2 to allocate_for)
}

/// This frame must have nothing to drop, since the capsule's unwinder cannot run Rust's clean-up.
unsafe extern "C-unwind" fn allocate_for(proxy: &Proxy, size: usize, caller: Word) -> *mut c_void {
    type Allocate = unsafe extern "C-unwind" fn(*mut OrtAllocator, usize) -> *mut c_void;
    let original = ptr::with_exposed_provenance_mut::<OrtAllocator>(proxy.original);
    // SAFETY: the caller passes the proxy that it found this in, whose original is live and has the function.
    unsafe {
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
