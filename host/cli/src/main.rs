//! The `ebb` command. This file reads the command line and turns the outcome into an exit status.

mod commands;
mod console;
mod error;
mod paths;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use commands::{completions, install};
use console::Console;
use error::{Cause, Failure, Result};

/// Run, inspect and measure ONNX models, through a plugin that unloads without a trace
#[derive(Debug, Parser)]
#[command(name = "ebb", version, after_help = error::EXIT_STATUSES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object, and an error as another on stderr
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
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
}

fn dispatch(command: Command, console: &Console) -> Result<()> {
    match command {
        Command::Runtime(RuntimeCommand::Install(args)) => install::execute(args, console),
        Command::Completions(args) => completions::execute(args, Cli::command(), console),
    }
}

fn main() -> ExitCode {
    let (console, outcome) = match Cli::try_parse() {
        Ok(Cli { command, json }) => {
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
