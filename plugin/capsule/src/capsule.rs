//! A capsule and its accounts, as the crate's users have them.

use crate::error::Error;
use crate::heap::{self, Activity, Fault, OnOverrun, Purpose, Shortage, SubHeap, Usage, Watcher};
use crate::home::Home;
use crate::loader::{Anywhere, Binder, Linking, Module};
use crate::log::Log;
use crate::profile::Profile;
use crate::scope::{self, Scope};
use crate::state::{self, State};
use crate::threads::{self, Scheduling};
use crate::vfs::{self, ServedFile};
use crate::{crt, locals, router, workers};
use ebb_guest::Context;
use ebb_sys::linker::Library;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{io, ptr};

/// What the user of a library chooses, where a [`Profile`] says what the library itself needs.
pub struct Options {
    /// The most bytes that may be allocated at once.
    pub memory_limit: usize,
    /// What makes that limit and those of accounts hard.
    pub on_overrun: Option<OnOverrun>,
    /// How the library's threads are scheduled.
    pub scheduling: Scheduling,
    /// Receives what the library prints, and the `tracing` events of threads that are in the capsule.
    pub log: Arc<Log>,
    /// Whether what the library prints goes to the process's standard streams instead.
    pub may_print: bool,
}

/// A library, linked privately.
///
/// Dropping it runs the library's destructors, joins its threads, and frees all that it allocated or mapped.
/// Before the destructors run, threads that the library has detached get up to a second to end by themselves.
/// After them, every thread is waited for without limit.
///
/// A method that takes no [`Context`] uses the thread's own, and panics if there is none and none can be had.
pub struct Capsule {
    pub(crate) state: Arc<State>,
    /// The library points to this, and has stopped by the time that it drops. `None` if it may print.
    pub(crate) console: Option<crt::Console>,
    entry_for_added: OnceLock<usize>,
    /// The address of the profile's entry, if the system linker has the library.
    system_entry: Option<usize>,
}

impl Capsule {
    /// Links `library` and runs its constructors.
    ///
    /// # Safety
    /// The library's constructors and destructors are sound to run, as they would be at `dlopen` and `exit`, and it
    /// uses libc as libc requires.
    pub unsafe fn open(
        context: &Context,
        library: &Path,
        profile: &'static Profile,
        options: Options,
    ) -> Result<Arc<Self>, Error> {
        ebb_guest::prefault(profile.start_up_bytes);
        let state = Arc::new(new_state(context, profile, &options)?);
        let console = if options.may_print { None } else { Some(crt::Console::open(&state.log)?) };
        let imports = crt::Imports::new(&state, console.as_ref());
        // SAFETY: the state is new, and the caller vouches for the code that relocation may call.
        unsafe { link(context, &state, library, &imports, &mut Anywhere) }?;
        let capsule = Self::new(state, console);
        // SAFETY: the thread is in the image's capsule, and `drop` undoes this.
        capsule.enter(|_| unsafe { capsule.state.images.first().construct() });
        Ok(Arc::new(capsule))
    }

    /// From here on, the library's code may run.
    pub(crate) fn new(state: Arc<State>, console: Option<crt::Console>) -> Self {
        state::register(&state);
        Self { state, console, entry_for_added: OnceLock::new(), system_entry: None }
    }

