//! The memory limit that cgroups of either version put on a process. `plugin/fuzz` compiles this file alone.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

/// A place where a hierarchy that controls memory can be read.
struct Mount {
    version: Version,
    /// The cgroup that is at `folder`. In a container it is often the container's own.
    top: PathBuf,
    folder: PathBuf,
}

/// The least limit on the process's cgroups and their ancestors. `read` gives the content of a file.
pub fn memory_limit(read: impl Fn(&Path) -> Option<Vec<u8>>) -> Option<u64> {
    let memberships = read("/proc/self/cgroup".as_ref())?;
    // Only one hierarchy controls memory. It is that of version 2 unless one of version 1 does.
    let (version, group) =
        lines(&memberships).filter_map(membership).min_by_key(|(version, _)| *version == Version::Two)?;
    let usual = Mount::usual(version);
    let in_usual = || usual.limit_of(group, &read);
    let in_listed = || {
        let mounts = read("/proc/self/mountinfo".as_ref())?;
        let of_version = lines(&mounts).filter_map(Mount::parse).filter(|mount| mount.version == version);
        of_version.filter_map(|mount| mount.limit_of(group, &read)).min()
    };
    // The kernel is slow to list the mounts, and a host may have thousands.
    if usual.has(group, &read) { in_usual().or_else(in_listed) } else { in_listed().or_else(in_usual) }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

fn names_memory(list: &[u8]) -> bool {
    list.split(|&byte| byte == b',').any(|name| name == b"memory")
}

/// The line has a number, the controllers and a cgroup. Version 2 names no controllers.
fn membership(line: &[u8]) -> Option<(Version, &Path)> {
    let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
    let version = match fields.next()? {
        [] => Version::Two,
        controllers if names_memory(controllers) => Version::One,
        _ => return None,
    };
    Some((version, Path::new(OsStr::from_bytes(fields.next()?))))
}

/// The kernel writes a space, a tab, a newline or a backslash in a mount's path as `\` and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    loop {
        field = match field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                path.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return OsString::from_vec(path).into(),
        };
    }
}

