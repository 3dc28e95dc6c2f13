//! Tells one state of one file from any other, without reading it.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, io};

/// One state of one regular file. Its text is part of the prepared cache's format.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    device: u64,
    inode: u64,
    pub(crate) size: u64,
    modified: Time,
    changed: Time,
}

#[derive(Clone, Copy, PartialEq)]
struct Time {
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    /// The state of an open file.
    pub fn of(file: &File) -> io::Result<Self> {
        Self::new(&file.metadata()?)
    }

    /// The state of the file that `path` leads to.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::new(&path.metadata()?)
    }

    fn new(metadata: &Metadata) -> io::Result<Self> {
        if metadata.is_dir() {
            return Err(io::Error::other("it is a directory, not a regular file"));
        }
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: Time { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() },
            changed: Time { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() },
        })
    }

    /// Waits until a further write would give the file another stamp.
    pub fn wait_for_clock_tick(&self) {
        /// File times advance in ticks of up to 10 ms.
        const TWO_TICKS: Duration = Duration::from_millis(20);
        let changed = Duration::new(self.changed.seconds.max(0) as u64, self.changed.nanoseconds as u32);
        if let Some(age) = UNIX_EPOCH.elapsed().ok().and_then(|now| now.checked_sub(changed)) {
            std::thread::sleep(TWO_TICKS.saturating_sub(age));
        }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, inode, size, modified, changed } = self;
        write!(out, "{device}:{inode}:{size}:{modified}:{changed}")
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.seconds, self.nanoseconds)
    }
}