    /// Has the system linker load `library` for good, for a process that exists only to run it. Such a capsule has no
    /// module. The library keeps libc's functions and the process's environment. So it sees no served file, and the
    /// capsule has only the blocks and threads that it gets from [`crt::allocate_refusable`] and [`crt::start_thread`].
    ///
    /// # Safety
    /// As for [`open`](Self::open).
    pub unsafe fn open_with_system_linker(
        context: &Context,
        library: &Path,
        profile: &'static Profile,
        options: Options,
    ) -> Result<Arc<Self>, Error> {
        let path = CString::new(library.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: the caller vouches for the code.
        let library = unsafe { Library::open(&path) }.map_err(|cause| Error::unusable(cause.to_string()))?;
        let Some(entry) = library.find(profile.entry) else {
            return Err(Error::unusable(format!("it does not export {}", profile.entry.to_string_lossy())));
        };
        std::mem::forget(library);
        let state = Arc::new(new_state(context, profile, &options)?);
        let mut capsule = Self::new(state, None);
        capsule.system_entry = Some(entry);
        Ok(Arc::new(capsule))
    }

    /// Whether it has linked its library itself.
    #[inline]
    pub fn is_private(&self) -> bool {
        self.system_entry.is_none()
    }

    /// Whether it is that of a [`Draft`](crate::Draft), whose threads never start.
    pub fn is_draft(&self) -> bool {
        self.state.observer.is_some()
    }

    /// What to give the library in place of a function of the caller's that it keeps. In a draft, that is an address which
    /// holds in any process.
    pub fn lasting_address_of(&self, function: *const ()) -> *const () {
        let stand_in =
            self.state.observer.as_ref().map(|observer| observer.stand_in_for(function.expose_provenance()));
        stand_in.map_or(function, ptr::with_exposed_provenance)
    }

    /// Links another library that exports `entry`, unless it is here already, and runs its constructors. It
    /// shares the dependencies that the capsule has, and stays as long as the capsule.
    ///
    /// A library that might behave otherwise than under the system linker is refused before its constructors run.
    ///
    /// # Safety
    /// As for [`open`](Self::open).
    pub unsafe fn add_library(
        &self,
        context: &Context,
        name: &CStr,
        entry: &CStr,
    ) -> Result<Added<'_>, Error> {
        if !self.is_private() {
            return Err(Error::unusable("that has the library which it adds to"));
        }
        let imports = crt::FaithfulImports {
            imports: crt::Imports::new(&self.state, self.console.as_ref()),
            entry: self.entry_for_added.get().copied(),
        };
        // It is the capsule's own, and no constructor copes with a refusal.
        let image =
            scope::enter_new(context, &self.state, self.state.heap.base(), Activity::Unwatched, |_| {
                // SAFETY: the thread is in the capsule, the caller vouches for the code, and `drop` undoes this.
                unsafe { self.state.images.add(name, entry, &imports) }
            })?;
        Ok(Added { name: image.name(), library: image.root() })
    }

    /// Has the libraries that are added from now on call `function` in place of the profile's entry. Only the first
    /// call of this counts.
    ///
    /// # Safety
    /// The function can stand in for that, for as long as the capsule lives.
    pub unsafe fn interpose_entry(&self, function: *const ()) {
        self.entry_for_added.get_or_init(|| function.expose_provenance());
    }

    /// Whether [`add_library`](Self::add_library) has linked any.
    pub fn has_added_libraries(&self) -> bool {
        self.state.has_added_libraries()
    }

    /// Runs the destructors of the libraries that were added, ahead of `drop`.
    ///
    /// # Safety
    /// Nothing calls those libraries afterwards.
    pub unsafe fn stop_added_libraries(&self) {
        // SAFETY: the thread is in the capsule, and the caller has finished with them.
        self.enter(|_| unsafe { self.state.stop_added_libraries() });
    }

    /// Waits until each thread that its libraries have started has begun their work. Until then a thread takes locks
    /// of the allocator's, which a fork would leave held in the child.
    pub fn wait_for_threads_to_start(&self) {
        self.state.threads.wait_for_start();
    }

    /// Gives its threads a second to end. Afterwards [`has_running_threads`](Self::has_running_threads) tells whether
    /// `drop` would wait.
    pub fn wait_for_threads(&self) {
        self.state.threads.wait_for_all(state::PATIENCE);
    }

    /// Whether a thread that its libraries have detached is still at work. No destructor would wait for that.
    pub fn has_detached_threads(&self) -> bool {
        self.state.threads.is_any_detached()
    }

    /// Says that the threads which it has now work only for a call, and end with its first library. They are then not
    /// waited for before that, and do not count as running.
    pub fn make_threads_resident(&self) {
        self.state.threads.make_all_resident();
    }

    /// Whether any thread that its libraries have started is still at work.
    pub fn has_running_threads(&self) -> bool {
        self.state.threads.is_any_running()
    }

    /// The process in which it can be used.
    pub fn home(&self) -> &Arc<Home> {
        &self.state.threads.home
    }

    /// Where its events go, unless another log is [receiving](Log::receive) them.
    pub fn log(&self) -> &Arc<Log> {
        &self.state.log
    }

    /// The address of the profile's `entry`. Call it only in a [`Scope`] of this capsule.
    pub fn entry(&self) -> *const c_void {
        let private = || self.library().export(self.state.profile.entry).expect("`open` has checked for it");
        self.system_entry.map_or_else(private, ptr::with_exposed_provenance)
    }

    /// The library that it was opened for. Panics unless it [is private](Self::is_private).
    pub fn library(&self) -> &Module {
        self.state.images.first().root()
    }

