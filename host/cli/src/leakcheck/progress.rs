//! The supervisor's progress bar. A worker never has one, so it does not show in what is measured.

use indicatif::{ProgressBar, ProgressStyle};

use crate::console::printable;

/// A bar on stderr, shown only on a terminal and erased when it is dropped.
pub fn bar(title: &str, cycles: u32) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} [{bar:20}] {pos}/{len}").expect("the template is valid");
    let bar = ProgressBar::new(cycles.into())
        .with_style(style.progress_chars("#-"))
        .with_prefix(format!("{:.40}", printable(title)));
    // Draws it, since the first cycle may take long.
    bar.tick();
    bar
}
