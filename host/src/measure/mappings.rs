//! Finds the address ranges that are new between two lists of mappings, and says what each one is.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Leftover;
use super::pinning::{self, Survivor};
use super::procfs::number;

/// The size and alignment of a thread's arena in 64-bit glibc.
const ARENA: u64 = 64 << 20;
/// A guard is one page, and pages are at most this large.
const LARGEST_GUARD: u64 = 64 << 10;

/// A line of `/proc/self/maps`, or a part of its range.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    pub start: u64,
    pub end: u64,
    pub permissions: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        // The fields are the range, the permissions, the offset, the device, the inode and the name.
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut range = fields.next()?.split(|&byte| byte == b'-');
        let start = number(range.next()?, 16)?;
        let end = number(range.next()?, 16)?;
        let permissions = fields.next()?;
        let name = fields.nth(3).unwrap_or_default().trim_ascii_start();
        (start < end).then_some(Self { start, end, permissions, name })
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    fn path(&self) -> Option<&'a Path> {
        self.name.starts_with(b"/").then(|| Path::new(OsStr::from_bytes(self.name)))
    }

    /// The name, less the mark that it gains when its file is deleted or replaced.
    fn lasting_name(&self) -> &'a [u8] {
        self.name.strip_suffix(b" (deleted)").unwrap_or(self.name)
    }

    fn is_anonymous(&self, permissions: &[u8]) -> bool {
        self.permissions == permissions && (self.name.is_empty() || self.name.starts_with(b"[anon:"))
    }
}

