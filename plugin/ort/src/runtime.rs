//! One private copy of ONNX Runtime: linking it, its environment, and its log.

use crate::allocator;
use crate::api::{Api, copy_text};
use crate::error::{Result, bail, error};
use crate::internals::Internals;
use crate::operator_libraries::OperatorLibraries;
use crate::profile::PROFILE;
use crate::workers;
use ebb_capsule::{Capsule, Options, Purpose, Scope};
use ebb_guest::Context;
use once_cell::race::OnceBox;
use ort_sys::{OrtAllocator, OrtApi, OrtApiBase, OrtEnv, OrtLoggingFunction, OrtLoggingLevel, OrtMemoryInfo};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};
use tracing::Level;

const OLDEST_MINOR: u32 = 20;
/// The newest table whose entries these wrappers use.
const NEWEST_TABLE: u32 = 24;

/// Who calls a runtime.
#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// Only these wrappers, in an environment that they make.
    Ebb,
    /// The host too, through the runtime's own API. There can be only one environment, so that is the host's to
    /// make, and to [lend](Runtime::lend_environment).
    Host,
}

/// Who links a runtime.
#[derive(Clone, Copy, PartialEq)]
pub enum Linker {
    /// Its capsule.
    Private,
    /// The system linker, for good. Providers in libraries of their own need that, since they share C++ objects with it.
    System,
}

/// One private copy of ONNX Runtime.
pub struct Runtime {
    capsule: Arc<Capsule>,
    driver: Driver,
    base: *const OrtApiBase,
    table: *const OrtApi,
    version: CString,
    minor: u32,
    env: AtomicPtr<OrtEnv>,
    has_pool: bool,
    default_allocator: *mut OrtAllocator,
    cpu: *const OrtMemoryInfo,
    tensor_allocator: *mut OrtAllocator,
    internals: OnceBox<Internals>,
    operator_libraries: OperatorLibraries,
}

/// The fields of a [`Runtime`] as plain data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parts {
    base: usize,
    table: usize,
    version: CString,
    env: usize,
    has_pool: bool,
    default_allocator: usize,
    cpu: usize,
    tensor_allocator: usize,
    internals: Internals,
}

// SAFETY: the environment may be released on any thread, and nothing else here is tied to one.
unsafe impl Send for Runtime {}
// SAFETY: the table, the environment and the allocators are all made to be shared between threads.
unsafe impl Sync for Runtime {}

impl Runtime {
    /// Links the library at `path` and starts it. If Ebb drives it, it gets a pool of up to `pool_workers` threads.
    pub fn start(
        context: &Context,
        path: &Path,
        driver: Driver,
        linker: Linker,
        pool_workers: usize,
        options: Options,
    ) -> Result<Arc<Self>> {
        let log_level = options.log.level();
        // SAFETY: to name a runtime is to trust its code, as the crate's documentation says.
        let capsule = unsafe {
            match linker {
                Linker::Private => Capsule::open(context, path, &PROFILE, options),
                Linker::System => Capsule::open_with_system_linker(context, path, &PROFILE, options),
            }
        }?;
        Self::start_in(&capsule, driver, log_level, pool_workers)
    }

    /// Starts the runtime that `capsule` has just linked.
    pub(crate) fn start_in(
        capsule: &Arc<Capsule>,
        driver: Driver,
        log_level: Option<Level>,
        pool_workers: usize,
    ) -> Result<Arc<Self>> {
        let severity = severity_for(log_level);
        let mut runtime = capsule.enter(|scope| Self::without_environment(capsule, driver, scope))?;
        if driver == Driver::Ebb {
            capsule.enter(|scope| {
                // SAFETY: the table is this capsule's.
                let api = unsafe { Api::new(scope, runtime.table) };
                capsule.with_spare_workers(pool_workers, |workers| {
                    runtime.create_environment(api, severity, workers)
                })
            })?;
            capsule.make_threads_resident();
        }
        // Neither the code nor the memory that only linking and starting needed should stay.
        capsule.drop_clean_pages();
        capsule.trim(&[Purpose::Lasting]);
        Ok(Arc::new(runtime))
    }

