//! Turns the plugin's log into `tracing` events, with the targets "ebb" and "onnxruntime".

use crate::raw;
use ebb_ffi::*;
use std::ffi::c_void;
use tracing::Level;
use tracing::level_filters::LevelFilter;

/// The ABI's level for a filter. With none, only what some subscriber wants is formatted at all.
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
    // SAFETY: the event and its text are valid during the callback.
    let (level, source, message) =
        unsafe { ((*event).level, raw::bytes((*event).source), raw::bytes((*event).message)) };
    let message = String::from_utf8_lossy(message);
    // A subscriber's panic has been reported by the panic hook, and must not unwind through the plugin.
    let _ = std::panic::catch_unwind(|| match source {
        b"onnxruntime" => emit!("onnxruntime", level, message),
        _ => emit!("ebb", level, message),
    });
}
