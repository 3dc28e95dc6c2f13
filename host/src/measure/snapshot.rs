//! A record of all that the process holds, and the difference between two records.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::mappings::{self, Mapping};
use super::probes::{self, Item, RECORD_NAME};
use super::{Figures, Leftover, Thresholds, procfs};

/// The process's [`Figures`], with each mapping, thread, descriptor and key by name.
///
/// The names are kept outside the address space, in a memory file. So a snapshot holds one descriptor, which
/// no measurement counts.
///
/// ```
/// use ebb_host::measure::{Leftover, Metric, Snapshot};
///
/// let first = Snapshot::take()?;
/// let second = Snapshot::take()?;
/// let _file = std::fs::File::open("/dev/null")?;
/// let left = Snapshot::take()?.since(&first)?;
///
/// assert_eq!([Metric::VirtualSize, Metric::LibcHeap, Metric::Descriptors].map(|m| left.change[m]), [0, 0, 1]);
/// assert!(matches!(&left.leftovers[..], [Leftover::Descriptor { target, .. }] if target == "/dev/null"));
/// assert!(second.since(&first)?.leftovers.is_empty());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Snapshot {
    figures: Figures,
    record: File,
}

impl Snapshot {
    /// Measures this process.
    ///
    /// # Errors
    /// When `/proc` is not mounted or too few descriptors are free.
    pub fn take() -> io::Result<Self> {
        let record = procfs::memory_file(RECORD_NAME)?;
        let figures = probes::measure(&mut |item| write_item(&record, item))?;
        Ok(Self { figures, record })
    }

    /// The numbers.
    pub fn figures(&self) -> Figures {
        self.figures
    }

    /// What this snapshot has that `earlier` has not. Libraries are explained as they are loaded now, so call
    /// it before the process unloads anything else.
    ///
    /// # Errors
    /// When something has closed a snapshot's descriptor.
    pub fn since(&self, earlier: &Snapshot) -> io::Result<Difference> {
        let (before, after) = (earlier.read()?, self.read()?);
        let (before, after) = (read_items(&before), read_items(&after));
        let threads: Vec<(i32, u64)> = after
            .iter()
            .filter_map(
                |item| if let Item::Thread { id, stack, .. } = *item { Some((id, stack)) } else { None },
            )
            .collect();
        let mut leftovers = mappings::name_new(&mappings_in(&before), &mappings_in(&after), &threads);
        let old: std::collections::HashSet<_> = before.iter().map(identity).collect();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        leftovers.extend(after.iter().filter(|item| !old.contains(&identity(item))).filter_map(|item| {
            match *item {
                Item::Mapping(_) => None,
                Item::Thread { id, name, .. } => Some(Leftover::Thread { id, name: text(name) }),
                Item::Descriptor { number, target } => {
                    Some(Leftover::Descriptor { number, target: text(target) })
                }
                Item::Key(number) => Some(Leftover::Key { number }),
            }
        }));
        Ok(Difference { change: self.figures - earlier.figures, leftovers })
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.record.metadata()?.len() as usize];
        self.record.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }
}

/// A record is a tag, two numbers and a text with its length.
const HEADER: usize = 1 + 4 + 8 + 2;

fn write_item(mut record: &File, item: Item<'_>) -> io::Result<()> {
    let (tag, number, text) = identity(&item);
    let (stack, text) = if let Item::Thread { stack, name, .. } = item { (stack, name) } else { (0, text) };
    let mut header = [tag; HEADER];
    header[1..5].copy_from_slice(&number.to_ne_bytes());
    header[5..13].copy_from_slice(&stack.to_ne_bytes());
    header[13..].copy_from_slice(&(text.len() as u16).to_ne_bytes());
    record.write_all(&header)?;
    record.write_all(text)
}

fn read_items(mut bytes: &[u8]) -> Vec<Item<'_>> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    std::iter::from_fn(|| {
        let [tag] = take(&mut bytes)?;
        let number = i32::from_ne_bytes(take(&mut bytes)?);
        let stack = u64::from_ne_bytes(take(&mut bytes)?);
        let length = u16::from_ne_bytes(take(&mut bytes)?);
        let text = bytes.split_off(..length.into())?;
        Some(match tag {
            b'm' => Item::Mapping(text),
            b't' => Item::Thread { id: number, stack, name: text },
            b'd' => Item::Descriptor { number, target: text },
            _ => Item::Key(number as u32),
        })
    })
    .collect()
}

/// What makes two items the same one. A thread that changes its name is still the same thread.
fn identity<'a>(item: &Item<'a>) -> (u8, i32, &'a [u8]) {
    match *item {
        Item::Mapping(line) => (b'm', 0, line),
        Item::Thread { id, .. } => (b't', id, b""),
        Item::Descriptor { number, target } => (b'd', number, target),
        Item::Key(number) => (b'k', number as i32, b""),
    }
}

fn mappings_in<'a>(items: &[Item<'a>]) -> Vec<Mapping<'a>> {
    items
        .iter()
        .filter_map(|item| if let Item::Mapping(line) = item { Mapping::parse(line) } else { None })
        .collect()
}

/// What a later [`Snapshot`] has that an earlier one has not. It prints as a short report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// By how much each metric rose.
    pub change: Figures,
    /// Each new mapping, thread, descriptor and key.
    pub leftovers: Vec<Leftover>,
}

impl Difference {
    /// Whether no metric rose by more than its limit.
    pub fn is_within(&self, thresholds: &Thresholds) -> bool {
        thresholds.excesses(&self.change).next().is_none()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:+}", self.change)?;
        self.leftovers.iter().try_for_each(|leftover| write!(f, "\n  {leftover}"))
    }
}
