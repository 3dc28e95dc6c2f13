//! Whether the case that this thread runs is to use isolated engines.

use std::cell::Cell;

thread_local! {
    static IS_ISOLATED: Cell<bool> = const { Cell::new(false) };
}

/// Has the hosts that this thread starts from now on isolate their engines, or not.
pub fn set_isolated(is_isolated: bool) {
    IS_ISOLATED.set(is_isolated);
}

/// Whether they do.
pub fn is_isolated() -> bool {
    IS_ISOLATED.get()
}
