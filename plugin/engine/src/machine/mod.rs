//! How much of the machine this process may use.

mod cgroup;

use crate::bail;
use crate::error::Result;
use std::fs::{read, read_to_string};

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
    let memberships = read("/proc/self/cgroup").unwrap_or_default();
    let mounts = read("/proc/self/mountinfo").unwrap_or_default();
    let of_cgroups = cgroup::memory_limit(&memberships, &mounts, |file| read_to_string(file).ok());
    of_cgroups.into_iter().chain(installed_memory()).min().unwrap_or(u64::MAX)
}

fn installed_memory() -> Option<u64> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = info.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