    fn without_environment(capsule: &Arc<Capsule>, driver: Driver, _scope: &Scope) -> Result<Self> {
        type GetApiBase = unsafe extern "C" fn() -> *const OrtApiBase;
        // SAFETY: that is the signature of the profile's entry, and what it gives is null or a static.
        let base = unsafe { mem::transmute::<*const c_void, GetApiBase>(capsule.entry())().as_ref() };
        let Some(base) = base else {
            bail!(UnusableLibrary, "its {} gives nothing", PROFILE.entry.to_string_lossy())
        };
        // SAFETY: the function takes nothing, and gives a C string.
        let version = unsafe { copy_text((base.GetVersionString)()) };
        let text = version.to_string_lossy();
        let minor = minor_of(&text);
        let table = if minor < OLDEST_MINOR {
            ptr::null()
        } else {
            // SAFETY: the function takes any number, and gives null for a table that it does not have.
            unsafe { (base.GetApi)(minor.min(NEWEST_TABLE)) }
        };
        if table.is_null() {
            bail!(
                UnusableLibrary,
                "it is ONNX Runtime {text}, which is too old: Ebb needs 1.{OLDEST_MINOR} or later"
            );
        }
        Ok(Self {
            capsule: capsule.clone(),
            driver,
            base,
            table,
            version,
            minor,
            env: AtomicPtr::default(),
            has_pool: false,
            default_allocator: ptr::null_mut(),
            cpu: ptr::null(),
            tensor_allocator: ptr::null_mut(),
            internals: OnceBox::new(),
            operator_libraries: OperatorLibraries::new(capsule),
        })
    }

    fn create_environment(&mut self, api: Api, severity: OrtLoggingLevel, pool_workers: usize) -> Result<()> {
        self.env = new_environment(api, &self.capsule, severity, pool_workers)?.into();
        self.has_pool = pool_workers != 0;
        // SAFETY: each call is given what an earlier one made.
        unsafe {
            call!(api, DisableTelemetryEvents(self.env()))?;
            self.default_allocator = get!(api, GetAllocatorWithDefaultOptions())?;
            self.cpu = get!(api, AllocatorGetInfo(self.default_allocator))?;
        }
        // SAFETY: those are this runtime's default allocator and its description.
        let created = unsafe { allocator::create(api, &self.capsule, self.default_allocator, self.cpu) };
        self.tensor_allocator = created.ok_or_else(|| error!(OutOfMemory, "no memory for its allocator"))?;
        // SAFETY: the allocator outlives the environment.
        unsafe { call!(api, RegisterAllocator(self.env(), self.tensor_allocator)) }
    }

    /// What a copy of its capsule needs in order to be a runtime again. Ebb is its driver.
    pub(crate) fn parts(&self) -> Parts {
        Parts {
            base: self.base.addr(),
            table: self.table.addr(),
            version: self.version.clone(),
            env: self.env().addr(),
            has_pool: self.has_pool,
            default_allocator: self.default_allocator.addr(),
            cpu: self.cpu.addr(),
            tensor_allocator: self.tensor_allocator.addr(),
            internals: self.internals(),
        }
    }

    /// # Safety
    /// `capsule` is a copy of the one that `parts` are of, at the same addresses, and has no other runtime.
    pub(crate) unsafe fn from_parts(capsule: Arc<Capsule>, parts: Parts) -> Self {
        Self {
            driver: Driver::Ebb,
            base: ptr::with_exposed_provenance(parts.base),
            table: ptr::with_exposed_provenance(parts.table),
            minor: minor_of(&parts.version.to_string_lossy()),
            version: parts.version,
            env: AtomicPtr::new(ptr::with_exposed_provenance_mut(parts.env)),
            has_pool: parts.has_pool,
            default_allocator: ptr::with_exposed_provenance_mut(parts.default_allocator),
            cpu: ptr::with_exposed_provenance(parts.cpu),
            tensor_allocator: ptr::with_exposed_provenance_mut(parts.tensor_allocator),
            internals: OnceBox::with_value(Box::new(parts.internals)),
            operator_libraries: OperatorLibraries::new(&capsule),
            capsule,
        }
    }

