//! What the private modules share with the host: glibc's own libraries. Also the plugin's own image.

use super::elf::{self, Headers, Memory};
use super::module::View;
use crate::capsule::arch;
use crate::capsule::sys::page_size;
use std::ffi::{CStr, c_int, c_void};
use std::{ptr, slice};

/// The parts of glibc that the plugin needs itself, or that have been empty since 2.34.
const PRESENT: [&str; 5] = ["libc.so.", "ld-linux", "libdl.so.", "libpthread.so.", "librt.so."];
const ON_DEMAND: [&str; 5] = ["libm.so.", "libmvec.so.", "libutil.so.", "libresolv.so.", "libanl.so."];

fn is_among(names: &[&str], library: &CStr) -> bool {
    names.iter().any(|name| library.to_bytes().starts_with(name.as_bytes()))
}

pub fn is_part_of_libc(library: &CStr) -> bool {
    is_among(&PRESENT, library) || is_among(&ON_DEMAND, library)
}

/// The system libraries that a capsule keeps open.
#[derive(Default)]
pub struct System {
    handles: Vec<usize>,
}

impl System {
    pub fn open(&mut self, library: &CStr) -> Result<(), String> {
        if is_among(&ON_DEMAND, library) {
            // SAFETY: glibc's own libraries are safe to load, and `dlerror` has a message after a failure.
            unsafe {
                match libc::dlopen(library.as_ptr(), libc::RTLD_NOW) as usize {
                    0 => return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()),
                    handle => self.handles.push(handle),
                }
            }
        }
        Ok(())
    }

    /// Looks as the system linker would for the plugin: first among the host's global symbols.
    pub fn find(&self, name: &CStr, version: Option<&CStr>) -> Option<usize> {
        let scopes = || self.handles.iter().map(|&handle| handle as *mut c_void).chain([libc::RTLD_DEFAULT]);
        // SAFETY: the names are C strings and the handles are open.
        unsafe {
            let global = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize;
            let found = scopes().find_map(|scope| {
                let address = match version {
                    Some(version) => libc::dlvsym(scope, name.as_ptr(), version.as_ptr()),
                    None => libc::dlsym(scope, name.as_ptr()),
                };
                (!address.is_null()).then_some(address as usize)
            });
            // Leave no message of ours for the host's next `dlerror`.
            libc::dlerror();
            // `dlvsym` passes over interposers without versions: sanitizers, shims, and the executable's copies.
            found.map(|found| {
                if global != 0 && global != found && object_of(global) != object_of(found) {
                    global
                } else {
                    found
                }
            })
        }
    }
}

impl Drop for System {
    fn drop(&mut self) {
        for &handle in &self.handles {
            // SAFETY: each is closed once, after the modules that use it have stopped.
            unsafe { libc::dlclose(handle as *mut c_void) };
        }
    }
}

/// Identifies the system-linked object that holds `address`. `dladdr` would search its every symbol.
fn object_of(address: usize) -> usize {
    unsafe extern "C" fn look(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: libc describes a loaded object, and `search` is the pair below.
        let (info, (address, found), headers) = unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&*info, &mut *search.cast::<(u64, usize)>(), headers)
        };
        let offset = address.wrapping_sub(info.dlpi_addr);
        let holds =
            headers.iter().any(|h| h.p_type == libc::PT_LOAD && offset.wrapping_sub(h.p_vaddr) < h.p_memsz);
        if holds {
            *found = info.dlpi_phdr as usize;
        }
        holds.into()
    }
    let mut search = (address as u64, 0usize);
    // SAFETY: `look` keeps nothing.
    unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
    search.1
}

unsafe extern "C" {
    /// The plugin's own ELF header, by the link editor's convention.
    static __ehdr_start: libc::Elf64_Ehdr;
}

/// The template and the size of the plugin's own thread-locals. It runs before the allocator does.
pub fn own_thread_locals() -> (&'static [u8], usize) {
    // SAFETY: the system linker mapped these headers, and the template that they describe.
    unsafe {
        let base = (&raw const __ehdr_start).expose_provenance();
        let table = ptr::with_exposed_provenance::<libc::Elf64_Phdr>(base + __ehdr_start.e_phoff as usize);
        let headers = slice::from_raw_parts(table, __ehdr_start.e_phnum.into());
        headers.iter().find(|header| header.p_type == libc::PT_TLS).map_or((&[], 0), |tls| {
            let template = ptr::with_exposed_provenance(base + tls.p_vaddr as usize);
            (slice::from_raw_parts(template, tls.p_filesz as usize), tls.p_memsz as usize)
        })
    }
}

/// Points each TLS descriptor of the plugin at `function`, with the variable's offset as its argument.
/// Returns false if they could not be made writable.
#[cfg_attr(target_arch = "x86_64", expect(dead_code))]
pub fn rebind_own_descriptors(function: usize) -> bool {
    let (base, page) = ((&raw const __ehdr_start).expose_provenance(), page_size());
    // SAFETY: the first page of the plugin is mapped, and holds its headers.
    let head = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(base), page) };
    let Ok(headers) = Headers::parse(head, u64::MAX, arch::MACHINE, page) else { return false };
    let view = View { base, loads: &headers.loads };
    // The system linker has added the base to the addresses in the dynamic section.
    let entries =
        view.array::<u64>(headers.dynamic.address, headers.dynamic.file_size / 8).unwrap_or_default();
    let get =
        |tag| entries.chunks_exact(2).find(|entry| entry[0] == tag).map_or(0, |entry| entry[1] as usize);
    let table = |start, size| view.array(get(start).checked_sub(base).unwrap_or(get(start)), get(size) / 24);
    // DT_RELA with DT_RELASZ, and DT_JMPREL with DT_PLTRELSZ. The plugin exports no thread-local, so the
    // addend is the whole offset.
    let descriptors: Vec<_> = ([table(7, 8), table(23, 2)].into_iter().flatten().flatten().map(elf::unpack))
        .filter(|&(_, kind, ..)| arch::relocation(kind) == Ok(super::Relocation::TlsDescriptor))
        .collect();
    if descriptors.is_empty() {
        return true;
    }
    let sealed =
        headers.relro.map_or(0..0, |relro| relro.address / page * page..relro.range().end / page * page);
    // SAFETY: the descriptors are in the plugin's own data, and no thread has used a thread-local yet.
    unsafe {
        let protect = |protection| libc::mprotect((base + sealed.start) as _, sealed.len(), protection) == 0;
        protect(libc::PROT_READ | libc::PROT_WRITE) && {
            for (address, _, _, offset) in descriptors {
                ((base + address) as *mut [usize; 2]).write([function, offset]);
            }
            protect(libc::PROT_READ)
        }
    }
}
