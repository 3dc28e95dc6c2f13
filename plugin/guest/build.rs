//! Builds mimalloc with a guest's settings, and tells the library that uses this crate how to be linked.
//!
//! Everything is here rather than in a Cargo configuration, so that every build route gives the same library.

use std::env;
use std::path::Path;

/// The libc functions through which Rust's standard library would keep thread state, grow the host's heap or
/// leave a mapping. `install!` defines their replacements.
const WRAPPED: &[&str] = &[
    "opendir",
    "fdopendir",
    "readdir",
    "readdir64",
    "dirfd",
    "closedir",
    "pthread_key_create",
    "pthread_key_delete",
    "pthread_getspecific",
    "pthread_setspecific",
    "__cxa_thread_atexit_impl",
    "__tls_get_addr",
    "getrandom",
];

/// The argument that makes the C compiler build for another glibc than the machine's, if one was asked for.
/// `scripts/old-glibc` makes the file of options that it names.
fn other_glibc() -> Option<String> {
    println!("cargo::rerun-if-env-changed=EBB_GLIBC_OPTIONS");
    let file = env::var("EBB_GLIBC_OPTIONS").ok().filter(|file| !file.is_empty())?;
    println!("cargo::rerun-if-changed={file}");
    Some(format!("@{file}"))
}

fn main() {
    let other_glibc = other_glibc();

    // This archive comes first on the link line and defines every symbol of libmimalloc-sys's own build,
    // so the `mimalloc` crate binds to it.
    let include = env::var_os("DEP_MIMALLOC_INCLUDE").expect("libmimalloc-sys names its include folder");
    let include = Path::new(&include);
    println!("cargo::rerun-if-changed=src/allocator/mimalloc.c");
    let is_optimized = env::var("OPT_LEVEL").is_ok_and(|level| level != "0");
    cc::Build::new()
        .file("src/allocator/mimalloc.c")
        .include(include)
        .include(include.join("../src"))
        .opt_level(if is_optimized { 2 } else { 0 })
        .warnings(false)
        .flag("-fvisibility=hidden")
        .flags(&other_glibc)
        .link_lib_modifier("+whole-archive")
        .compile("ebb_mimalloc");

    // The library's own build script finds these as DEP_EBB_GUEST_LINK_ARG and DEP_EBB_GUEST_GLIBC_ARG.
    let wraps: String = WRAPPED.iter().map(|name| format!(",--wrap={name}")).collect();
    let of_system = env::var("DEP_EBB_SYS_LINKER_OPTIONS").unwrap_or_default();
    println!("cargo::metadata=link_arg=-Wl,-z,now{wraps}{of_system}");
    if let Some(argument) = other_glibc {
        println!("cargo::metadata=glibc_arg={argument}");
    }
}