/// The parts of `after` that `before` does not cover under the same name. Comparing ranges instead of lines
/// also finds a new mapping that the kernel has merged with an old neighbour. Both lists are sorted.
fn subtract<'a>(before: &[Mapping<'_>], after: &[Mapping<'a>]) -> Vec<Mapping<'a>> {
    let mut new = Vec::new();
    for mapping in after {
        let mut start = mapping.start;
        let overlapping = before[before.partition_point(|old| old.end <= mapping.start)..]
            .iter()
            .take_while(|old| old.start < mapping.end);
        for old in overlapping.filter(|old| old.lasting_name() == mapping.lasting_name()) {
            if start < old.start {
                new.push(Mapping { start, end: old.start, ..*mapping });
            }
            start = start.max(old.end);
        }
        if start < mapping.end {
            new.push(Mapping { start, ..*mapping });
        }
    }
    new
}

/// Where a thread's stack is in use.
pub struct ThreadStack {
    pub id: i32,
    pub pointer: u64,
}

/// Names what is new in `after`.
pub fn name_new(before: &[Mapping<'_>], after: &[Mapping<'_>], threads: &[ThreadStack]) -> Vec<Leftover> {
    let images = pinning::loaded_images();
    let mut libraries = BTreeMap::new();
    let mut files = BTreeMap::new();
    let mut others = Vec::new();
    let mut new = subtract(before, after);
    new.reverse();
    while let Some(mut mapping) = new.pop() {
        if let Some(image) = images.iter().find(|image| image.range.contains(&mapping.start)) {
            // An image's zero-filled tail has no name, and may have merged with whatever follows it.
            if mapping.end > image.range.end {
                new.push(Mapping { start: image.range.end, ..mapping });
                mapping.end = image.range.end;
            }
            let path = mapping.path().unwrap_or(&image.path);
            libraries.entry(image.range.start).or_insert(Survivor { path, bytes: 0 }).bytes += mapping.size();
        } else if let Some(path) = mapping.path() {
            *files.entry(path).or_insert(0) += mapping.size();
        } else {
            others.push(name_anonymous(mapping, &mut new, threads));
        }
    }
    let mut leftovers = pinning::explain(&libraries.into_values().collect::<Vec<_>>());
    leftovers.extend(files.into_iter().map(|(path, bytes)| Leftover::File { path: path.into(), bytes }));
    leftovers.extend(others);
    leftovers
}

/// Recognizes glibc's arenas and stacks, which are two adjacent mappings each. `rest` is the mappings still
/// to be named, the next one last; the second of a pair is removed from it.
fn name_anonymous(mapping: Mapping<'_>, rest: &mut Vec<Mapping<'_>>, threads: &[ThreadStack]) -> Leftover {
    if mapping.name == b"[heap]" {
        return Leftover::HeapGrowth { bytes: mapping.size() };
    }
    if let Some(next) = rest.last_mut().filter(|next| next.start == mapping.end) {
        let arena_end = mapping.start.saturating_add(ARENA);
        if mapping.is_anonymous(b"rw-p")
            && next.is_anonymous(b"---p")
            && mapping.start.is_multiple_of(ARENA)
            && (next.start..=next.end).contains(&arena_end)
        {
            next.start = arena_end;
            rest.pop_if(|next| next.size() == 0);
            return Leftover::MallocArena { bytes: ARENA };
        }
        if mapping.is_anonymous(b"---p") && mapping.size() <= LARGEST_GUARD && next.is_anonymous(b"rw-p") {
            let range = mapping.start..next.end;
            rest.pop();
            let thread =
                threads.iter().find(|thread| range.contains(&thread.pointer)).map(|thread| thread.id);
            return Leftover::Stack { bytes: range.end - range.start, thread };
        }
    }
    let label =
        String::from_utf8_lossy(&[mapping.permissions, mapping.name].join(&b' ')).trim_end().to_owned();
    Leftover::Anonymous { address: mapping.start, bytes: mapping.size(), label }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const AFTER: &str = "\
        10000-32000 rw-p 00000000 00:00 0        [heap]\n\
        40000-42000 r--p 00000000 fe:00 7        /data/my model.onnx\n\
        50000-53000 rw-p 00000000 00:00 0 \n\
        4000000-4021000 rw-p 00000000 00:00 0 \n\
        4021000-8000000 ---p 00000000 00:00 0 \n\
        9000000-9001000 ---p 00000000 00:00 0 \n\
        9001000-9801000 rw-p 00000000 00:00 0 ";

    fn parse(text: &[u8]) -> Vec<Mapping<'_>> {
        text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect()
    }

    #[test]
    fn new_ranges_are_named_even_when_merged_with_old_ones() {
        let before = parse(b"10000-31000 rw-p 0 00:00 0 [heap]\n51000-53000 rw-p 0 00:00 0");
        let expected = [
            Leftover::File { path: "/data/my model.onnx".into(), bytes: 0x2000 },
            Leftover::HeapGrowth { bytes: 0x1000 },
            Leftover::Anonymous { address: 0x50000, bytes: 0x1000, label: "rw-p".into() },
            Leftover::MallocArena { bytes: ARENA },
            Leftover::Stack { bytes: 0x80_1000, thread: Some(7) },
        ];
        assert_eq!(
            name_new(&before, &parse(AFTER.as_bytes()), &[ThreadStack { id: 7, pointer: 0x980_0000 }]),
            expected
        );
    }

    #[test]
    fn a_file_that_was_replaced_meanwhile_is_not_new() {
        let before = parse(b"40000-42000 r--p 0 fe:00 7 /bin/host");
        assert_eq!(name_new(&before, &parse(b"40000-42000 r--p 0 fe:00 7 /bin/host (deleted)"), &[]), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn mutated_lists_are_named_without_losing_a_byte(
            changes in vec((0..AFTER.len(), select(&b"0148f- \n/\xff"[..])), 4),
        ) {
            let mut text = AFTER.as_bytes().to_vec();
            for (place, byte) in changes {
                text[place] = byte;
            }
            let after = parse(&text);
            let named: u64 = name_new(&[], &after, &[]).iter().filter_map(Leftover::bytes).sum();
            prop_assert_eq!(named, after.iter().map(Mapping::size).sum::<u64>(), "{}", text.escape_ascii());
        }
    }
}
