//! Builds mimalloc with Ebb's settings and sets how the plugin is linked.
//!
//! Everything is here rather than in a Cargo configuration, so that every build route gives the same plugin.

use std::env;
use std::path::Path;

/// What the plugin's own code must not reach in libc. The replacements are in `capsule/context.rs` and
/// `capsule/folders.rs`.
const WRAPPED: &[&str] = &[
    "opendir",
    "fdopendir",
    "readdir64",
    "dirfd",
    "closedir",
    "pthread_key_create",
    "pthread_key_delete",
    "pthread_getspecific",
    "pthread_setspecific",
    "__cxa_thread_atexit_impl",
    "__tls_get_addr",
];

fn main() {
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let supported = matches!(target("ARCH").as_str(), "x86_64" | "aarch64")
        && [target("OS"), target("ENV"), target("ENDIAN"), target("POINTER_WIDTH")]
            == ["linux", "gnu", "little", "64"];
    if !supported {
        let triple = env::var("TARGET").unwrap_or_default();
        println!(
            "cargo::error=Ebb runs on Linux with glibc, on x86-64 and aarch64; {triple} is not supported"
        );
        return;
    }

    // This archive comes first on the link line and defines every symbol of libmimalloc-sys's own build,
    // so the `mimalloc` crate binds to it.
    let include = env::var_os("DEP_MIMALLOC_INCLUDE").expect("libmimalloc-sys names its include folder");
    let include = Path::new(&include);
    println!("cargo::rerun-if-changed=src/capsule/heap/mimalloc.c");
    cc::Build::new()
        .file("src/capsule/heap/mimalloc.c")
        .include(include)
        .include(include.join("../src"))
        .opt_level(2)
        .warnings(false)
        .flag("-fvisibility=hidden")
        .link_lib_modifier("+whole-archive")
        .compile("ebb_mimalloc");

    for name in WRAPPED {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap={name}");
    }
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libebb.so.1,--build-id,-z,now");
}
