//! The one engine, which starts at the first `OrtGetApiBase` and ends when the library is unloaded.

use crate::report::say;
use crate::variables::Variables;
use ebb_engine::{Driver, Engine, Log, Result, Scheduling, StartOptions};
use ebb_guest::Context;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use tracing::Level;

pub struct Instance {
    pub engine: Arc<Engine>,
    pub variables: Variables,
    /// Ebb's own warnings. The runtime's go where the host has asked it to send them.
    log: Arc<Log>,
}

static INSTANCE: AtomicPtr<Instance> = AtomicPtr::new(ptr::null_mut());
static IS_UNLOADING: AtomicBool = AtomicBool::new(false);

impl Instance {
    /// `None` until it has started.
    #[inline]
    pub fn get(_inside: &Context) -> Option<&Self> {
        // SAFETY: the pointer is null or from `get_or_start`. It is freed only after `take`, when no call is under way.
        unsafe { INSTANCE.load(Acquire).as_ref() }
    }

    pub fn has_started() -> bool {
        !INSTANCE.load(Acquire).is_null()
    }

    /// Starts one, unless there is one. `get_api_base` is the library's own export.
    ///
    /// No lock is held meanwhile: starting takes the system linker's, and another thread may hold that while it calls
    /// this from a constructor. So two threads may each start an engine, and the later one ends its own.
    pub fn get_or_start(context: &Context, get_api_base: *const ()) -> Result<&Self> {
        if let Some(instance) = Self::get(context) {
            return Ok(instance);
        }
        let new = match Self::start(context, get_api_base) {
            Ok(instance) => Box::into_raw(Box::new(instance)),
            Err(error) => return Self::get(context).ok_or(error),
        };
        let Err(first) = INSTANCE.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire) else {
            // SAFETY: the box is freed only after `take`, when no call is under way.
            return Ok(unsafe { &*new });
        };
        // SAFETY: no other thread has seen this box, and the one that came first is freed only after `take`.
        unsafe {
            drop(Box::from_raw(new));
            Ok(&*first)
        }
    }

    fn start(context: &Context, get_api_base: *const ()) -> Result<Self> {
        let variables = Variables::read();
        let log = Arc::new(Log::new(Some(Level::WARN)));
        let options = StartOptions {
            driver: Driver::Host,
            threads: 1,
            runtime_path: None,
            memory_limit: variables.memory_limit.unwrap_or(0),
            scheduling: Scheduling::default(),
            pool: None,
            log: log.clone(),
            is_isolated: false,
            provider_libraries: &[],
            on_overrun: None,
        };
        let engine = context.in_standard_modes(|| Engine::start(context, &options))?;
        // An operator library that is linked against the runtime must see the same tables as the host.
        // SAFETY: the export gives what the runtime's does, and the capsule goes before this library.
        unsafe { engine.capsule().interpose_entry(get_api_base) };
        Ok(Self { engine, variables, log })
    }

    /// From now on the host's objects may be gone, since its destructors have run.
    pub fn begin_unloading() {
        IS_UNLOADING.store(true, Release);
    }

    #[inline]
    pub fn is_unloading() -> bool {
        IS_UNLOADING.load(Acquire)
    }

    /// # Safety
    /// No reference that [`get`](Self::get) has given is used after the result is dropped.
    pub unsafe fn take() -> Option<Box<Self>> {
        let instance = INSTANCE.swap(ptr::null_mut(), AcqRel);
        // SAFETY: the pointer is from `Box::into_raw`, and the swap gives it out once.
        (!instance.is_null()).then(|| unsafe { Box::from_raw(instance) })
    }

    /// Whether `address` is code of the capsule's that has not come to its end. Its callers must have nothing to drop,
    /// so it cannot unwind.
    #[inline(never)]
    pub extern "C" fn has_code_at(address: usize) -> bool {
        let has_it = |instance: &Self| instance.engine.capsule().has_live_code_at(address);
        ebb_guest::with_current_context(|context| context.and_then(Self::get).is_some_and(has_it))
    }

    pub fn say_warnings(&self) {
        self.log.take().iter().for_each(|line| say(&line.message));
    }
}
