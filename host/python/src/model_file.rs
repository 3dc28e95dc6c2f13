//! A model's file, which a session may have to load again long after the program has replaced or removed it.
//!
//! It is here so that collecting a session runs no Python code, in which a `KeyboardInterrupt` would be lost.

use crate::errors::raised;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

/// It holds the file open until it is closed or collected.
#[pyclass(module = "ebb._native")]
pub struct ModelFile {
    path: PathBuf,
    file: Option<File>,
    stamp: Stamp,
}

/// Which file it is, and its size and time of change.
type Stamp = (u64, u64, u64, i64, i64);

fn stamp_of(metadata: Metadata) -> Stamp {
    (metadata.dev(), metadata.ino(), metadata.size(), metadata.mtime(), metadata.mtime_nsec())
}

#[pymethods]
impl ModelFile {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let missing = |error| raised(py, "NoSuchFile", &format!("cannot load {}: {error}", path.display()));
        // A pipe would wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).map_err(missing)?;
        let stamp = stamp_of(file.metadata().map_err(missing)?);
        Ok(Self { path, file: Some(file), stamp })
    }

    /// Whether its path still leads to it, unchanged.
    fn is_in_place(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| stamp_of(metadata) == self.stamp)
    }

    fn content<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let is_unchanged =
            |file: &&File| file.metadata().is_ok_and(|metadata| stamp_of(metadata) == self.stamp);
        let Some(file) = self.file.as_ref().filter(is_unchanged) else {
            let path = self.path.display();
            let message =
                format!("{path} has been written to or touched since the session was made; make a new one");
            return Err(raised(py, "Fail", &message));
        };
        PyBytes::new_with(py, file.metadata()?.size() as usize, |bytes| Ok(file.read_exact_at(bytes, 0)?))
    }

    fn close(&mut self) {
        self.file = None;
    }
}
