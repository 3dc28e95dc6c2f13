//! Questions about loaded objects, answered for the private modules too. C++ exceptions depend on them.

use crate::capsule::{Module, find_in_any};
use once_cell::race::OnceNonZeroUsize;
use std::ffi::{c_int, c_void};
use std::num::NonZeroUsize;
use std::{mem, ptr};

fn with_module<T>(address: usize, answer: impl Fn(&Module) -> T) -> Option<T> {
    find_in_any(|capsule| {
        capsule.modules().iter().find(|module| module.range().contains(&address)).map(&answer)
    })
}

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
pub struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_index: usize,
}

pub unsafe extern "C" fn find_object(address: usize, found: *mut Found) -> c_int {
    let private = with_module(address, |module| Found {
        flags: 0,
        start: module.range().start,
        end: module.range().end,
        link_map: 0,
        unwind_index: module.headers.unwind_index.map_or(0, |index| module.base() + index.address),
    });
    // Looked up late, so that the plugin itself does not need glibc 2.35.
    static SYSTEM: OnceNonZeroUsize = OnceNonZeroUsize::new();
    // SAFETY: the caller gives room for the answer, and libc's function has this signature.
    unsafe {
        if let Some(private) = private {
            found.write(private);
            return 0;
        }
        let look_up = || {
            NonZeroUsize::new(libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) as usize).ok_or(())
        };
        SYSTEM.get_or_try_init(look_up).map_or(-1, |system| {
            mem::transmute::<usize, unsafe extern "C" fn(usize, *mut Found) -> c_int>(system.get())(
                address, found,
            )
        })
    }
}

type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

pub unsafe extern "C" fn iterate(visitor: Visitor, data: *mut c_void) -> c_int {
    // Leaving out the counts of loads and unloads tells the unwinder not to cache these entries.
    let size = mem::offset_of!(libc::dl_phdr_info, dlpi_adds);
    // SAFETY: the struct is plain data, and the visitor gets what it expects, valid for the call.
    let visit = |module: &Module| unsafe {
        let mut info = libc::dl_phdr_info {
            dlpi_addr: module.base() as u64,
            dlpi_name: module.c_path.as_ptr(),
            dlpi_phdr: module.headers.raw.as_ptr().cast(),
            dlpi_phnum: module.headers.raw.len() as u16,
            ..mem::zeroed()
        };
        Some(visitor(&mut info, size, data)).filter(|&answer| answer != 0)
    };
    // SAFETY: the caller's own arguments.
    find_in_any(|capsule| capsule.modules().iter().find_map(visit))
        .unwrap_or_else(|| unsafe { libc::dl_iterate_phdr(Some(visitor), data) })
}

pub unsafe extern "C" fn dladdr(address: *const c_void, info: *mut libc::Dl_info) -> c_int {
    let private = with_module(address as usize, |module| libc::Dl_info {
        dli_fname: module.c_path.as_ptr(),
        dli_fbase: module.base() as *mut c_void,
        dli_sname: ptr::null(),
        dli_saddr: ptr::null_mut(),
    });
    // SAFETY: the caller gives room for the answer.
    unsafe { private.map_or_else(|| libc::dladdr(address, info), |private| (info.write(private), 1).1) }
}
