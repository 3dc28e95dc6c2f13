//! Libraries of custom operators.
//!
//! Such a library keeps pointers into the runtime that it was registered with, so each runtime links a copy of
//! its own. One that the capsule cannot link faithfully is left to the system linker, and there is then only one.

use crate::error::{Result, bail, error};
use ebb_capsule::{Added, Capsule, ErrorKind};
use ebb_guest::{Context, lock};
use ebb_sys::linker::Library;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

/// What every such library exports.
pub const ENTRY: &CStr = c"RegisterCustomOps";

/// A library that is ready to be registered with sessions, each of which keeps a clone.
#[derive(Clone)]
pub struct OperatorLibrary {
    /// What the runtime's `dlopen` finds it by.
    pub(crate) name: CString,
    entry: usize,
    /// `None` if it is linked privately.
    claimed: Option<Arc<Library>>,
    _in_use: Arc<UseCount>,
}

impl OperatorLibrary {
    /// Whether the capsule has linked it, and not the system linker.
    pub fn is_private(&self) -> bool {
        self.claimed.is_none()
    }

    /// The address of its [`ENTRY`].
    pub fn entry(&self) -> usize {
        self.entry
    }
}

/// Its `Arc` counts the `OperatorLibrary`s of one runtime.
struct UseCount;

/// The sole use, by one runtime, of a library that the system linker has loaded.
struct Claim {
    handle: usize,
    runtime: usize,
    library: Weak<Library>,
}

static CLAIMS: Mutex<Vec<Claim>> = Mutex::new(Vec::new());

/// Why a runtime cannot go yet.
pub enum Holder {
    /// The system linker has not unloaded this library, whose destructors may call the runtime.
    SystemLibrary(CString),
    /// A thread of a private library is still running.
    Thread,
}

/// The libraries of one runtime.
pub struct OperatorLibraries {
    capsule: Arc<Capsule>,
    /// `None` once they are closed.
    in_use: Mutex<Option<Arc<UseCount>>>,
    /// Those that were left to the system linker.
    of_system: Mutex<BTreeSet<CString>>,
}

impl OperatorLibraries {
    pub(crate) fn new(capsule: &Arc<Capsule>) -> Self {
        Self {
            capsule: capsule.clone(),
            in_use: Mutex::new(Some(Arc::new(UseCount))),
            of_system: Mutex::default(),
        }
    }

    /// Links the library that `dlopen` would find by `name`.
    pub fn open(&self, context: &Context, name: &CStr) -> Result<OperatorLibrary> {
        let in_use =
            lock(&self.in_use).clone().ok_or_else(|| error!(Failed, "the runtime is shutting down"))?;
        // SAFETY: to name a library is to trust its code, as for the runtime's own.
        let reason = match unsafe { self.capsule.add_library(context, name, ENTRY) } {
            Ok(Added { name, library }) => {
                let entry =
                    library.export(ENTRY).expect("the capsule has checked for it").expose_provenance();
                return Ok(OperatorLibrary { name: name.into(), entry, claimed: None, _in_use: in_use });
            }
            Err(error) if error.kind == ErrorKind::Unusable => error.message,
            Err(error) => return Err(error.into()),
        };
        // SAFETY: the library's code is trusted.
        let library = unsafe { Library::open(name) }.map_err(|cause| error!(InvalidArgument, "{cause}"))?;
        let Some(entry) = library.find(ENTRY) else {
            bail!(InvalidArgument, "it does not export {}", ENTRY.to_string_lossy());
        };
        let library = Arc::new(library);
        if !self.claim(&library) {
            bail!(
                Unsupported,
                "a model of another engine is using it, and this engine cannot have a copy of its own: {reason}"
            );
        }
        tracing::info!("operator library {name:?} is left to the system linker: {reason}");
        lock(&self.of_system).insert(name.into());
        // Its threads are not seen, and its destructors may call this runtime as a child exits.
        self.capsule.home().keep_from_children();
        ebb_guest::forbid_restart();
        Ok(OperatorLibrary { name: name.into(), entry, claimed: Some(library), _in_use: in_use })
    }

    /// False if another runtime has the library.
    fn claim(&self, library: &Arc<Library>) -> bool {
        let handle = library.as_raw().addr();
        let runtime = ptr::from_ref(&*self.capsule).addr();
        let mut claims = lock(&CLAIMS);
        claims.retain(|claim| claim.library.strong_count() != 0);
        let is_free = !claims.iter().any(|claim| claim.handle == handle && claim.runtime != runtime);
        if is_free {
            claims.push(Claim { handle, runtime, library: Arc::downgrade(library) });
        }
        is_free
    }

    /// Whether none has been linked.
    pub fn is_empty(&self) -> bool {
        !self.capsule.has_added_libraries() && lock(&self.of_system).is_empty()
    }

    /// Refuses further libraries. Unless a session or options still hold any, it runs the destructors of the private
    /// ones. It says whether this call has done that.
    pub fn close(&self) -> bool {
        let in_use = lock(&self.in_use).take();
        let is_unused = in_use.and_then(Arc::into_inner).is_some();
        if is_unused {
            // SAFETY: only sessions and their options call the libraries, and none of them has one any more.
            unsafe { self.capsule.stop_added_libraries() };
        }
        is_unused
    }

    /// What may still call the runtime, now that they are closed.
    pub fn holder(&self) -> Option<Holder> {
        if self.capsule.has_added_libraries() && self.capsule.has_running_threads() {
            return Some(Holder::Thread);
        }
        self.loaded_by_system().map(Holder::SystemLibrary)
    }

    /// One that was left to the system linker, and that is still loaded.
    pub fn loaded_by_system(&self) -> Option<CString> {
        // The lock is not held while the system linker is asked, which takes its own.
        let names = lock(&self.of_system).clone();
        names.into_iter().find(|name| Library::already_loaded(name).is_some())
    }
}
