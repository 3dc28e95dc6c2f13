//! Hands an engine's log to the host's callback.

use ebb_ffi::*;
use ebb_guest::Context;
use engine::{Listener, Log, LogLine, repeats_a_schema};
use std::ffi::{CString, c_void};
use std::sync::Arc;
use tracing::Level;

/// The host's log callback, and the events that wait for it.
pub struct Logger {
    pub log: Arc<Log>,
    /// The log calls it too, for the runtime's last words, but only while it is held here.
    listener: Option<Arc<Listener>>,
}

struct Callback {
    function: unsafe extern "C" fn(*mut c_void, *const ebb_log_event),
    user: *mut c_void,
}

// SAFETY: `ebb.h` tells the host that its callback is called, with this pointer, on any thread that calls Ebb.
unsafe impl Send for Callback {}
// SAFETY: `ebb.h` also says that it may be called on several of them at once.
unsafe impl Sync for Callback {}

impl Logger {
    /// # Safety
    /// The options' callback may be called with their `log_user` whenever `deliver` is, and during any call that
    /// enters the engine's runtime.
    pub unsafe fn new(options: &ebb_engine_options) -> Self {
        let level = match options.log_level {
            EBB_LOG_ERROR => Level::ERROR,
            0 | EBB_LOG_WARN => Level::WARN,
            EBB_LOG_INFO => Level::INFO,
            _ => Level::DEBUG,
        };
        let log = Log::new(options.log.and(Some(level))).with_noise(repeats_a_schema);
        let Some(function) = options.log else { return Self { log: Arc::new(log), listener: None } };
        let callback = Callback { function, user: options.log_user };
        let listener: Arc<Listener> = Arc::new(move |context, line| callback.deliver(context, line));
        Self { log: Arc::new(log.with_listener(&listener)), listener: Some(listener) }
    }

    /// Delivers the events that `take` gives, if there is a callback.
    #[inline]
    pub fn deliver(&self, context: &Context, take: impl FnOnce() -> Vec<LogLine>) {
        if let Some(listener) = &self.listener {
            for line in take() {
                listener(context, line);
            }
        }
    }
}

impl Callback {
    fn deliver(&self, context: &Context, line: LogLine) {
        let message = CString::new(line.message.trim_end().replace('\0', " ")).unwrap_or_default();
        let event = ebb_log_event {
            level: match line.level {
                Level::ERROR => EBB_LOG_ERROR,
                Level::WARN => EBB_LOG_WARN,
                Level::INFO => EBB_LOG_INFO,
                _ => EBB_LOG_DEBUG,
            },
            // The target of an event of Ebb's own is the path of its module.
            source: if line.target.starts_with("ebb") { c"ebb" } else { c"onnxruntime" }.as_ptr(),
            message: message.as_ptr(),
            ..ebb_log_event::default()
        };
        // SAFETY: `Logger::new` was promised that the pair may be called, and the event outlives the call.
        context.call_back(|| unsafe { (self.function)(self.user, &event) });
    }
}
