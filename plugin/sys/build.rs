//! Stops the build, with a message, on a platform that has no port.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let supported = matches!(target("ARCH").as_str(), "x86_64" | "aarch64")
        && [target("OS"), target("ENV"), target("ENDIAN"), target("POINTER_WIDTH")]
            == ["linux", "gnu", "little", "64"];
    if !supported {
        let triple = env::var("TARGET").unwrap_or_default();
        println!(
            "cargo::error=Ebb runs on Linux with glibc, on x86-64 and aarch64; {triple} is not supported"
        );
    }
}
