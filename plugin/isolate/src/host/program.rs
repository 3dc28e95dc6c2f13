//! The program that a helper runs: the plugin's own file, by way of the system linker. So nothing has to be installed.

use crate::protocol::HELPER_NAME;
use ebb_engine::{Error, Result, error};
use ebb_ort::PROFILE;
use ebb_sys::child::{Child, Launch};
use ebb_sys::file::{above_standard_streams, open_for_reading};
use ebb_sys::linker::Library;
use ebb_sys::own_image;
use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{io, ptr};

const OWN_DESCRIPTORS: &str = "/proc/self/fd";

pub struct Program {
    linker: CString,
    /// It stays open, so that a helper can be started again after the plugin has been upgraded or removed. It is the
    /// helper's standard input.
    plugin: OwnedFd,
    /// What the helper's system linker opens that by.
    plugin_path: CString,
    environment: Vec<CString>,
}

fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap_or_default()
}

/// The file that the plugin was loaded from, and its path.
fn open_plugin() -> Result<(File, PathBuf)> {
    let path_of = |own: Library| Some(own.folder::<PathBuf>()?.join(own.path()?.file_name()?));
    let path = Library::own()
        .and_then(path_of)
        .ok_or_else(|| error!(Io, "the plugin cannot tell which file it was loaded from"))?;
    // A path into the descriptors of a process is no good to that one's children.
    let inherited = Path::new(OWN_DESCRIPTORS).join(path.file_name().unwrap_or_default());
    let open = |path: &PathBuf| {
        Some((open_for_reading(path).ok().filter(own_image::was_mapped_from)?, path.clone()))
    };
    open(&path).or_else(|| open(&inherited)).ok_or_else(|| {
        let path = path.display();
        error!(Io, "an isolated engine runs the plugin's own file, and {path} has changed or gone since it was loaded, or cannot be opened; load the plugin again")
    })
}

impl Program {
    /// With the process's environment as it is now.
    pub fn new() -> Result<Self> {
        let linker = Library::linker().ok_or_else(|| {
            error!(
                Unsupported,
                "an isolated engine needs a system linker that can run the plugin, and this system has none"
            )
        })?;
        let (plugin, path) = open_plugin()?;
        let is_ours =
            |name: &OsStr| PROFILE.environment.iter().any(|(ours, _)| ours.to_bytes() == name.as_bytes());
        let assignment =
            |name: &[u8], value: &[u8]| CString::new([name, b"=", value].concat()).unwrap_or_default();
        let inherited = std::env::vars_os()
            .filter(|(name, _)| !is_ours(name))
            .map(|(name, value)| assignment(name.as_bytes(), value.as_bytes()));
        let ours =
            PROFILE.environment.iter().map(|(name, value)| assignment(name.to_bytes(), value.to_bytes()));
        Ok(Self {
            linker: linker
                .path()
                .map(c_string)
                .ok_or_else(|| error!(Io, "the plugin cannot find the system linker's file"))?,
            plugin: above_standard_streams(plugin.into())
                .map_err(|cause| Error::io("cannot keep the plugin's file", cause))?,
            plugin_path: if Path::new(OWN_DESCRIPTORS).exists() {
                c"/proc/self/fd/0".into()
            } else {
                c_string(path)
            },
            environment: inherited.chain(ours).collect(),
        })
    }

    /// Starts a helper that prints to `output`.
    pub fn start(&self, output: &OwnedFd, control: &OwnedFd) -> io::Result<Child> {
        let list = |words: &mut dyn Iterator<Item = &CStr>| {
            words.map(CStr::as_ptr).chain([ptr::null()]).collect::<Vec<_>>()
        };
        let launch = Launch {
            program: &self.linker,
            arguments: &list(&mut [HELPER_NAME, &self.plugin_path, HELPER_NAME].into_iter()),
            environment: &list(&mut self.environment.iter().map(CString::as_c_str)),
            descriptors: [&self.plugin, output, output, control].map(AsFd::as_fd),
        };
        // SAFETY: both lists have C strings and end with null.
        unsafe { Child::start(&launch) }
    }
}
