//! Measures what a piece of code leaves behind in this process, for your own tests and for `ebb leakcheck`.
//!
//! ```no_run
//! use ebb_host::measure::{Snapshot, Thresholds};
//!
//! let before = Snapshot::take()?;
//! // Load a library, use it, unload it.
//! let left = Snapshot::take()?.since(&before)?;
//! assert!(left.is_within(&Thresholds::default()), "{left}");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! [`Figures::now`] and [`Snapshot::take`] allocate nothing, map nothing and create no pthread key, so they do
//! not show in what they measure. [`Snapshot::since`] does allocate: take all snapshots first, then compare.
//!
//! Every figure is the whole process's. Rust's test runner shares one process between tests, so give a leak
//! test a process of its own, for example with `harness = false`.

#[cfg_attr(target_env = "gnu", path = "glibc.rs")]
#[cfg_attr(target_os = "android", path = "bionic.rs")]
mod c_library;
mod figures;
mod leftover;
mod mappings;
mod metric;
mod pinning;
mod probes;
mod procfs;
mod record;
mod snapshot;
mod thresholds;

pub use figures::Figures;
pub use leftover::{Leftover, Pin};
pub use metric::{Amount, Metric};
pub use snapshot::{Difference, Snapshot};
pub use thresholds::{Excess, Thresholds};
