//! The C library and its linker, where glibc and Android's Bionic differ. Each has one folder, and they both define the
//! same names. The rest of the crate builds on them.

#[cfg_attr(target_env = "gnu", path = "glibc/mod.rs")]
#[cfg_attr(target_os = "android", path = "bionic/mod.rs")]
mod native;

pub use native::*;
