//! Where the runtime keeps the seed for random operators that have none. It reads the clock for that once: as it starts,
//! or from 1.28 when it first needs to. Without a new one, a model that is loaded into a restored runtime could draw the
//! same numbers in every process.
//!
//! There is no function to set it. It is found as the facts of `internals` are: by trying, and seeing that it works.

use crate::error::{Result, error};
use crate::options::SessionOptions;
use crate::run::{Fetch, Input, Runner};
use crate::runtime::Runtime;
use crate::session::Session;
use crate::value::Value;
use serde::{Deserialize, Serialize};
use std::ptr;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

/// `g () => (float y) { y = RandomUniform <shape = [4]> () }`, at IR version 8 and opset 17.
const MODEL: &[u8] = b"\x08\x08\
    \x3a\x30\
        \x0a\x20\x12\x01y\x22\x0dRandomUniform\x2a\x0c\x0a\x05shape\x40\x04\xa0\x01\x07\
        \x12\x01g\
        \x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01\
    \x42\x02\x10\x11";

/// The time in nanoseconds, by the clock that the runtime reads.
pub fn clock() -> usize {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as usize)
}

/// The address of the variable.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seed(usize);

impl Seed {
    /// It is the one variable that holds a time `since` the runtime was opened, and that decides what a model draws.
    ///
    /// # Safety
    /// No other thread is using the runtime.
    pub unsafe fn find(runtime: &Arc<Runtime>, since: usize) -> Result<Self> {
        draw(runtime)?;
        // libstdc++ counts in nanoseconds, and libc++ in microseconds.
        let now = clock();
        let is_time = |word: &usize| [1, 1000].iter().any(|unit| (since / unit..=now / unit).contains(word));
        let library = runtime.capsule().library();
        for address in library.writable_pages().flat_map(|pages| pages.step_by(size_of::<usize>())) {
            let Some(time) = library.word_at(address).filter(is_time) else { continue };
            let draw_with = |value: usize| {
                // SAFETY: the runtime has written a time there, and nothing is using it. These are times too.
                unsafe { Self(address).set(value) };
                draw(runtime)
            };
            let (first, other, again) = (draw_with(time)?, draw_with(time + 1)?, draw_with(time)?);
            if first == again && first != other {
                return Ok(Self(address));
            }
        }
        Err(error!(Unsupported, "Ebb cannot tell where this runtime keeps the seed of its random numbers"))
    }

    /// # Safety
    /// It is of a runtime that is mapped, and that no thread is loading or running a model in.
    pub unsafe fn set(self, value: usize) {
        // SAFETY: the word is one of that runtime's variables.
        unsafe { ptr::with_exposed_provenance_mut::<usize>(self.0).write(value) };
    }
}

/// What a new session of the model gives.
fn draw(runtime: &Arc<Runtime>) -> Result<Vec<u8>> {
    let mut options = SessionOptions::new(runtime)?;
    options.threads(1)?;
    let session = Session::from_bytes(&options, MODEL)?;
    let mut output = None;
    let fetch = Fetch { name: c"y", buffer: None };
    session
        .run(&Runner::new(runtime)?, &[] as &[Input<&Value>], &[fetch], |_, value| output = Some(value))?;
    output.map_or(Ok(Vec::new()), |output| Ok(output.tensor()?.bytes().into()))
}
