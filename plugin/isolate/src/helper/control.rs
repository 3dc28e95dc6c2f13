//! The helper's first thread. It starts a thread for each channel, and stops the call of one whose host hangs up.

use super::channel::{self, Channel};
use super::farewell;
use super::server::Server;
use crate::protocol::{CONTROL, HELPER_NAME};
use ebb_engine::{Token, error};
use ebb_guest::{Context, Thread};
use ebb_sys::as_child;
use ebb_sys::socket::{self, Event, Socket, awaited, has_happened};
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// What a program's first thread mostly has.
const STACK: usize = 8 << 20;

/// What the kernel puts at the top of a new program's stack, if that has two arguments.
#[repr(C)]
pub struct ProgramStart {
    count: usize,
    arguments: [*const c_char; 2],
}

/// Where the helper starts.
///
/// # Safety
/// It is the first thing that the process does after the system linker, and `start` is the top of its stack.
pub unsafe extern "C" fn main(start: &ProgramStart) -> ! {
    // SAFETY: each argument that is counted is a C string.
    if start.count != 2 || unsafe { CStr::from_ptr(start.arguments[1]) } != HELPER_NAME {
        eprintln!("This is Ebb's plugin, which programs load. The command is called ebb.");
        as_child::exit(2);
    }
    as_child::become_expendable(HELPER_NAME);
    // SAFETY: the host has opened it, and nothing else has run that could have a descriptor.
    let control = farewell::report_on(Socket(unsafe { as_child::keep_only(CONTROL) }));
    let served = ebb_guest::call(|context| serve(context, control));
    as_child::exit(served.is_err().into())
}

/// What a channel's thread shares with this one.
struct Line {
    socket: Socket,
    token: Arc<Token>,
    is_finished: AtomicBool,
}

/// Ends the process when the host closes the control socket.
fn serve(context: &Context, control: &Socket) {
    /// How soon a thread is joined after it has finished.
    const TIDY_UP: Duration = Duration::from_millis(10);
    let server = Arc::<Server>::default();
    let mut lines = Vec::<(Arc<Line>, Thread)>::new();
    loop {
        lines.retain(|(line, _)| !line.is_finished.load(Relaxed));
        let open: Vec<_> =
            lines.iter().map(|(line, _)| line).filter(|line| !line.token.is_cancelled()).collect();
        let mut events: Vec<_> = open.iter().map(|line| awaited(&line.socket.0, Event::HungUp)).collect();
        events.push(awaited(&control.0, Event::Readable));
        socket::wait(&mut events, (open.len() < lines.len()).then_some(TIDY_UP));
        open.iter()
            .zip(&events)
            .filter(|(_, event)| has_happened(event))
            .for_each(|(line, _)| line.token.cancel());

        let mut descriptor = None;
        if matches!(control.receive_with(&mut [0], &mut descriptor), Ok(Some(0)) | Err(_)) {
            as_child::exit(0);
        }
        lines.extend(descriptor.and_then(|socket| open_line(context, &server, Socket(socket))));
    }
}

fn open_line(context: &Context, server: &Arc<Server>, socket: Socket) -> Option<(Arc<Line>, Thread)> {
    let line = Arc::new(Line { socket, token: Arc::default(), is_finished: false.into() });
    let (own_line, server) = (line.clone(), server.clone());
    let work = move |context: &Context| {
        let _broken =
            ebb_guest::catch_panic(|| channel::serve(context, &server, &own_line.socket, &own_line.token));
        own_line.socket.hang_up();
        own_line.is_finished.store(true, Relaxed);
        ptr::null_mut()
    };
    match Thread::spawn(context, farewell::CALLER, STACK, work) {
        Ok(thread) => Some((line, thread)),
        Err(cause) => {
            let refusal = error!(Busy, "the engine's helper cannot start a thread for this call: {cause}");
            let _ = Channel::new(&line.socket).answer(&[], Err(refusal));
            None
        }
    }
}
