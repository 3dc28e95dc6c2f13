//! The opened shared library: its checks at load, and the proof that it is gone afterwards.

use crate::{Error, ErrorKind, Result, layout, raw};
use abi_stable::type_layout::TypeLayout;
use ebb_ffi::{EBB_ABI_MINOR, EBB_ABI_VERSION, ebb_api, ebb_get_api_fn};
use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use object::{LittleEndian as LE, elf};
use std::fmt::Display;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

type ElfHeader = elf::FileHeader64<LE>;

macro_rules! entries {
    ($($name:ident)*) => { [$((stringify!($name), offset_of!(ebb_api, $name))),*] };
}

/// Each entry that this host calls, and where it lies in the table.
const ENTRIES: [(&str, usize); 46] = entries!(
    start shutdown load_file load_fd release_model run result_tensor release_result engine_memory model_memory
    trim load_bytes engine_info model_info result_value create_tensor create_sequence create_map value_info
    value_tensor value_element release_value create_token cancel release_token reset_engine_peak
    reset_model_peak end_profiling find_runtime visit_cache layout load_adapter_file load_adapter_bytes
    release_adapter bind rebind run_bound submit poll wait binding_descriptor binding_result release_binding
    create_region release_region start_model
);

/// Anything that only has to outlive the library.
pub trait Backing: Send + Sync + UnwindSafe + RefUnwindSafe {}

/// An open plugin that has passed its checks. Dropping it closes it.
pub struct Library {
    /// Callable for as long as `self` lives.
    pub api: ebb_api,
    /// The name that the system linker knows it by.
    pub path: PathBuf,
    handle: unix::Library,
    /// The bundled plugin's memory file or folder. While that exists, no other library can take its name.
    #[cfg_attr(not(feature = "bundled"), expect(dead_code))]
    pub backing: Option<Box<dyn Backing>>,
}

impl Library {
    /// Opens a path, or a bare name through the system's search. The outer error says that nothing could be
    /// opened, and the inner one that what was opened is not a usable plugin.
    pub fn open(name: &Path) -> Result<Result<Self>> {
        if name.is_absolute()
            && let Some(defect) = defect(name)
        {
            return Err(unusable(name, defect));
        }
        // SAFETY: whoever names a plugin trusts its initializers; see "Trust" in the crate's docs.
        let handle = unsafe { unix::Library::open(Some(name), RTLD_NOW | RTLD_LOCAL) }
            .map_err(|error| unusable(name, reason(&error)))?;
        Ok(Self::check(handle, name))
    }

    fn check(handle: unix::Library, name: &Path) -> Result<Self> {
        // SAFETY: the ABI fixes this symbol's type.
        let get_api = *unsafe { handle.get::<ebb_get_api_fn>(c"ebb_get_api") }
            .map_err(|_| unusable(name, "it does not export ebb_get_api, so it is another library"))?;
        // SAFETY: the library is open, and the function takes any number.
        let table = unsafe { get_api(EBB_ABI_VERSION) };
        if table.is_null() {
            return Err(unusable(name, format_args!("it does not speak ABI version {EBB_ABI_VERSION}")));
        }
        // SAFETY: every table starts with its size.
        let size = unsafe { table.cast::<u32>().read() } as usize;
        if size < size_of::<ebb_api>() {
            return Err(too_old(name, size));
        }
        // SAFETY: the table has at least our entries; a newer plugin's further ones are not read.
        let api = unsafe { table.read() };
        // SAFETY: the layout is in the library's image. The `'static` is not kept past this function: the
        // globals are fresh, and errors are turned into text, while the library is open.
        let layout = unsafe { (api.layout)().cast::<TypeLayout>().as_ref() }
            .ok_or_else(|| unusable(name, "it gives no description of its types"))?;
        layout::check(layout).map_err(|e| {
            unusable(name, format_args!("its types are laid out differently from ours:\n{e}"))
        })?;
        let path = linker_name(get_api).unwrap_or_else(|| name.to_owned());
        Ok(Self { api, path, handle, backing: None })
    }

    /// Closes the library, and says whether it has left the process: `dlclose` succeeds either way.
    pub fn close(self) -> Result<bool> {
        self.handle.close().map_err(|error| {
            let message = format!("cannot close {}: {}", self.path.display(), reason(&error));
            Error::new(ErrorKind::Internal, message)
        })?;
        Ok(!is_loaded(&self.path))
    }
}

/// Whether the system linker has a library of this name.
pub fn is_loaded(name: &Path) -> bool {
    // SAFETY: with RTLD_NOLOAD, no initializer runs.
    unsafe { unix::Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// The name that the system linker has for the library of `symbol`, which must be open.
fn linker_name(symbol: ebb_get_api_fn) -> Option<PathBuf> {
    // SAFETY: `Dl_info` holds only pointers, for which zero is valid.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: `dladdr` takes any address, and writes only to `info`.
    if unsafe { libc::dladdr(symbol as *const _, &mut info) } == 0 {
        return None;
    }
    // SAFETY: the name is terminated text that lives while the library is open.
    Some(unsafe { raw::path(info.dli_fname) })
}

/// Finds the faults that `dlopen` handles badly: it dies of SIGBUS on a half-copied library, and reports one
/// for another processor as missing. Any other fault is left to it.
fn defect(path: &Path) -> Option<&'static str> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() {
        return Some("it is not a regular file");
    }
    let mut bytes = [0; size_of::<ElfHeader>()];
    File::open(path).ok()?.read_exact_at(&mut bytes, 0).ok()?;
    // `FileHeader::parse` would refuse a 32-bit library, which should be named as another processor's.
    let (header, _) = object::pod::from_bytes::<ElfHeader>(&bytes).ok()?;
    if header.e_ident.magic != elf::ELFMAG {
        return None;
    }
    let machine = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
    if header.e_machine.get(LE) != machine {
        return Some("it was built for another processor");
    }
    // Linkers put the section table last, so a file that is cut anywhere lacks its end.
    let table_size = u64::from(header.e_shnum.get(LE)) * u64::from(header.e_shentsize.get(LE));
    let table_end = header.e_shoff.get(LE).saturating_add(table_size);
    (table_end > metadata.len()).then_some("the file is truncated")
}

/// libloading keeps the linker's own words in the error's source.
fn reason(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

pub fn unusable(name: &Path, why: impl Display) -> Error {
    Error::new(ErrorKind::PluginUnavailable, format!("cannot use {} as the plugin: {why}", name.display()))
}

fn too_old(name: &Path, size: usize) -> Error {
    let missing = ENTRIES.iter().filter(|(_, offset)| offset + size_of::<usize>() > size);
    let missing: Vec<_> = missing.map(|(entry, _)| *entry).collect();
    let message = format!(
        "the plugin {} is too old: it lacks {}. Install one with ABI {EBB_ABI_VERSION}.{EBB_ABI_MINOR} or later",
        name.display(),
        missing.join(", "),
    );
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_cover_the_table() {
        let offsets = (offset_of!(ebb_api, start)..size_of::<ebb_api>()).step_by(size_of::<usize>());
        assert!(ENTRIES.iter().map(|&(_, offset)| offset).eq(offsets));
    }
}
