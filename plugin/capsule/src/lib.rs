//! A capsule is a private copy of a C or C++ library and its dependencies, with their own heap, threads and
//! thread-locals, that can be thrown away whole. The system linker never hears of it, so nothing can pin it.
//!
//! This file lists the whole API. Every module is private, and uses only those above it in this list:
//!
//! | Module | What |
//! |---|---|
//! | `error`, `profile`, `log`, `home` | Plain data: what goes wrong, what a library needs, what it said, and which process has it |
//! | `loader`, `heap` | Mapping and linking ELF files; allocating, counting and limiting |
//! | `locals`, `threads`, `ledger`, `loans`, `vfs` | Thread-locals; workers; the library's mappings and streams; files made for it |
//! | `observer` | Who is told how the library ties itself to the process |
//! | `state` | All of that for one capsule, and the list of open capsules |
//! | `scope` | What a thread is doing in a capsule |
//! | `workers`, `router` | Starting a thread in a scope; sending `tracing` events to the scope's log |
//! | `crt` | What the library gets in place of libc's functions |
//! | `capsule` | Opening one, calling it, and its accounts |
//! | `snapshot` | Saving one in a file, and mapping it back |
//!
#![doc = include_str!("../example/README.md")]

mod capsule;
mod crt;
mod error;
mod heap;
mod home;
mod ledger;
mod loader;
mod loans;
mod locals;
mod log;
mod observer;
mod profile;
mod router;
mod scope;
mod snapshot;
mod state;
mod threads;
mod vfs;
mod workers;

pub use capsule::{Account, Added, Capsule, Options, Thread};
pub use crt::{HostException, allocate_refusable, call_host, free, join_thread, start_thread};
pub use error::{Error, ErrorKind};
pub use heap::{Caller, Fault, Limit, OnOverrun, Purpose, Request, Shortage, Usage, Watcher};
pub use home::Home;
#[cfg(feature = "fuzzing")]
pub use loader::invariants;
pub use loader::{Module, default_folders, library_path, system_libraries};
pub use log::{Listener, Log, LogLine, Receiving};
pub use profile::Profile;
pub use scope::Scope;
pub use snapshot::{Build, Draft, Restored, restore};
pub use threads::Scheduling;
pub use vfs::{Backing, Piece, SERVED_FOLDER, ServedFile};
