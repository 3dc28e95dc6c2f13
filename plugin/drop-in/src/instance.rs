//! The one engine, which starts at the first `OrtGetApiBase` and ends when the library is unloaded.

use crate::report::say;
use crate::variables::Variables;
use ebb_engine::{Driver, Engine, Log, Result, Scheduling, StartOptions};
use ebb_guest::{Context, lock};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex};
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

    pub fn get_or_start(context: &Context) -> Result<&Self> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        if let Some(instance) = Self::get(context) {
            return Ok(instance);
        }
        let _alone = lock(&ONE_AT_A_TIME);
        if let Some(instance) = Self::get(context) {
            return Ok(instance);
        }
        let variables = Variables::read();
        let log = Arc::new(Log::new(Some(Level::WARN)));
        let options = StartOptions {
            driver: Driver::Host,
            threads: 1,
            runtime_path: None,
            memory_limit: variables.memory_limit.unwrap_or(0),
            scheduling: Scheduling::default(),
            log: log.clone(),
        };
        let engine = context.in_standard_modes(|| Engine::start(context, options))?;
        let instance = Box::into_raw(Box::new(Self { engine, variables, log }));
        INSTANCE.store(instance, Release);
        // SAFETY: the box is freed only after `take`, when no call is under way.
        Ok(unsafe { &*instance })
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

    pub fn say_warnings(&self) {
        self.log.take().iter().for_each(|line| say(&line.message));
    }
}
