//! `ebb completions`: a completion script for a shell.

use clap_complete::Shell;
use ebb_cli::error::Result;
use serde_json::json;

use crate::console::Console;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ebb completions bash > ~/.local/share/bash-completion/completions/ebb")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn execute(args: Args, mut command: clap::Command, console: &Console) -> Result<()> {
    // The generator panics when a write fails, so it does not get stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "ebb", &mut script);
    let script = String::from_utf8_lossy(&script);
    console.report(&json!({ "shell": args.shell.to_string(), "script": script }), || script.to_string())
}
