//! Programs that a crate carries, built from this workspace by its build script. `python/build.rs` uses this too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A library or a command of this workspace.
pub struct Product {
    /// The variable that may name a file to take in place of a build.
    pub variable: &'static str,
    /// Its crate's folder, from the workspace's root.
    pub folder: &'static str,
    /// The other folders that it is built from.
    pub sources: &'static [&'static str],
    pub file_name: &'static str,
}

pub const PLUGIN: Product =
    Product { variable: "EBB_BUNDLE_PLUGIN", folder: "plugin", sources: &["ffi"], file_name: "libebb.so" };

pub fn variable(name: &str) -> Result<PathBuf, String> {
    env::var_os(name).map(PathBuf::from).ok_or_else(|| format!("Cargo did not set {name}"))
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// A relative path would be taken from this crate's folder, which is not where the user is.
pub fn setting(name: &str) -> Result<Option<PathBuf>, String> {
    println!("cargo::rerun-if-env-changed={name}");
    match env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from) {
        Some(path) if path.is_relative() => {
            Err(format!("{name} must be an absolute path, and is {}", path.display()))
        }
        path => Ok(path),
    }
}

/// Not `fs::copy`: a read-only source would make a copy that the next build cannot replace.
pub fn copy(from: &Path, to: &Path) -> Result<(), String> {
    let content = fs::read(from).map_err(|error| format!("{}: {error}", from.display()))?;
    fs::write(to, content).map_err(|error| format!("{}: {error}", to.display()))
}

impl Product {
    /// Puts it in `$OUT_DIR`, and gives its path there. The build is in `EBB_BUNDLE_TARGET_DIR`, if that is set.
    pub fn bundle(&self, root: &Path) -> Result<PathBuf, String> {
        let out = variable("OUT_DIR")?;
        let built = match setting(self.variable)? {
            Some(path) => {
                watch(&path);
                path
            }
            None => {
                self.build(root, &setting("EBB_BUNDLE_TARGET_DIR")?.unwrap_or_else(|| out.join("nested")))?
            }
        };
        let bundled = out.join(self.file_name);
        copy(&built, &bundled)?;
        Ok(bundled)
    }

    fn build(&self, root: &Path, target_dir: &Path) -> Result<PathBuf, String> {
        let manifest = root.join(self.folder).join("Cargo.toml");
        if !manifest.is_file() {
            return Err(format!(
                "its sources are not beside this crate. Use Ebb by git URL or by path, or set {} to a built {}",
                self.variable, self.file_name
            ));
        }
        for source in [self.folder, "Cargo.toml", "Cargo.lock"].iter().chain(self.sources) {
            watch(&root.join(source));
        }

        let target = variable("TARGET")?;
        let mut cargo = Command::new(variable("CARGO")?);
        cargo
            .args(["build", "--release", "--locked", "--no-default-features", "--manifest-path"])
            .arg(manifest);
        // The outer build holds the locks of its own folders.
        cargo.arg("--target").arg(&target).arg("--target-dir").arg(target_dir);
        cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
        // It is a program of its own: the dependent's lints, sanitizers, coverage and panic strategy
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
        Ok(target_dir.join(target).join("release").join(self.file_name))
    }
}