    /// That library, its private dependencies, and then those that were added.
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.state.images.modules()
    }

    /// Whether `address` is code of a library that is constructed, and whose destructors have not all run.
    pub fn has_live_code_at(&self, address: usize) -> bool {
        self.state.images.iter().any(|image| image.has_live_code_at(address))
    }

    /// Runs `work` in a scope, where the library's code may be called. If the thread is in this capsule already
    /// it stays in that scope. Otherwise what the library allocates is charged to the capsule itself.
    #[inline]
    pub fn enter<R>(&self, work: impl FnOnce(&Scope) -> R) -> R {
        ebb_guest::in_context(|context| scope::enter(context, &self.state, work))
    }

    /// The same, for a caller that has its context at hand.
    #[inline]
    pub fn enter_with<R>(&self, context: &Context, work: impl FnOnce(&Scope) -> R) -> R {
        scope::enter(context, &self.state, work)
    }

    /// Runs `work` as the whole life of a thread that the host has started for the library. It gets thread-locals of
    /// its own, which end with it, so no later caller finds a worker's.
    ///
    /// # Safety
    /// The library expects the thread to end when `work` returns.
    pub unsafe fn adopt_thread<R>(&self, context: &Context, work: impl FnOnce() -> R) -> R {
        // SAFETY: the caller vouches that the thread's life in the library is over after `work`.
        unsafe {
            workers::live_in(context, &self.state, self.state.heap.base(), &locals::Locals::new(), work)
        }
    }

    /// Runs `work` in a scope where memory and new threads are charged to `account`, or else to the capsule
    /// itself, and where `watcher` is told if a limit is crossed. Of what the account's own threads cross, it hears
    /// once `work` is done. Panics on another capsule's account.
    #[inline]
    pub fn charge<R>(
        &self,
        context: &Context,
        account: Option<&Account>,
        purpose: Purpose,
        watcher: &dyn Watcher,
        work: impl FnOnce() -> R,
    ) -> R {
        assert!(account.is_none_or(|account| ptr::eq(&*account.capsule, self)), "another capsule's account");
        let sub_heap = account.map_or(self.state.heap.base(), |account| &account.sub_heap);
        scope::enter_new(context, &self.state, sub_heap, Activity::Watched { purpose, watcher }, |scope| {
            // A watcher that is stopped must be asked about every block.
            if !watcher.is_stopped() {
                scope.allocator.open_fast_path();
            }
            let (result, crossed) = sub_heap.crossings.during(work);
            // With no account nothing is reported, since the capsule's own threads may have been working for anyone.
            if let Some(shortage) = crossed.filter(|_| account.is_some()) {
                watcher.short_of_memory(shortage);
            }
            result
        })
    }

    /// Runs `work` with `files` in [`SERVED_FOLDER`](crate::SERVED_FOLDER), for this thread. What the library maps of them stays.
    pub fn serve<R>(&self, files: &[ServedFile<'_>], work: impl FnOnce() -> R) -> R {
        self.enter(|scope| scope.serving(&vfs::Vfs::new(files), work))
    }

    /// Starts up to `count` threads ahead, to be the library's if it creates threads during `work`, and tells
    /// `work` how many there are. This is for a library that does not survive a thread that fails to start.
    pub fn with_spare_workers<R>(&self, count: usize, work: impl FnOnce(usize) -> R) -> R {
        if self.is_draft() {
            work(count)
        } else {
            self.enter(|scope| workers::with_spares(scope, count, work))
        }
    }

    /// Lends `work` zeroed bytes that are charged like the library's own. `None` if they are refused.
    pub fn with_buffer<R>(&self, len: usize, work: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        self.enter(|scope| scope.allocator.with_buffer(len, work))
    }

    /// Starts a thread for the caller's own code. It is in the capsule, and is counted and scheduled like the
    /// library's. It has begun `work` when this returns.
    pub fn spawn(
        self: &Arc<Self>,
        context: &Context,
        name: &CStr,
        work: impl FnOnce(&Context) + Send + 'static,
    ) -> io::Result<Thread> {
        let mut worker = workers::start(context, &self.state, self.state.heap.base(), name, 0)?;
        worker.assign(Box::new(|| {
            ebb_guest::in_context(work);
            ptr::null_mut()
        }));
        worker.wait_for_start();
        Ok(Thread { _worker: worker, _capsule: self.clone() })
    }

    /// Opens an account that may have `limit` bytes allocated at once.
    pub fn open_account(
        self: &Arc<Self>,
        context: &Context,
        limit: usize,
        fault: Fault,
    ) -> Result<Account, Error> {
        Ok(Account { sub_heap: self.state.heap.take_sub_heap(context, limit, fault)?, capsule: self.clone() })
    }

    /// What the capsule uses, its accounts included.
    pub fn usage(&self) -> Usage {
        let mut usage = self.state.heap.usage();
        usage.reserved += self.modules().map(|module| module.range().len()).sum::<usize>();
        usage
    }

    /// [`Usage::live`] alone, which is much quicker to find.
    pub fn live_bytes(&self) -> usize {
        self.state.heap.meter.live()
    }

    /// Sets the peak to what is allocated now.
    pub fn reset_peak(&self) {
        self.state.heap.meter.reset_peak();
    }

    /// Gives free memory back to the system: small blocks, and the large ones that were kept for `purposes`.
    pub fn trim(&self, purposes: &[Purpose]) {
        self.state.heap.trim(purposes, self.state.heap.sub_heaps());
    }

    /// Takes the library's code and constants out of the process's memory. Pages that are used again come back
    /// from the page cache, and those of relocations and start-up code stay out.
    pub fn drop_clean_pages(&self) {
        self.modules().for_each(Module::drop_clean_pages);
    }

    /// Says that the capsule is about to be dropped, so small blocks need not be freed one by one.
    pub fn skip_frees(&self) {
        self.state.heap.skip_frees();
    }
}

