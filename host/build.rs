//! With the `bundled` feature, puts the plugin at `$OUT_DIR/libebb.so` for the crate to embed: the file that
//! `EBB_BUNDLE_PLUGIN` names, or else a build of `../plugin`, in `EBB_BUNDLE_TARGET_DIR` if that is set.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(loom)");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if [target("OS"), target("ENV")] != ["linux", "gnu"] || !["x86_64", "aarch64"].contains(&&*target("ARCH"))
    {
        println!("cargo::error=Ebb runs only on Linux with glibc, on x86-64 and aarch64");
        return ExitCode::FAILURE;
    }
    if env::var_os("CARGO_FEATURE_BUNDLED").is_some()
        && let Err(message) = bundle()
    {
        eprintln!("cannot bundle the Ebb plugin: {message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn variable(name: &str) -> Result<PathBuf, String> {
    env::var_os(name).map(PathBuf::from).ok_or_else(|| format!("Cargo did not set {name}"))
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// A relative path would be taken from this crate's folder, which is not where the user is.
fn setting(name: &str) -> Result<Option<PathBuf>, String> {
    println!("cargo::rerun-if-env-changed={name}");
    match env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from) {
        Some(path) if path.is_relative() => {
            Err(format!("{name} must be an absolute path, and is {}", path.display()))
        }
        path => Ok(path),
    }
}

fn bundle() -> Result<(), String> {
    let out = variable("OUT_DIR")?;
    let plugin = match setting("EBB_BUNDLE_PLUGIN")? {
        Some(path) => {
            watch(&path);
            path
        }
        None => build(&setting("EBB_BUNDLE_TARGET_DIR")?.unwrap_or_else(|| out.join("plugin")))?,
    };
    // Not `fs::copy`: a read-only source would make a copy that the next build cannot replace.
    let image = fs::read(&plugin).map_err(|error| format!("{}: {error}", plugin.display()))?;
    fs::write(out.join("libebb.so"), image).map_err(|error| format!("{}: {error}", out.display()))
}

fn build(target_dir: &Path) -> Result<PathBuf, String> {
    let root = variable("CARGO_MANIFEST_DIR")?.join("..");
    let manifest = root.join("plugin/Cargo.toml");
    if !manifest.is_file() {
        return Err("its sources are not beside this crate. Depend on ebb-host by git URL or by path, \
                    or set EBB_BUNDLE_PLUGIN to a built libebb.so"
            .into());
    }
    for source in ["plugin", "ffi", "Cargo.toml", "Cargo.lock"] {
        watch(&root.join(source));
    }
    let target = variable("TARGET")?;
    let mut cargo = Command::new(variable("CARGO")?);
    cargo.args(["build", "--release", "--locked", "--manifest-path"]).arg(manifest);
    // The outer build holds the locks of its own folders.
    cargo.arg("--target").arg(&target).arg("--target-dir").arg(target_dir);
    cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
    // The plugin is a program of its own: the dependent's lints, sanitizers, coverage and panic strategy
    // would break it. Empty flags also override those in Cargo's configuration files.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", "");
    cargo.env("CARGO_PROFILE_RELEASE_PANIC", "unwind");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        let triple = target.to_string_lossy().to_uppercase().replace(['-', '.'], "_");
        cargo.env(format!("CARGO_TARGET_{triple}_LINKER"), linker);
    }
    let status = cargo.status().map_err(|error| format!("cannot run Cargo: {error}"))?;
    if !status.success() {
        return Err(format!("its build failed ({status})"));
    }
    Ok(target_dir.join(target).join("release/libebb.so"))
}
