//! Tells one state of one file from another, without reading it.
//!
//! Different stamps always mean that something happened to the file. Equal stamps mean equal content only if the
//! stamp [is evidence](Stamp::is_evidence), and only since the file was [settled](Stamp::settle).

use ebb_sys::{change_time, library_file};
use std::fs::{File, Metadata};
use std::ops::Range;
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

    /// The state of the library at `path`, or of the package that has it.
    pub fn of_library(path: &Path) -> io::Result<Self> {
        Self::new(&library_file::metadata(path)?)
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

    /// Whether the change time of `file`, whose stamp this is, comes from the kernel and follows its writes.
    pub fn is_evidence(&self, file: &File) -> bool {
        // Whole seconds come from a file system that counts no finer, or from a tool that built its image. A real
        // time also tells a file from an earlier one that had the same device and inode numbers.
        self.changed.nanoseconds != 0 && change_time::is_kept_for(file, self.device)
    }

    /// Sees to it that, from now on, `part` of `file` cannot change and keep this stamp. False if that failed or
    /// was stopped.
    pub(crate) fn settle(&self, file: &File, part: Range<u64>, is_stopped: &dyn Fn() -> bool) -> bool {
        /// The last step cannot be stopped, so the bulk of a new file goes to the disk before it, in steps.
        const STEP: u64 = 8 << 20;
        self.wait_for_clock_tick();
        for start in part.step_by(STEP as usize) {
            if is_stopped() {
                return false;
            }
            change_time::start_writing_back(file, start, STEP);
        }
        change_time::finish_writes(file).is_ok()
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How long ago the file changed. `None` if that is in the future.
    pub fn age(&self) -> Option<Duration> {
        let changed = Duration::new(self.changed.seconds.max(0) as u64, self.changed.nanoseconds as u32);
        UNIX_EPOCH.elapsed().ok()?.checked_sub(changed)
    }

    /// What a write changes, and a new name, link or mode does not.
    pub fn of_content(&self) -> [u64; 4] {
        [self.inode, self.size, self.modified.seconds as u64, self.modified.nanoseconds as u64]
    }

    /// Waits until the clock that file times come from has moved on from this stamp.
    pub fn wait_for_clock_tick(&self) {
        /// File times advance in ticks of up to 10 ms.
        const TWO_TICKS: Duration = Duration::from_millis(20);
        if let Some(age) = self.age() {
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
