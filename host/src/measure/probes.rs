//! Takes each measurement. Nothing here allocates.

use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;

use super::c_library;
use super::mappings::Mapping;
use super::procfs::{self, PathBuffer, number, words};

pub use c_library::libc_heap;

/// The name of the memory files that hold snapshots. Their descriptors are not counted.
pub const RECORD_NAME: &CStr = c"ebb-snapshot";

/// One thing that the process holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item<'a> {
    /// A line of `/proc/self/maps`.
    Mapping(&'a [u8]),
    /// `stack` is its stack pointer, or 0 if it is running.
    Thread {
        id: i32,
        stack: u64,
        name: &'a [u8],
    },
    Descriptor {
        number: i32,
        target: &'a [u8],
    },
    Key(u32),
}

/// Is shown each item that a probe counts.
pub type Visitor<'a> = &'a mut dyn FnMut(Item<'_>) -> io::Result<()>;

#[derive(Default)]
pub struct AddressSpace {
    pub bytes: i64,
    pub mappings: i64,
}

pub fn address_space(visit: Visitor<'_>) -> io::Result<AddressSpace> {
    let mut space = AddressSpace::default();
    procfs::lines(procfs::open(c"/proc/self/maps")?, |line| match Mapping::parse(line) {
        Some(mapping) if !matches!(mapping.name, b"[stack]" | b"[vsyscall]") => {
            space.bytes += mapping.size() as i64;
            space.mappings += 1;
            visit(Item::Mapping(line))
        }
        _ => Ok(()),
    })?;
    Ok(space)
}

/// Resident memory, in bytes.
pub struct Resident {
    pub anonymous: i64,
    pub file_backed: i64,
}

/// Prefers `smaps_rollup`, which walks the page tables. `status`, the fallback for kernels without it, has
/// counters that lag by some pages for each core.
pub fn resident() -> io::Result<Resident> {
    let file = procfs::open(c"/proc/self/smaps_rollup").or_else(|_| procfs::open(c"/proc/self/status"))?;
    let mut total = None;
    let mut anonymous = None;
    procfs::lines(file, |line| {
        let mut words = words(line);
        let figure = match words.next() {
            Some(b"Rss:" | b"VmRSS:") => &mut total,
            Some(b"Anonymous:" | b"RssAnon:") => &mut anonymous,
            _ => return Ok(()),
        };
        *figure = words.next().and_then(|word| number(word, 10)).map(|kib| kib as i64 * 1024);
        Ok(())
    })?;
    let (total, anonymous) = total.zip(anonymous).ok_or(io::ErrorKind::Unsupported)?;
    Ok(Resident { anonymous, file_backed: total - anonymous })
}

pub fn threads(visit: Visitor<'_>) -> io::Result<i64> {
    /// The kernel's flag for a thread that has begun to exit. `pthread_join` returns before it is unlisted.
    const PF_EXITING: u64 = 4;
    /// The place of the flags among the words of `stat` that follow the name.
    const FLAGS_FIELD: usize = 6;
    let mut count = 0;
    procfs::numbers(&procfs::open(c"/proc/self/task")?, |id| {
        let mut path = PathBuffer::default();
        let mut stat = [0; 256];
        let stat = match procfs::head(path.format(format_args!("/proc/self/task/{id}/stat")), &mut stat) {
            // The thread has ended since it was listed.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => return Ok(()),
            stat => stat?,
        };
        // The name may itself hold brackets and spaces.
        let open = stat.iter().position(|&byte| byte == b'(').ok_or(io::ErrorKind::InvalidData)?;
        let close = stat.iter().rposition(|&byte| byte == b')').ok_or(io::ErrorKind::InvalidData)?;
        let flags = words(&stat[close + 1..]).nth(FLAGS_FIELD).and_then(|word| number(word, 10));
        if flags.is_some_and(|flags| flags & PF_EXITING != 0) {
            return Ok(());
        }
        count += 1;
        visit(Item::Thread { id, stack: stack_pointer(id).unwrap_or(0), name: &stat[open + 1..close] })
    })?;
    Ok(count)
}

/// The stack pointer of a thread that is waiting: the last word but one of its `syscall` file.
fn stack_pointer(thread: i32) -> Option<u64> {
    let mut path = PathBuffer::default();
    let mut line = [0; 256];
    let line = procfs::head(path.format(format_args!("/proc/self/task/{thread}/syscall")), &mut line).ok()?;
    number(words(line).nth_back(1)?.strip_prefix(b"0x")?, 16)
}

pub fn descriptors(visit: Visitor<'_>) -> io::Result<i64> {
    let folder = procfs::open(c"/proc/self/fd")?;
    let mut count = 0;
    procfs::numbers(&folder, |number| {
        let mut path = PathBuffer::default();
        let mut target = [0; libc::PATH_MAX as usize];
        let path = path.format(format_args!("/proc/self/fd/{number}"));
        // Another thread may have closed it since it was listed.
        let Ok(target) = procfs::link(path, &mut target) else { return Ok(()) };
        let is_record =
            target.strip_prefix(b"/memfd:").is_some_and(|name| name.starts_with(RECORD_NAME.to_bytes()));
        if is_record || number == folder.as_raw_fd() {
            return Ok(());
        }
        count += 1;
        visit(Item::Descriptor { number, target })
    })?;
    Ok(count)
}

/// Asks libc about each possible key. Creating keys until none is left would make another thread's
/// `pthread_key_create` fail.
pub fn keys(visit: Visitor<'_>) -> io::Result<i64> {
    let mut count = 0;
    for (number, key) in (0..).zip(c_library::keys()) {
        // SAFETY: libc checks the key, and answers NULL and EINVAL for one that is not in use. Storing the
        // value that is already there changes nothing and allocates nothing.
        if unsafe { libc::pthread_setspecific(key, libc::pthread_getspecific(key)) } == 0 {
            count += 1;
            visit(Item::Key(number))?;
        }
    }
    Ok(count)
}
