//! How much of the machine this process may use.

use std::fs::read_to_string;
use std::path::Path;

/// Respects the affinity mask and the cgroup's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(super::MOST_THREADS as usize))
}

/// The least of the machine's memory and the limits of this process's cgroup and its ancestors.
pub fn memory() -> u64 {
    let info = read_to_string("/proc/meminfo").unwrap_or_default();
    let total =
        info.strip_prefix("MemTotal:").and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit =
            |group: &Path| read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.chain(total.map(|kibibytes| kibibytes << 10)).min().unwrap_or(u64::MAX)
}
