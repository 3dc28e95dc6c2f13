//! The command line of `ebb leakcheck`, which the supervisor and its workers both read.

use std::path::PathBuf;
use std::time::Duration;

use ebb_cli::units::parse_duration;

use super::verdict::Limit;
use crate::inputs::InputArgs;
use crate::opening::SnapshotArgs;
use crate::options::{EngineArgs, ModelArgs};

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// How many times to load, run and unload
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub cycles: u32,
    /// Also measure plain ONNX Runtime: as it comes, with no arena plus malloc_trim, and through Ebb's drop-in
    #[arg(long, conflicts_with_all = ["operators", "data_dir", "setting", "fix_dim", "optimization", "provider"])]
    pub compare: bool,
    /// The drop-in to compare [default: the one that was built or installed with the plugin or this command]
    #[arg(long, value_name = "LIB", requires = "compare")]
    pub drop_in: Option<PathBuf>,
    /// Check this shared library instead of Ebb
    #[arg(long, value_name = "LIB")]
    #[arg(conflicts_with_all = ["compare", "model", "input", "shape", "dim", "plugin", "runtime", "threads", "isolate", "snapshot"])]
    pub library: Option<PathBuf>,
    /// A function of the library to call in each cycle, with no arguments; may be repeated
    #[arg(long, value_name = "SYMBOL", requires = "library")]
    pub call: Vec<String>,
    /// The most that may be left after any cycle, such as heap=64KiB or keys=none; may be repeated.
    /// The metrics are virtual, anonymous, file, heap, mappings, threads, descriptors and keys
    /// [default: anonymous=256KiB, heap=32KiB, file=none, others 0]
    #[arg(long, value_name = "METRIC=AMOUNT", value_parser = Limit::parse)]
    pub max: Vec<Limit>,
    /// The most that a metric may grow per cycle; may be repeated
    #[arg(long, value_name = "METRIC=AMOUNT", value_parser = Limit::parse)]
    pub max_growth: Vec<Limit>,
    /// Wait this long after each unload before measuring, such as 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub pause: Option<Duration>,
    /// Draw memory over time into this SVG file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub snapshot: SnapshotArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
}
