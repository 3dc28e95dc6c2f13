//! Ending with the process, or from a destructor.

use std::os::unix::fs::symlink;

use ebb_tests::{Build, Run, plugin, scratch};

use crate::harness::{Case, case, scenario, source};

pub const CASES: &[Case] = &[
    case!(exit_without_shutdown),
    case!(shutdown_from_an_exit_handler),
    case!(shutdown_from_a_static_destructor),
];

const HOST: &str = "shutdown/shutdown.c";

fn exit_without_shutdown() {
    for state in ["idle", "closed", "running"] {
        scenario(HOST, "exit_first").arg(state).succeeds();
    }
}

fn shutdown_from_an_exit_handler() {
    assert_eq!(scenario(HOST, "exit_first").arg("handler").succeeds(), "shut down\n");
}

fn shutdown_from_a_static_destructor() {
    // Built without libstdc++, which would itself stay loaded.
    let opens = Build::library(source("shutdown/static_engine.cpp"))
        .compiler("gcc")
        .flag("-fno-exceptions")
        .with_support();
    let links = opens.clone().flag("-Wl,--no-as-needed").flag(plugin());
    let folder = scratch("static_destructor");
    symlink(plugin(), folder.join("libebb.so.1")).unwrap();
    for user in [opens.compile(), links.compile()] {
        for end in ["dlclose", "exit"] {
            let mut host = scenario(HOST, "from_a_static_destructor");
            host.env("LD_LIBRARY_PATH", &folder);
            assert_eq!(host.arg(&user).arg(end).succeeds(), "shut down\n");
        }
    }
}
