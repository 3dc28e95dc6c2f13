//! Turns the plugin's log into `tracing` events, with the targets "ebb" and "onnxruntime".

use crate::raw;
use ebb_ffi::*;
use std::ffi::c_void;
use std::io::Write;
use tracing::Level;
use tracing::level_filters::LevelFilter;

/// The ABI's level for a filter, or `None` for no log. The default filter is what the current subscribers
/// want, so that the plugin formats no event that nobody reads.
pub fn level(filter: Option<LevelFilter>) -> Option<u32> {
    // With no subscriber yet, one that is installed later should still hear of trouble.
    let current = || LevelFilter::current().max(LevelFilter::WARN);
    filter.unwrap_or_else(current).into_level().map(|level| match level {
        Level::ERROR => EBB_LOG_ERROR,
        Level::WARN => EBB_LOG_WARN,
        Level::INFO => EBB_LOG_INFO,
        _ => EBB_LOG_DEBUG,
    })
}

/// `tracing` needs the target and the level as constants.
macro_rules! emit {
    ($target:literal, $level:expr, $message:expr) => {
        match $level {
            EBB_LOG_ERROR => tracing::error!(target: $target, "{}", $message),
            EBB_LOG_WARN => tracing::warn!(target: $target, "{}", $message),
            EBB_LOG_INFO => tracing::info!(target: $target, "{}", $message),
            _ => tracing::debug!(target: $target, "{}", $message),
        }
    };
}

pub unsafe extern "C" fn forward(_user: *mut c_void, event: *const ebb_log_event) {
    // SAFETY: the plugin passes an event that is valid during the callback.
    let ebb_log_event { level, source, message, .. } = unsafe { *event };
    // SAFETY: the event's source is terminated text, and is not kept past the callback.
    let source = unsafe { raw::bytes(source) };
    // SAFETY: the event's message is terminated text, and is not kept past the callback.
    let message = String::from_utf8_lossy(unsafe { raw::bytes(message) });
    // The process is about to end, and the plugin leaves it to its callback to say why.
    let is_last = level == EBB_LOG_ERROR && message.starts_with("fatal: ");
    if is_last && !tracing::event_enabled!(target: "onnxruntime", Level::ERROR) {
        let _ = writeln!(std::io::stderr(), "ebb: {message}");
    }
    // A subscriber's panic has been reported by the panic hook, and must not unwind through the plugin.
    let _ = std::panic::catch_unwind(|| match source {
        b"onnxruntime" => emit!("onnxruntime", level, message),
        _ => emit!("ebb", level, message),
    });
}
