//! With the `bundled` feature, puts the plugin at `$OUT_DIR/libebb.so` for the crate to embed: the file that
//! `EBB_BUNDLE_PLUGIN` names, or else a build of `../plugin`, in `EBB_BUNDLE_TARGET_DIR` if that is set.

mod nested_build;

use nested_build::{PLUGIN, variable};
use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let has_port = target("OS") == "android" || [target("OS"), target("ENV")] == ["linux", "gnu"];
    if !has_port || !["x86_64", "aarch64"].contains(&&*target("ARCH")) {
        println!("cargo::error=Ebb runs only on Linux with glibc and on Android, on x86-64 and aarch64");
        return ExitCode::FAILURE;
    }
    if env::var_os("CARGO_FEATURE_BUNDLED").is_some()
        && let Err(message) =
            variable("CARGO_MANIFEST_DIR").and_then(|folder| PLUGIN.bundle(&folder.join("..")))
    {
        eprintln!("cannot bundle the Ebb plugin: {message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
