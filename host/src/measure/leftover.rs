//! The names of what is left behind.

use std::fmt;
use std::path::PathBuf;

use super::Metric;

/// One thing that survived. `bytes` is always address space, not resident memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Leftover {
    /// A shared library that the system linker still holds.
    #[non_exhaustive]
    Library {
        /// Its file.
        path: PathBuf,
        /// The size of its image.
        bytes: u64,
        /// What can keep it loaded, the surest reason first. Never empty.
        pins: Vec<Pin>,
    },
    /// Any other mapped file.
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The size of all its mappings.
        bytes: u64,
    },
    /// An arena that glibc's `malloc` made for a thread. It is never unmapped.
    #[non_exhaustive]
    MallocArena {
        /// Its size.
        bytes: u64,
    },
    /// The stack of a thread.
    #[non_exhaustive]
    Stack {
        /// Its size, with the guard.
        bytes: u64,
        /// The thread that waits on it. With none, its thread has ended and glibc has cached the stack, or
        /// the thread was running at that moment.
        thread: Option<i32>,
    },
    /// Growth of the main heap, which `malloc` extends with `brk`.
    #[non_exhaustive]
    HeapGrowth {
        /// By how much.
        bytes: u64,
    },
    /// Any other mapping without a file: a plain `mmap`, or a large block from `malloc`.
    #[non_exhaustive]
    Anonymous {
        /// Where it starts.
        address: u64,
        /// Its size.
        bytes: u64,
        /// Its permissions, and its name if it has one, as in `/proc/self/maps`.
        label: String,
    },
    /// A thread.
    #[non_exhaustive]
    Thread {
        /// The kernel's id for it.
        id: i32,
        /// Its name.
        name: String,
    },
    /// An open descriptor.
    #[non_exhaustive]
    Descriptor {
        /// Its number.
        number: i32,
        /// What it refers to, as in `/proc/self/fd`.
        target: String,
    },
    /// A pthread key.
    #[non_exhaustive]
    Key {
        /// Its number.
        number: u32,
    },
}

impl Leftover {
    /// A stable name of its kind for machines, such as `malloc_arena`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Library { .. } => "library",
            Self::File { .. } => "file",
            Self::MallocArena { .. } => "malloc_arena",
            Self::Stack { thread: Some(_), .. } => "thread_stack",
            Self::Stack { thread: None, .. } => "cached_stack",
            Self::HeapGrowth { .. } => "heap_growth",
            Self::Anonymous { .. } => "anonymous",
            Self::Thread { .. } => "thread",
            Self::Descriptor { .. } => "descriptor",
            Self::Key { .. } => "key",
        }
    }

    /// The address space that it takes, if it is memory.
    pub fn bytes(&self) -> Option<u64> {
        match *self {
            Self::Library { bytes, .. }
            | Self::File { bytes, .. }
            | Self::MallocArena { bytes }
            | Self::Stack { bytes, .. }
            | Self::HeapGrowth { bytes }
            | Self::Anonymous { bytes, .. } => Some(bytes),
            Self::Thread { .. } | Self::Descriptor { .. } | Self::Key { .. } => None,
        }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library { path, .. } => write!(f, "library {}", path.display()),
            Self::File { path, .. } => write!(f, "mapped file {}", path.display()),
            Self::MallocArena { .. } => f.write_str("malloc arena"),
            Self::Stack { thread: Some(id), .. } => write!(f, "stack of thread {id}"),
            Self::Stack { thread: None, .. } => f.write_str("cached thread stack"),
            Self::HeapGrowth { .. } => f.write_str("growth of the main heap"),
            Self::Anonymous { address, label, .. } => write!(f, "anonymous mapping {label} at {address:#x}"),
            Self::Thread { id, name } => write!(f, "thread {id} {name:?}"),
            Self::Descriptor { number, target } => write!(f, "descriptor {number} to {target}"),
            Self::Key { number } => write!(f, "pthread key {number}"),
        }?;
        if let Some(bytes) = self.bytes() {
            write!(f, " ({})", Metric::VirtualSize.amount(bytes as i64))?;
        }
        if let Self::Library { pins, .. } = self {
            for (i, pin) in pins.iter().enumerate() {
                write!(f, "{} {pin}", if i == 0 { ":" } else { ";" })?;
            }
        }
        Ok(())
    }
}

/// A reason why `dlclose` did not unload a library. glibc does not tell, so it is inferred from the file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pin {
    /// It was linked with `-z nodelete`.
    NoDelete,
    /// It defines `STB_GNU_UNIQUE` symbols, as g++ makes for the statics of inline functions and templates.
    /// The first library to supply one stays for good.
    #[non_exhaustive]
    UniqueSymbols {
        /// How many.
        count: usize,
        /// The mangled name of one.
        example: String,
    },
    /// It registers destructors of thread-locals, and stays until each thread that has one pending exits.
    ThreadLocalDestructor,
    /// Another surviving library depends on it.
    #[non_exhaustive]
    NeededBy {
        /// That library.
        path: PathBuf,
    },
    /// Nothing in the file explains it: a handle is still open, or it was opened with `RTLD_NODELETE`.
    StillOpen,
}

impl Pin {
    /// A stable name of its kind for machines, such as `unique_symbols`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NoDelete => "nodelete",
            Self::UniqueSymbols { .. } => "unique_symbols",
            Self::ThreadLocalDestructor => "thread_local_destructor",
            Self::NeededBy { .. } => "needed_by",
            Self::StillOpen => "still_open",
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDelete => f.write_str("marked NODELETE"),
            Self::UniqueSymbols { count: 1, example } => write!(f, "defines the unique symbol {example}"),
            Self::UniqueSymbols { count, .. } => write!(f, "defines {count} unique symbols"),
            Self::ThreadLocalDestructor => f.write_str("a thread-local destructor is probably pending"),
            Self::NeededBy { path } => {
                write!(f, "needed by {}", path.file_name().unwrap_or(path.as_os_str()).display())
            }
            Self::StillOpen => f.write_str("a handle is still open, or it was opened with RTLD_NODELETE"),
        }
    }
}
