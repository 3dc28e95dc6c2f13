//! One cycle of any shared library: open it, call some functions, close it.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use ebb_cli::error::{Failure, Result, refuse};
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};

use super::protocol::Phase;
use super::recorder::Recorder;

/// A library and the functions to call.
pub struct Calls {
    path: PathBuf,
    symbols: Vec<CString>,
}

impl Calls {
    /// A bare name is a file in the working folder if there is one, and is otherwise left to the linker.
    pub fn new(name: &Path, symbols: &[String]) -> Result<Self> {
        let path = if name.exists() { std::path::absolute(name)? } else { name.into() };
        let symbols = symbols.iter().map(|symbol| CString::new(symbol.as_str()).map_err(Failure::input));
        Ok(Self { path, symbols: symbols.collect::<Result<_>>()? })
    }

    /// A library that this command itself links can never be unloaded, and would always look clean.
    pub fn ensure_not_loaded(&self) -> Result<()> {
        // SAFETY: with RTLD_NOLOAD, no initializer runs.
        if unsafe { Library::open(Some(&self.path), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok() {
            refuse!("{} is loaded before the baseline, so it cannot be checked", self.path.display());
        }
        Ok(())
    }

    pub fn cycle(&self, recorder: &Recorder) -> Result<()> {
        let library = recorder.phase(Phase::Open, || open(&self.path))?;
        if !self.symbols.is_empty() {
            recorder.phase(Phase::Call, || {
                for symbol in &self.symbols {
                    // SAFETY: the user vouches that it takes no arguments, and this process is disposable.
                    unsafe { library.get::<unsafe extern "C" fn()>(symbol.as_c_str()).map_err(explain)?() };
                }
                Ok(())
            })?;
        }
        recorder.phase(Phase::Unload, || library.close().map_err(explain))
    }
}

/// Opens a library as most plugin hosts do.
pub fn open(path: &Path) -> Result<Library> {
    // SAFETY: the user asked for this library to be run, and this process is disposable.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(explain)
}

/// The linker's own words, which name the file, are in the error's source.
pub fn explain(error: libloading::Error) -> Failure {
    Failure::input(std::error::Error::source(&error).unwrap_or(&error))
}
