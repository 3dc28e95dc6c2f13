//! Sets how the plugin is linked.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let as_guest = env::var("DEP_EBB_GUEST_LINK_ARG").expect("ebb-guest says how a guest is linked");
    println!("cargo::rustc-link-arg-cdylib={as_guest}");
    if let Ok(other_glibc) = env::var("DEP_EBB_GUEST_GLIBC_ARG") {
        println!("cargo::rustc-link-arg-cdylib={other_glibc}");
    }
    let version = if env::var_os("DEP_EBB_SYS_HAS_VERSIONS").is_some() { ".1" } else { "" };
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libebb.so{version},--build-id");
    // So that the system linker can run it, as an isolated engine's helper.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--entry=ebb_helper_start");
}
