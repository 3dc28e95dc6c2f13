//! The file of a model or an adapter, which is kept open so that it can be loaded again after it has been removed or
//! replaced. For one that came as bytes, it is a copy of those.
#![forbid(unsafe_code)]

use super::paths::for_helper;
use crate::protocol::Origin;
use ebb_engine::{Error, Result, Source};
use ebb_guest::lock;
use ebb_sys::file::above_standard_streams;
use ebb_sys::shared_memory;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

pub struct Original {
    pub file: Arc<File>,
    pub origin: Origin,
    /// When it had last been written to, as it was first loaded.
    modified: Option<SystemTime>,
}

fn modified(file: &File) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Original {
    pub fn has_changed(&self) -> bool {
        modified(&self.file) != self.modified
    }
}

/// The files that one engine keeps. Any number of loads of one file take one descriptor.
#[derive(Default)]
pub struct Originals(Mutex<Vec<(Inode, Weak<File>)>>);

#[derive(PartialEq)]
struct Inode {
    device: u64,
    number: u64,
}

impl Originals {
    pub fn keep(&self, source: Source) -> Result<Original> {
        let origin = Origin {
            offset: source.offset(),
            size: source.size(),
            path: source.path().map(for_helper),
            data_dir: source.data_dir.as_deref().map(for_helper),
            was_bytes: source.in_memory().is_some(),
        };
        let bytes = source.in_memory().unwrap_or_default();
        let file = match source.into_file() {
            Some(file) => self.share(file),
            None => shared_memory::copy_of(bytes).map(Arc::new),
        };
        let file = file.map_err(|cause| Error::io("cannot keep it for the engine's helper", cause))?;
        Ok(Original { modified: modified(&file), file, origin })
    }

    fn share(&self, file: File) -> std::io::Result<Arc<File>> {
        let inode =
            file.metadata().map(|metadata| Inode { device: metadata.dev(), number: metadata.ino() })?;
        let mut kept = lock(&self.0);
        kept.retain(|(_, file)| file.strong_count() != 0);
        if let Some(same) =
            kept.iter().filter(|(listed, _)| *listed == inode).find_map(|(_, file)| file.upgrade())
        {
            return Ok(same);
        }
        let file = Arc::new(File::from(above_standard_streams(file.into())?));
        kept.push((inode, Arc::downgrade(&file)));
        Ok(file)
    }
}
