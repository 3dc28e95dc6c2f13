//! Sets how the drop-in is linked: as a guest, under the runtime's name, and with the runtime's symbol versions.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let link_with = |argument: &str| println!("cargo::rustc-link-arg-cdylib={argument}");
    link_with(&env::var("DEP_EBB_GUEST_LINK_ARG").expect("ebb-guest says how a guest is linked"));
    if let Ok(other_glibc) = env::var("DEP_EBB_GUEST_GLIBC_ARG") {
        link_with(&other_glibc);
    }
    if env::var_os("DEP_EBB_SYS_HAS_VERSIONS").is_none() {
        return link_with("-Wl,-soname,libonnxruntime.so,--build-id");
    }
    link_with("-Wl,-soname,libonnxruntime.so.1,--build-id");

    // rustc passes a version script of its own, and only lld takes a second.
    let Some(lld) = folder_of_lld() else {
        return println!(
            "cargo::warning=without lld the drop-in has no symbol versions, so a program that is linked against \
             ONNX Runtime will start with a warning"
        );
    };
    link_with(&format!("-B{}", lld.display()));
    link_with("-fuse-ld=lld");
    link_with(&format!("-Wl,--version-script={}", write_versions().display()));
}

/// That of the Rust toolchain, or else the system's.
fn folder_of_lld() -> Option<PathBuf> {
    let sysroot = Command::new(env::var_os("RUSTC")?).args(["--print", "sysroot"]).output().ok()?.stdout;
    let tools = Path::new(str::from_utf8(&sysroot).ok()?.trim_end()).join("lib/rustlib");
    let of_rust = tools.join(env::var_os("HOST")?).join("bin/gcc-ld");
    let path = env::var_os("PATH")?;
    [of_rust].into_iter().chain(env::split_paths(&path)).find(|folder| folder.join("ld.lld").is_file())
}

/// Each release of the runtime has one version, named after itself, and a program needs the one that it was linked
/// with. The system linker wants that version to be defined, but binds to a symbol that has none.
fn write_versions() -> PathBuf {
    let mut script = String::new();
    for minor in 17..64 {
        for patch in 0..8 {
            writeln!(script, "VERS_1.{minor}.{patch} {{}};").expect("a string takes any text");
        }
    }
    let path = Path::new(&env::var_os("OUT_DIR").expect("Cargo names the output folder")).join("versions");
    fs::write(&path, script).expect("cannot write the version script");
    path
}
