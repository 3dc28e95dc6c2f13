//! The capsule: a private copy of a shared library and its dependencies, with their own heap, threads and
//! thread-locals, that can be thrown away whole. It knows nothing of ONNX.

#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
mod arch;
pub mod context;
pub mod files;
mod folders;
mod heap;
mod imports;
mod ledger;
mod linker;
mod locals;
pub mod log;
pub mod process;
pub mod sys;
mod threads;

pub use arch::{cpu_features, flush_denormals};
pub use heap::{Fault, Lease, Purpose, Shortage, Usage, is_exhausted};
pub use imports::{allocate_refusable, free};
pub use linker::{Module, system_folders, system_libraries};
pub use threads::{Policy, Thread};

use crate::error::Result;
use context::Context;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::path::Path;
use std::ptr;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

/// Told about the operation that a calling thread is in. Called from inside the private code.
pub trait Watcher {
    /// A limit was crossed, or the system refused memory. The operation should stop.
    fn short_of_memory(&self, shortage: Shortage);
    /// Served files stop reading once this is true.
    fn is_stopped(&self) -> bool;
    /// This many more bytes were served from files.
    fn served(&self, _bytes: u64) {}
}

pub struct Capsule {
    image: OnceLock<linker::Image>,
    heap: heap::Heap,
    ledger: ledger::Ledger,
    locals: locals::Storage,
    threads: threads::Threads,
    imports: imports::State,
    log: Arc<log::Log>,
}

/// The capsules whose code may run, for threads that are inside none. Each removes itself before it goes.
static OPEN: RwLock<Vec<usize>> = RwLock::new(Vec::new());

fn find_in_any<T>(mut find: impl FnMut(&Capsule) -> Option<T>) -> Option<T> {
    let open = OPEN.read().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: a listed capsule is alive, and cannot leave the list while the lock is held.
    open.iter().find_map(|&capsule| find(unsafe { &*(capsule as *const Capsule) }))
}

impl Capsule {
    /// Links `library`, which must export `entry`, and runs its constructors. Gives the address of `entry`.
    pub fn open(
        library: &Path,
        entry: &str,
        memory_limit: usize,
        policy: Policy,
        log: Arc<log::Log>,
    ) -> Result<(Arc<Self>, *const c_void)> {
        let capsule = Arc::new(Self {
            image: OnceLock::new(),
            heap: heap::Heap::new(memory_limit)?,
            ledger: ledger::Ledger::default(),
            locals: locals::Storage::default(),
            threads: threads::Threads::new(policy),
            imports: imports::State::new()?,
            log,
        });
        let (image, entry) = {
            let _inside = capsule.attend(ptr::null());
            linker::Image::link(library, entry, &capsule)?
        };
        let image = capsule.image.get_or_init(|| image);
        OPEN.write().unwrap_or_else(PoisonError::into_inner).push(Arc::as_ptr(&capsule) as usize);
        let inside = capsule.enter();
        // SAFETY: the image is linked and this thread is inside. Naming a library is trusting its code.
        unsafe { image.construct() };
        drop(inside);
        Ok((capsule, entry))
    }

    pub fn modules(&self) -> &[Module] {
        self.image.get().map_or(&[], |image| &image.modules)
    }

    /// Makes the private code callable on this thread until the guard drops. Cheap when already inside.
    #[inline]
    pub fn enter(&self) -> Inside<'_> {
        let context = context::expect();
        if ptr::eq(context.visit.get().capsule, self) {
            return Inside { context, outer: None, _capsule: PhantomData };
        }
        self.attend(self.locals.of_caller(context, self.modules()))
    }

    fn attend(&self, locals: *const locals::Locals) -> Inside<'_> {
        Inside::new(Visit { capsule: self, locals, account: self.heap.base(), ..Visit::NONE })
    }

    /// Runs `work` inside, with its memory and new threads charged to `lease` (or to the capsule itself).
    pub fn charge<R>(
        &self,
        lease: Option<&Lease>,
        purpose: Purpose,
        watcher: &dyn Watcher,
        work: impl FnOnce() -> R,
    ) -> R {
        let inside = self.enter();
        let _charged = Inside::new(Visit {
            account: lease.map_or(self.heap.base(), |lease| lease.account_in(self)),
            purpose,
            watcher: (&raw const watcher).cast(),
            ..inside.context.visit.get()
        });
        work()
    }
}

impl Drop for Capsule {
    fn drop(&mut self) {
        if let Some(image) = self.image.get() {
            let _inside = self.enter();
            self.imports.close_libraries();
            self.imports.run_exit_handlers();
            // SAFETY: the constructors ran, and nothing can call the private code after this.
            unsafe { image.destruct() };
            self.threads.join_all();
        }
        let this = ptr::from_ref(self) as usize;
        OPEN.write().unwrap_or_else(PoisonError::into_inner).retain(|&capsule| capsule != this);
    }
}

/// What a context is doing. Each pointer is null or is kept alive by an `Inside` further up the stack.
#[derive(Clone, Copy)]
struct Visit {
    capsule: *const Capsule,
    locals: *const locals::Locals,
    account: *const heap::Account,
    purpose: Purpose,
    /// Points to a `&dyn Watcher`. Null on the capsule's own threads.
    watcher: *const (),
    folder: *const files::Folder<'static>,
}

impl Visit {
    const NONE: Self = Self {
        capsule: ptr::null(),
        locals: ptr::null(),
        account: ptr::null(),
        purpose: Purpose::Lasting,
        watcher: ptr::null(),
        folder: ptr::null(),
    };

    fn capsule(&self) -> Option<&Capsule> {
        // SAFETY: see the type. A visit is only ever copied out of the context for the length of a call.
        unsafe { self.capsule.as_ref() }
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        // SAFETY: as above.
        unsafe { self.watcher.cast::<&dyn Watcher>().as_ref().copied() }
    }
}

/// Restores the context's earlier visit when dropped. Guards must drop in reverse order, as locals do.
pub struct Inside<'a> {
    context: &'a Context,
    outer: Option<Visit>,
    _capsule: PhantomData<&'a Capsule>,
}

impl Inside<'_> {
    fn new(visit: Visit) -> Self {
        let context = context::expect();
        heap::settle(context);
        context.shortcut.close();
        Self { context, outer: Some(context.visit.replace(visit)), _capsule: PhantomData }
    }
}

impl Drop for Inside<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            heap::settle(self.context);
            self.context.shortcut.close();
            self.context.visit.set(outer);
        }
    }
}
