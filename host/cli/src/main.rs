//! The `ebb` command. This file reads the command line and turns the outcome into an exit status.

mod bundle;
mod commands;
mod console;
mod inputs;
mod leakcheck;
mod log;
mod opening;
mod options;
mod pairs;
mod paths;
mod report;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use commands::{bench, cache, completions, inspect, install, prepare, run, which};
use console::Console;
use ebb_cli::error::{Cause, EXIT_STATUSES, Failure, Result};

/// Run, inspect and measure ONNX models, through a plugin that unloads without a trace
#[derive(Debug, Parser)]
#[command(name = "ebb", version, after_help = EXIT_STATUSES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object, and an error as another on stderr
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Show more of the engine's log on stderr; twice for detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a model once, unload it, and show its outputs and this process's memory
    Run(run::Args),
    /// Show a model's inputs, outputs and metadata, and what it costs in memory
    Inspect(inspect::Args),
    /// Load, run and unload many times in a fresh process, and show what is left
    Leakcheck(leakcheck::Args),
    /// Measure a model's time to ready, latency, throughput and memory
    Bench(bench::Args),
    /// Optimize a model ahead of time, so that it loads sooner and in less memory
    Prepare(prepare::Args),
    /// List, verify or prune prepared models and snapshots
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Install ONNX Runtime, or show which one is used
    #[command(subcommand)]
    Runtime(RuntimeCommand),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

#[derive(Debug, Subcommand)]
enum RuntimeCommand {
    /// Fetch the pinned official ONNX Runtime, check its hash and install it
    Install(install::Args),
    /// Show which ONNX Runtime would be used, and why
    Which(which::Args),
}

#[derive(Debug, Subcommand)]
enum CacheCommand {
    /// List prepared models and snapshots, most recently used first
    List(cache::ListArgs),
    /// Check every entry, and fail if one is broken
    Verify(cache::ListArgs),
    /// Remove stale and broken entries, and others on request
    Prune(cache::PruneArgs),
}

fn dispatch(command: Command, console: &Console) -> Result<()> {
    match command {
        Command::Run(args) => run::execute(args, console),
        Command::Inspect(args) => inspect::execute(args, console),
        Command::Leakcheck(args) => leakcheck::execute(args, console),
        Command::Bench(args) => bench::execute(args, console),
        Command::Prepare(args) => prepare::execute(args, console),
        Command::Cache(CacheCommand::List(args)) => cache::list(args, console),
        Command::Cache(CacheCommand::Verify(args)) => cache::verify(args, console),
        Command::Cache(CacheCommand::Prune(args)) => cache::prune(args, console),
        Command::Runtime(RuntimeCommand::Which(args)) => which::execute(args, console),
        Command::Runtime(RuntimeCommand::Install(args)) => install::execute(args, console),
        Command::Completions(args) => completions::execute(args, Cli::command(), console),
    }
}

fn main() -> ExitCode {
    leakcheck::begin_if_worker();
    let (console, outcome) = match Cli::try_parse() {
        Ok(Cli { command, json, verbose }) => {
            log::install(verbose);
            let console = Console { json };
            (console, dispatch(command, &console))
        }
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            (Console { json: true }, Err(Failure::new(Cause::Usage, error.to_string().trim_end())))
        }
        Err(error) => error.exit(),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    console.fail(&failure);
    ExitCode::from(failure.cause as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }
}
