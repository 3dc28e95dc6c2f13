//! A progress bar on stderr, shown only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::console::printable;

const WIDTH: u32 = 20;
const REDRAW: Duration = Duration::from_millis(100);
/// Goes to the start of the line and erases it.
const CLEAR: &str = "\r\x1b[K";

/// It erases itself when dropped.
pub struct Bar {
    title: String,
    total: u32,
    done: u32,
    /// When it was last drawn. With no terminal, never.
    drawn: Option<Instant>,
}

impl Bar {
    pub fn new(title: &str, total: u32) -> Self {
        let mut bar = Self { title: printable(title), total, done: 0, drawn: None };
        if io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
            bar.draw();
        }
        bar
    }

    pub fn advance(&mut self) {
        self.done += 1;
        if self.drawn.is_some_and(|drawn| drawn.elapsed() >= REDRAW) {
            self.draw();
        }
    }

    fn draw(&mut self) {
        let Self { title, total, done, .. } = &*self;
        let (filled, width) = ("#".repeat((done * WIDTH / total) as usize), WIDTH as usize);
        let _ = io::stderr()
            .write_all(format!("{CLEAR}{title:.40} [{filled:-<width$}] {done}/{total}").as_bytes());
        self.drawn = Some(Instant::now());
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            let _ = io::stderr().write_all(CLEAR.as_bytes());
        }
    }
}