    /// Names the environment that sessions are opened in from now on.
    ///
    /// # Safety
    /// The driver is the host. `env` is its environment, and lives while any session is opened or run.
    pub unsafe fn lend_environment(&self, env: *mut OrtEnv) {
        self.env.store(env, Relaxed);
    }

    /// Whether it has a pool of workers that sessions can share.
    pub fn has_pool(&self) -> bool {
        self.has_pool
    }

    /// Sets the most detailed level that the sessions which are opened from now on log. Ebb must be the driver.
    pub fn set_log_level(&self, level: Option<Level>) -> Result<()> {
        assert!(self.driver == Driver::Ebb, "the environment is the host's");
        // SAFETY: the environment lives as long as `self`.
        self.enter(|api| unsafe { call!(api, UpdateEnvWithCustomLogLevel(self.env(), severity_for(level))) })
    }

    /// Who calls it.
    #[inline]
    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// The capsule that it is linked in.
    #[inline]
    pub fn capsule(&self) -> &Arc<Capsule> {
        &self.capsule
    }

    /// Such as "1.32.0".
    pub fn version(&self) -> &CStr {
        &self.version
    }

    /// Whether it is at least version 1.`minor`, and so has that version's functions.
    #[inline]
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.minor >= minor
    }

    /// Its libraries of custom operators.
    pub fn operator_libraries(&self) -> &OperatorLibraries {
        &self.operator_libraries
    }

    /// Until this has been called, a session is refused much less of the memory that passes its limit. It is left
    /// to the first load, which needs most of the same set-up.
    pub fn prepare_to_refuse_memory(&self, context: &Context) {
        // Only a private copy can be watched.
        if !self.capsule.is_private() {
            return;
        }
        self.internals.get_or_init(|| {
            // SAFETY: the capsule and the environment are this runtime's.
            let found = self.enter(|api| unsafe { Internals::find(context, &self.capsule, api, self.env()) });
            let internals = *found.as_ref().unwrap_or(&Internals::default());
            if let Err(error) = found.and_then(|found| found.check()) {
                tracing::warn!(
                    "with this runtime, a model may pass its memory limit by far: {}",
                    error.message
                );
            }
            Box::new(internals)
        });
    }

    pub(crate) fn internals(&self) -> Internals {
        self.internals.get().copied().unwrap_or_default()
    }

    /// Runs `work` in the capsule.
    #[inline]
    pub(crate) fn enter<R>(&self, work: impl FnOnce(Api) -> R) -> R {
        // SAFETY: the table is this capsule's.
        self.capsule.enter(|scope| work(unsafe { Api::new(scope, self.table) }))
    }

    /// What its `OrtGetApiBase` gives.
    pub fn base(&self) -> *const OrtApiBase {
        self.base
    }

    /// For the drop-in, and for the few functions that only set a flag and so need no scope.
    #[inline]
    pub fn table(&self) -> *const OrtApi {
        self.table
    }

    pub(crate) fn env(&self) -> *mut OrtEnv {
        self.env.load(Relaxed)
    }

    pub(crate) fn cpu(&self) -> *const OrtMemoryInfo {
        self.cpu
    }

    pub(crate) fn default_allocator(&self) -> *mut OrtAllocator {
        self.default_allocator
    }

    pub(crate) fn tensor_allocator(&self) -> *mut OrtAllocator {
        self.tensor_allocator
    }

    /// # Safety
    /// `block` is null or from the default allocator, and is not used again.
    pub(crate) unsafe fn free<T>(&self, api: Api, block: *mut T) {
        // SAFETY: the block goes back to the allocator that gave it.
        let _ = unsafe { call!(api, AllocatorFree(self.default_allocator, block.cast())) };
    }

    /// Copies a string, and frees it.
    ///
    /// # Safety
    /// `text` is null or a C string from the default allocator, and is not used again.
    pub(crate) unsafe fn take_text(&self, api: Api, text: *mut c_char) -> CString {
        // SAFETY: it is null or a C string.
        let copy = unsafe { copy_text(text) };
        // SAFETY: it is from the default allocator, and has been copied.
        unsafe { self.free(api, text) };
        copy
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.capsule.skip_frees();
        if self.driver == Driver::Ebb {
            // SAFETY: everything that was made from the environment held `self`, so it is gone. Null is allowed.
            self.enter(|api| unsafe { function!(api.table(), ReleaseEnv)(self.env()) });
        }
    }
}

