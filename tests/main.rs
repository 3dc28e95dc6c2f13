//! The black-box tests of the plugin. Each folder is a subject, and `docs/testing.md` says how to add a case.
//!
//! The modules here are the subjects that have a Rust driver. The cases that need none are found in their C
//! and C++ sources.

mod bad_input;
mod cache;
mod custom_operators;
mod drop_in;
mod examples;
mod faults;
mod harness;
mod headers;
mod image;
mod isolation;
mod large_models;
mod limits;
mod linking;
mod logging;
mod neighbours;
mod outputs;
mod runtimes;
mod shutdown;
mod side_effects;
mod snapshots;
mod systems;
mod unloading;

fn main() -> std::process::ExitCode {
    harness::run(&[
        bad_input::CASES,
        cache::CASES,
        cache::format_1::CASES,
        custom_operators::CASES,
        drop_in::api::CASES,
        drop_in::finding::CASES,
        drop_in::unloading::CASES,
        drop_in::variables::CASES,
        examples::CASES,
        faults::CASES,
        headers::CASES,
        image::CASES,
        isolation::CASES,
        large_models::CASES,
        limits::CASES,
        linking::CASES,
        linking::imports::CASES,
        logging::CASES,
        neighbours::CASES,
        outputs::CASES,
        runtimes::CASES,
        shutdown::CASES,
        side_effects::CASES,
        side_effects::locale::CASES,
        snapshots::CASES,
        systems::CASES,
        unloading::CASES,
    ])
}
