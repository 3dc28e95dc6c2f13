//! Finds and checks the files of a model's external data.

use crate::error::{Error, Result};
use crate::source::Source;
use crate::stamp::Stamp;
use ebb_capsule::Backing;
use ebb_sys::file::open_for_reading;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

/// A file of external data.
pub struct External {
    pub path: PathBuf,
    pub stamp: Stamp,
    /// `None` if it is opened for each use.
    file: Option<File>,
}

/// The file, and its state, that a load of `model` would read for the external data that it names as `location`.
pub fn find_data(model: &Source, location: &Path) -> Result<(PathBuf, Stamp)> {
    External::open(model, location, 0).map(|data| (data.path, data.stamp))
}

impl External {
    /// Opens the data that `model` names as `location`, which must have at least `least_size` bytes.
    pub fn open(model: &Source, location: &Path, least_size: u64) -> Result<Self> {
        let Some(folder) = &model.data_dir else {
            return Err(Error::invalid_model(
                "a model loaded from a descriptor or from bytes has no folder; set data_dir",
            ));
        };
        let outside =
            || Error::invalid_model(format!("it points outside the model's folder, {}", folder.display()));
        let failed =
            |cause| Error::io(format_args!("cannot open {}", folder.join(location).display()), cause);
        if climbs_out(location) {
            return Err(outside());
        }
        let path = folder.join(location).canonicalize().map_err(failed)?;
        let is_in_folder = folder.canonicalize().is_ok_and(|folder| path.starts_with(folder));
        if !is_in_folder && !is_in_folder_of_link_target(model, &path) {
            return Err(outside());
        }
        let file = open_for_reading(&path).map_err(failed)?;
        let stamp = Stamp::of(&file).map_err(failed)?;
        if stamp.size < least_size {
            let message =
                format!("it is truncated: it has {} bytes, and the model needs {least_size}", stamp.size);
            return Err(Error::invalid_model(message));
        }
        Ok(Self { path, stamp, file: Some(file) })
    }

    /// From now on it is opened for each use.
    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn backing(&self, may_map: bool) -> Backing<'_> {
        match &self.file {
            Some(file) => Backing::File { file, may_map },
            None => Backing::Path { path: &self.path, may_map },
        }
    }
}

/// Whether `location` is absolute, or leaves its folder at any point on its way.
fn climbs_out(location: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    location.components().try_fold(0, step).is_none()
}

/// The Hugging Face cache makes a model and its data links into one folder of blobs.
fn is_in_folder_of_link_target(model: &Source, data: &Path) -> bool {
    let target = model.path().and_then(|model| model.canonicalize().ok());
    target.as_deref().and_then(Path::parent).is_some_and(|folder| data.starts_with(folder))
}