fn new_environment(
    api: Api,
    capsule: &Capsule,
    severity: OrtLoggingLevel,
    pool_workers: usize,
) -> Result<*mut OrtEnv> {
    let (user, name) = (ptr::null_mut(), c"ebb".as_ptr());
    // SAFETY: the address is that of `log`, or of a function that goes on to it.
    let log =
        unsafe { mem::transmute::<*const (), OrtLoggingFunction>(capsule.lasting_address_of(log as _)) };
    if pool_workers == 0 {
        // SAFETY: `log` needs no argument of its own.
        return unsafe { get!(api, CreateEnvWithCustomLogger(log, user, severity, name)) };
    }
    // SAFETY: `log` needs no argument of its own, and the runtime copies what it keeps of the pool's options.
    unsafe {
        let pool = own!(api, CreateThreadingOptions(), ReleaseThreadingOptions)?;
        call!(api, SetGlobalIntraOpNumThreads(pool.get(), pool_workers as i32 + 1))?;
        call!(api, SetGlobalInterOpNumThreads(pool.get(), 1))?;
        // Unlike a session's own workers, these could not be stopped from spinning when a run ends.
        call!(api, SetGlobalSpinControl(pool.get(), 0))?;
        if !capsule.is_private() {
            call!(api, SetGlobalCustomCreateThreadFn(pool.get(), Some(workers::start)))?;
            call!(api, SetGlobalCustomJoinThreadFn(pool.get(), Some(workers::join)))?;
        }
        get!(api, CreateEnvWithCustomLoggerAndGlobalThreadPools(log, user, severity, name, pool.get()))
    }
}

/// The minor number of a version 1. Any later major version is taken to have every function that is known.
fn minor_of(version: &str) -> u32 {
    let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse().ok());
    minor.unwrap_or(if version.starts_with("0.") { 0 } else { NEWEST_TABLE })
}

fn severity_for(level: Option<Level>) -> OrtLoggingLevel {
    match level {
        None => OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL,
        Some(Level::ERROR) => OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR,
        Some(Level::WARN) => OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING,
        Some(Level::INFO) => OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO,
        Some(_) => OrtLoggingLevel::ORT_LOGGING_LEVEL_VERBOSE,
    }
}

unsafe extern "system" fn log(
    _user: *mut c_void,
    severity: OrtLoggingLevel,
    _category: *const c_char,
    _id: *const c_char,
    _location: *const c_char,
    message: *const c_char,
) {
    // SAFETY: the runtime passes a C string. It is read only if the event is to be kept.
    let text = || unsafe { copy_text(message) }.to_string_lossy().into_owned();
    match severity {
        OrtLoggingLevel::ORT_LOGGING_LEVEL_VERBOSE => tracing::debug!(target: "onnxruntime", "{}", text()),
        OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO => tracing::info!(target: "onnxruntime", "{}", text()),
        OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING => tracing::warn!(target: "onnxruntime", "{}", text()),
        _ => tracing::error!(target: "onnxruntime", "{}", text()),
    }
}
