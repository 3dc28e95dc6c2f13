//! One module for each subcommand, with its `Args` and its `execute`.

pub mod bench;
pub mod cache;
pub mod completions;
pub mod inspect;
pub mod install;
pub mod prepare;
pub mod run;
pub mod which;