impl Mount {
    /// The line is `ID PARENT DEVICE TOP FOLDER ... - TYPE SOURCE OPTIONS`.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let top = fields.nth(3)?;
        let folder = fields.next()?;
        fields.find(|field| field == b"-")?;
        let version = match fields.next()? {
            b"cgroup2" => Version::Two,
            b"cgroup" if names_memory(fields.nth(1)?) => Version::One,
            _ => return None,
        };
        Some(Self { version, top: unescape(top), folder: unescape(folder) })
    }

    /// Where most systems mount it. It also serves where the list of mounts leads to no limit, as in a sandbox that only
    /// imitates one.
    fn usual(version: Version) -> Self {
        let folder = match version {
            Version::One => "/sys/fs/cgroup/memory",
            Version::Two => "/sys/fs/cgroup",
        };
        Self { version, top: "/".into(), folder: folder.into() }
    }

    /// Whether it has a cgroup with the whole path of `group`.
    fn has(&self, group: &Path, read: impl Fn(&Path) -> Option<Vec<u8>>) -> bool {
        let in_every_group = match self.version {
            Version::One => "memory.limit_in_bytes",
            Version::Two => "cgroup.controllers",
        };
        group
            .strip_prefix(&self.top)
            .is_ok_and(|group| read(&self.folder.join(group).join(in_every_group)).is_some())
    }

    /// The least limit from `group` up to the top of the mount, if that shows the group. `u64::MAX` stands for "max".
    fn limit_of(&self, group: &Path, read: impl Fn(&Path) -> Option<Vec<u8>>) -> Option<u64> {
        let figure = |folder: &Path, file: &str, label: &str| {
            let text = String::from_utf8(read(&folder.join(file))?).ok()?;
            match text.lines().find_map(|line| line.strip_prefix(label))?.trim() {
                "max" => Some(u64::MAX),
                number => number.parse().ok(),
            }
        };
        let folders = group.strip_prefix(&self.top).ok()?.ancestors().map(|group| self.folder.join(group));
        let in_each = |file| folders.clone().filter_map(move |folder| figure(&folder, file, ""));
        match self.version {
            Version::One => {
                // The nearest covers all ancestors, even those that a container cannot see.
                let of_all = |folder: PathBuf| figure(&folder, "memory.stat", "hierarchical_memory_limit ");
                folders.clone().find_map(of_all).or_else(|| in_each("memory.limit_in_bytes").min())
            }
            // Past the second, the kernel throttles the process until it is all but stopped.
            Version::Two => in_each("memory.max").chain(in_each("memory.high")).min(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> Option<u64> {
        let lists = [("/proc/self/cgroup", memberships), ("/proc/self/mountinfo", mounts)];
        memory_limit(|path| {
            lists.iter().chain(files).find(|file| path == Path::new(file.0)).map(|file| file.1.into())
        })
    }

    const CONTAINER: &str = "\
        40 36 0:35 /docker/c /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n\
        41 36 0:36 /docker/c /sys/fs/cgroup/memory ro shared:7 master:2 - cgroup cgroup rw,blkio,memory\n";

    #[test]
    fn version_1_limits_inside_a_container() {
        let files = [
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "900\n"),
            ("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "300\n"),
            // The containers that this one runs.
            ("/sys/fs/cgroup/memory/docker/memory.limit_in_bytes", "100\n"),
        ];
        assert_eq!(limit("5:cpu:/\n4:blkio,memory:/docker/c/job/step\n0::/\n", CONTAINER, &files), Some(300));
        assert_eq!(limit("4:blkio,memory:/docker/c\n", CONTAINER, &files), Some(900));
    }

    #[test]
    fn version_1_limits_above_a_container() {
        let files = [
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/sys/fs/cgroup/memory/memory.stat", "rss 5\nhierarchical_memory_limit 200\ntotal_rss 5\n"),
        ];
        assert_eq!(limit("4:memory:/docker/c\n", CONTAINER, &files), Some(200));
    }

    #[test]
    fn version_2_has_two_limits_at_each_level_wherever_it_is_mounted() {
        let mounts = r"30 24 0:26 / /my\040groups rw - cgroup2 none rw";
        let files = [
            ("/my groups/a/memory.max", "700\n"),
            ("/my groups/a/memory.high", "max\n"),
            ("/my groups/a/b:c/memory.max", "max\n"),
            ("/my groups/a/b:c/memory.high", "400\n"),
        ];
        assert_eq!(limit("0::/a/b:c\n", mounts, &files), Some(400));
        assert_eq!(limit("0::/a/other\n", mounts, &files), Some(700));
        assert_eq!(limit("0::/other\n", mounts, &files), None);
    }

    #[test]
    fn only_the_hierarchy_that_controls_memory_is_read() {
        let files = [
            ("/sys/fs/cgroup/memory.max", "100\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "900\n"),
        ];
        assert_eq!(limit("0::/\n4:memory:/\n", "", &files), Some(900));
        assert_eq!(limit("0::/\n4:cpu:/\n", "", &files), Some(100));
    }

    #[test]
    fn the_mounts_count_only_if_the_usual_folder_lacks_the_cgroup_or_a_limit() {
        let mounts = "30 24 0:26 / /other rw - cgroup2 none rw";
        let files = [
            ("/other/memory.max", "100\n"),
            ("/sys/fs/cgroup/memory.max", "700\n"),
            ("/sys/fs/cgroup/a/cgroup.controllers", ""),
        ];
        assert_eq!(limit("0::/a\n", mounts, &files), Some(700));
        assert_eq!(limit("0::/b\n", mounts, &files), Some(100));
        assert_eq!(limit("0::/a\n", mounts, &[files[0], files[2]]), Some(100));
    }

    #[test]
    fn the_usual_folders_serve_without_a_list_of_mounts() {
        assert_eq!(limit("0::/a\n", "", &[("/sys/fs/cgroup/memory.high", "500\n")]), Some(500));
    }
}
