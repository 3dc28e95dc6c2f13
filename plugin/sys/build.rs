//! Stops the build, with a message, on a platform that has no port. On any other, it says how a library is linked.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let is_android = target("OS") == "android";
    let supported = (is_android || [target("OS"), target("ENV")] == ["linux", "gnu"])
        && matches!(target("ARCH").as_str(), "x86_64" | "aarch64")
        && [target("ENDIAN"), target("POINTER_WIDTH")] == ["little", "64"];
    if !supported {
        let triple = env::var("TARGET").unwrap_or_default();
        println!(
            "cargo::error=Ebb runs on Linux with glibc and on Android, on x86-64 and aarch64; {triple} is not supported"
        );
    }

    // The build script of a crate that depends on this one finds these as DEP_EBB_SYS_LINKER_OPTIONS and so on.
    if is_android {
        // An NDK before r28 links for 4 KiB pages only. `own_image` reads no packed relocations.
        println!("cargo::metadata=linker_options=,-z,max-page-size=16384,--pack-dyn-relocs=none");
    } else {
        // Whether libraries have a version in their name, and their symbols may be given any. A package of Android's takes
        // only names that end in `.so`, and its linker binds a symbol that has no version only where none is defined.
        println!("cargo::metadata=has_versions=true");
    }
}
