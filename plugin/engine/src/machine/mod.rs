//! How much of the machine this process may use.

mod cgroup;

use crate::bail;
use crate::error::Result;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MOST_THREADS: u32 = 1024;

/// The number of threads that an option asks for. `None` if it leaves that to the default.
pub fn threads_asked_for(option: u32) -> Result<Option<usize>> {
    if option > MOST_THREADS {
        bail!(InvalidArgument, "threads is {option}, above the limit of {MOST_THREADS}");
    }
    Ok((option != 0).then_some(option as usize))
}

/// Respects the affinity mask and the cgroup's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS as usize))
}

/// The least of the machine's memory and the limits of this process's cgroups and their ancestors.
pub fn memory() -> u64 {
    cgroup::memory_limit(read).into_iter().chain(installed_memory()).min().unwrap_or(u64::MAX)
}

/// The kernel's files claim to be empty, so `fs::read` would take each in many small steps.
fn read(file: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(file).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn installed_memory() -> Option<u64> {
    let info = String::from_utf8(read("/proc/meminfo".as_ref())?).ok()?;
    let kibibytes: u64 = info.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
