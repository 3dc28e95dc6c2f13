//! A record of all that the process holds, and the difference between two records.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::{fmt, io};

use super::mappings::{self, Mapping, ThreadStack};
use super::probes::Item;
use super::record::{self, Record};
use super::{Figures, Leftover, Thresholds};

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
    record: Record,
}

impl Snapshot {
    /// Measures this process.
    ///
    /// # Errors
    /// When `/proc` is not mounted or too few descriptors are free.
    pub fn take() -> io::Result<Self> {
        let record = Record::new()?;
        let figures = Figures::measure(&mut |item| record.append(item))?;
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
        let earlier_bytes = earlier.record.read()?;
        let later_bytes = self.record.read()?;
        let before = record::parse(&earlier_bytes);
        let after = record::parse(&later_bytes);
        let mut leftovers =
            mappings::name_new(&mappings_in(&before), &mappings_in(&after), &stacks_in(&after));
        // With no random seed, for which glibc 2.41 would map pages that the next snapshot sees.
        let old: HashSet<_, BuildHasherDefault<DefaultHasher>> = before.iter().map(identity).collect();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        for item in after.iter().filter(|item| !old.contains(&identity(item))) {
            leftovers.push(match *item {
                Item::Mapping(_) => continue,
                Item::Thread { id, name, .. } => Leftover::Thread { id, name: text(name) },
                Item::Descriptor { number, target } => Leftover::Descriptor { number, target: text(target) },
                Item::Key(number) => Leftover::Key { number },
            });
        }
        Ok(Difference { change: self.figures - earlier.figures, leftovers })
    }
}

/// The item without what may change while it stays the same one: a thread's name and stack pointer.
fn identity<'a>(item: &Item<'a>) -> Item<'a> {
    match *item {
        Item::Thread { id, .. } => Item::Thread { id, stack: 0, name: b"" },
        other => other,
    }
}

fn stacks_in(items: &[Item<'_>]) -> Vec<ThreadStack> {
    let stack = |item: &Item<'_>| match *item {
        Item::Thread { id, stack, .. } => Some(ThreadStack { id, pointer: stack }),
        _ => None,
    };
    items.iter().filter_map(stack).collect()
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
