//! The reader of a process's cgroups and mounts.

#![no_main]

#[path = "../../engine/src/machine/cgroup.rs"]
mod cgroup;

// The input is the two lists and then the text of every other file, with `|` between.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |&byte| byte == b'|');
    let [memberships, mounts, file] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let _ = cgroup::memory_limit(|path| match path.to_str() {
        Some("/proc/self/cgroup") => Some(memberships.into()),
        Some("/proc/self/mountinfo") => Some(mounts.into()),
        // Otherwise the usual folder would always have the cgroup, and the mounts would never be read.
        _ if path.starts_with("/sys") && !mounts.is_empty() => None,
        _ => Some(file.into()),
    });
});
