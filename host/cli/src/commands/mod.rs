//! One module for each subcommand, with its `Args` and its `execute`.

pub mod completions;
pub mod install;
