//! What a Rust `cdylib` needs in order to be unloaded without a trace.
//!
//! Such a library invokes [`install!`], passes `$DEP_EBB_GUEST_LINK_ARG` to the linker from its build script,
//! and wraps each entry point in [`call`]. Its memory and thread-locals then belong to it, and not to libc or
//! to the host's threads, and its destructor gives them all back.
//!
//! A function that needs to be inside a call takes the [`Context`] that the call was given.

mod allocator;
mod append_list;
mod call;
mod context;
pub mod dirent;
mod global_allocator;
pub mod heap;
mod in_use;
mod owner;
mod panics;
mod per_context;
mod reserve;
mod restart;
mod self_reference;
mod sync;
mod thread;
mod thread_locals;
mod thread_table;
mod users;

pub use allocator::{Footprint, footprint, prefault};
pub use append_list::{AppendList, AppendTable};
pub use call::{call, call_as_is, call_or_nest, call_without_context, in_context, unload};
pub use context::{Context, with_current_context};
pub use global_allocator::{GuestAllocator, is_exhausted};
pub use owner::process_number;
pub use panics::catch_panic;
pub use per_context::PerContext;
pub use restart::{forbid_restart, has_restarted, restart_if_forked};
pub use self_reference::SelfReference;
pub use sync::{lock, read, write};
pub use thread::{AtWork, Thread};
pub use users::Refusal;

/// What [`install!`] refers to.
#[doc(hidden)]
pub mod installed {
    pub use crate::restart::remember_first_values;
    pub use crate::thread_locals::{get_specific, ignore, key_create, set_specific, tls_get_addr};
    pub use ebb_sys::hidden_symbols;
    pub use ebb_sys::process::getrandom;
}

/// Makes this crate's allocator the global one, defines the replacements for the libc functions that
/// `build.rs` lists, and runs [`unload`] as the library's destructor.
///
/// # Safety
/// - What a call allocates goes away at [`unload`]. Keep it where only later calls can reach it.
/// - Inside a call, thread-locals are the context's, and pass with it from thread to thread. Keep nothing in
///   one that is not `Send`, and use none on another thread while the first call begins.
///
/// Where Rust builds thread-locals on pthread keys, it takes each from libc's heap, and they would stay there. A static
/// [`PerContext`] leaves nothing on any system.
#[macro_export]
macro_rules! install {
    (unsafe) => {
        #[global_allocator]
        static GUEST_ALLOCATOR: $crate::GuestAllocator = $crate::GuestAllocator;

        // The low number makes this the last of the library's destructors.
        #[used]
        #[unsafe(link_section = ".fini_array.00100")]
        static GUEST_UNLOAD: unsafe extern "C" fn() = $crate::unload;

        $crate::installed::hidden_symbols! {
            "__wrap_opendir" => $crate::dirent::opendir,
            "__wrap_fdopendir" => $crate::dirent::fdopendir,
            "__wrap_readdir" => $crate::dirent::readdir,
            "__wrap_readdir64" => $crate::dirent::readdir,
            "__wrap_dirfd" => $crate::dirent::dirfd,
            "__wrap_closedir" => $crate::dirent::closedir,
            "__wrap_pthread_key_create" => $crate::installed::key_create,
            "__wrap_pthread_key_delete" => $crate::installed::ignore,
            "__wrap_pthread_getspecific" => $crate::installed::get_specific,
            "__wrap_pthread_setspecific" => $crate::installed::set_specific,
            "__wrap___cxa_thread_atexit_impl" => $crate::installed::ignore,
            "__wrap___tls_get_addr" => $crate::installed::tls_get_addr,
            "__wrap_getrandom" => $crate::installed::getrandom,
        }
    };
}
