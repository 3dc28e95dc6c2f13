//! The C runtime that the library sees: the capsule's own versions of the libc functions that would leave
//! something in the process. `safe.txt` lists the functions that need none, `failing.rs` those that only fail,
//! and any other is refused. Only here is libc named.
//!
//! `posix/` is for any C library. `glibc/` and `bionic/` each add what is particular to one, under the same names.
//!
//! Each replacement has the C signature and the contract of the function that it is named after, and its
//! `SAFETY` comments rely on the library keeping that contract. None may panic, since there are C++ frames
//! above it. A thread that is in no capsule, such as one that another library started, mostly gets libc's own.

#[cfg_attr(target_env = "gnu", path = "glibc/mod.rs")]
#[cfg_attr(target_os = "android", path = "bionic/mod.rs")]
mod c_library;
mod console;
mod failing;
mod fortified;
mod host_code;
mod imports;
mod in_c;
mod observed;
mod posix;
mod table;
mod thread_local_view;

pub use c_library::addresses_kept_of_libc;
pub use console::Console;
pub use host_code::{HostException, call_host};
pub use imports::{FaithfulImports, Imports};
pub use observed::ObservedImports;
pub use posix::malloc::{allocate_refusable, free};
pub use posix::threads::{join_thread, start_thread};
