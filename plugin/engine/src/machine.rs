//! How much of the machine this process may use.

use crate::bail;
use crate::error::Result;
use std::fs::read_to_string;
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
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    groups.lines().filter_map(limit_of_cgroup).chain(installed_memory()).min().unwrap_or(u64::MAX)
}

fn installed_memory() -> Option<u64> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = info.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

/// `line` is as in `/proc/self/cgroup`: a number, the controllers and a path. Version 2 names no controllers.
fn limit_of_cgroup(line: &str) -> Option<u64> {
    let (_number, rest) = line.split_once(':')?;
    let (controllers, group) = rest.split_once(":/")?;
    let limit_of = |group: &Path| {
        let file = if controllers.is_empty() {
            Path::new("/sys/fs/cgroup").join(group).join("memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            Path::new("/sys/fs/cgroup/memory").join(group).join("memory.limit_in_bytes")
        } else {
            return None;
        };
        read_to_string(file).ok()?.trim().parse().ok()
    };
    Path::new(group).ancestors().filter_map(limit_of).min()
}