pub(crate) fn new_state(
    context: &Context,
    profile: &'static Profile,
    options: &Options,
) -> Result<State, Error> {
    router::install();
    let heap = heap::Heap::new(context, options.memory_limit, options.on_overrun)?;
    Ok(State::new(heap, profile, options.scheduling.clone(), options.log.clone()))
}

/// Links a capsule's first library, and leaves it to be constructed.
///
/// # Safety
/// `state` has none yet. The indirect functions of the library and its dependencies are sound to call.
pub(crate) unsafe fn link(
    context: &Context,
    state: &Arc<State>,
    library: &Path,
    imports: &dyn Binder,
    linking: &mut dyn Linking,
) -> Result<(), Error> {
    let owner = Arc::as_ptr(state).expose_provenance();
    // SAFETY: the thread is in the capsule whose state is at `owner`, and the caller vouches for the code.
    scope::enter(context, state, |_| unsafe {
        state.images.link_first(owner, library, state.profile.entry, imports, linking)
    })
}

impl Drop for Capsule {
    fn drop(&mut self) {
        // SAFETY: `open` ran the constructors, and the thread is in the capsule. Nobody holds the capsule, so
        // only the library's own threads can still call it, and those are joined before this returns.
        self.enter(|_| unsafe { self.state.stop_library() });
        state::unregister(&self.state);
    }
}

/// What [`Capsule::add_library`] has linked.
pub struct Added<'a> {
    /// What the capsule's code can `dlopen` it by.
    pub name: &'a CStr,
    /// The library itself.
    pub library: &'a Module,
}

/// A share of a capsule's memory and threads, which has its own figures and its own limit.
pub struct Account {
    pub(crate) sub_heap: Arc<SubHeap>,
    /// Last, so that the capsule's heap is the last to let go of its sub-heaps.
    pub(crate) capsule: Arc<Capsule>,
}

impl Account {
    /// What has been charged to it.
    pub fn usage(&self) -> Usage {
        self.capsule.state.heap.usage_of(&self.sub_heap)
    }

    /// Sets the peak to what is allocated now.
    pub fn reset_peak(&self) {
        self.sub_heap.meter.reset_peak();
    }

    /// Adds `bytes` of another account's to this one's figures, and so against its limit. The capsule counts them once.
    pub fn count_as_own(&self, bytes: usize) {
        self.sub_heap.meter.assume(bytes);
    }

    /// Says that threads of the capsule itself, or of another account, do work for this one.
    pub fn note_borrowed_workers(&self) {
        self.sub_heap.borrows_workers.store(true, Relaxed);
    }

    /// Like [`Capsule::trim`], but it leaves the small blocks of other accounts, however many there are.
    pub fn trim(&self, purposes: &[Purpose]) {
        let heap = &self.capsule.state.heap;
        heap.trim(purposes, [&self.sub_heap, heap.base()].into_iter());
    }

    /// What the system has refused to its threads since the last time that this was asked. They have no watcher,
    /// and the library may report that as any other failure.
    pub fn take_refusal_of_worker(&self) -> Option<Shortage> {
        let mut request = self.sub_heap.unreported_refusal.swap(0, Relaxed);
        if request == 0 && self.sub_heap.borrows_workers.load(Relaxed) {
            request = self.capsule.state.heap.base().unreported_refusal.swap(0, Relaxed);
        }
        (request != 0).then(|| self.capsule.state.heap.system_shortage(request))
    }

    /// What would be short if `request` more bytes were charged.
    pub fn shortage(&self, request: usize) -> Option<Shortage> {
        self.capsule.state.heap.shortage(&self.sub_heap, request)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.capsule.state.heap.give_back(self.sub_heap.clone());
    }
}

/// A worker that [`Capsule::spawn`] started for the caller's own code. It is joined on drop.
pub struct Thread {
    _worker: threads::Worker,
    /// Last, so that the capsule outlives the thread.
    _capsule: Arc<Capsule>,
}
