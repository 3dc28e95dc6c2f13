//! Links the command against another glibc than the machine's, if `EBB_GLIBC_OPTIONS` names a file of compiler
//! options for one. `scripts/old-glibc` makes such a file.

fn main() {
    println!("cargo::rerun-if-env-changed=EBB_GLIBC_OPTIONS");
    if let Some(file) = std::env::var("EBB_GLIBC_OPTIONS").ok().filter(|file| !file.is_empty()) {
        println!("cargo::rerun-if-changed={file}");
        println!("cargo::rustc-link-arg-bins=@{file}");
    }
}
