//! The reader of a process's cgroups and mounts.

#![no_main]

#[path = "../../engine/src/machine/cgroup.rs"]
mod cgroup;

// The input is the two lists and then the text of every other file, with `|` between.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |&byte| byte == b'|');
    let [memberships, mounts, file] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let _ = cgroup::memory_limit(memberships, mounts, |_| String::from_utf8(file.into()).ok());
});
