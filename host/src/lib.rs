//! The Rust host.

pub mod measure;
