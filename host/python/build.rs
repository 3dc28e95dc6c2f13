//! When maturin builds the wheel, puts what that carries into `$OUT_DIR`: the plugin, the command and their licences.

#[path = "../nested_build.rs"]
mod nested_build;

use nested_build::{PLUGIN, Product, copy, setting, variable};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

const COMMAND: Product = Product {
    variable: "EBB_BUNDLE_COMMAND",
    folder: "host/cli",
    sources: &["host/src", "ffi"],
    file_name: "ebb",
};

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-env-changed=PYO3_BUILD_EXTENSION_MODULE");
    if std::env::var_os("PYO3_BUILD_EXTENSION_MODULE").is_none() {
        return Ok(());
    }

    if let Some(options) = setting("EBB_GLIBC_OPTIONS")? {
        println!("cargo::rerun-if-changed={}", options.display());
        println!("cargo::rustc-link-arg=@{}", options.display());
        // Those forbid undefined symbols, and the interpreter's are.
        println!("cargo::rustc-link-arg=-Wl,-z,undefs");
    }

    let root = variable("CARGO_MANIFEST_DIR")?.join("../..");
    for product in [PLUGIN, COMMAND] {
        let about = |error| format!("cannot bundle {}: {error}", product.file_name);
        let file = product.bundle(&root).map_err(about)?;
        // An isolated engine runs the plugin's file too.
        fs::set_permissions(file, Permissions::from_mode(0o755)).map_err(|error| about(error.to_string()))?;
    }

    let out = variable("OUT_DIR")?;
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        copy(&root.join(licence), &out.join(licence).with_extension("txt"))?;
    }
    match setting("EBB_BUNDLE_NOTICES")? {
        Some(notices) => copy(&notices, &out.join("ThirdPartyNotices.txt")),
        None => Ok(()),
    }
}
