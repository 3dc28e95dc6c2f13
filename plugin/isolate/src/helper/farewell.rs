//! Telling the host why the helper ends.
#![forbid(unsafe_code)]

use crate::protocol::{Cause, Farewell};
use ebb_capsule::Shortage;
use ebb_sys::as_child;
use ebb_sys::socket::Socket;
use std::ffi::CStr;
use std::sync::OnceLock;

/// The name of a channel's thread.
pub const CALLER: &CStr = c"ebb-caller";

static CONTROL: OnceLock<Socket> = OnceLock::new();

/// Has each signal that ends the process reported on `control`, and lends that back.
pub fn report_on(control: Socket) -> &'static Socket {
    let control = CONTROL.get_or_init(|| control);
    as_child::report_signals(|signal, is_own_doing| say(Cause::Signal { signal, is_own_doing }));
    control
}

pub fn end_for_overrun(shortage: Shortage) -> ! {
    say(Cause::Overrun(shortage));
    as_child::exit(1)
}

/// It is async-signal-safe. If several threads speak, the host hears the first.
fn say(cause: Cause) {
    let words =
        Farewell { caller: as_child::is_thread_called(CALLER).then(as_child::thread_id), cause }.to_words();
    let _ = CONTROL.get().map(|control| control.send(words.as_flattened(), None));
}
