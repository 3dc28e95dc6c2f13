//! Where the plugin is found.

use ebb_host::{Plugin, Unloaded};
use ebb_tests::{Run, command, scratch};
use std::fs;

/// The case that says what this process finds.
pub const PROBE: &str = "probe";

pub fn probe() {
    match Plugin::load() {
        Ok(plugin) => {
            // Only users of one copy can share an engine. A bundled one is found again by its soname.
            let again = Plugin::load().unwrap();
            assert_eq!(again.path(), plugin.path());
            assert_eq!(again.unload(), Ok(Unloaded::InUseElsewhere));
            print!("{:?} {} {:?}", plugin.origin(), plugin.path().to_owned().display(), plugin.unload())
        }
        Err(error) => print!("{error}"),
    }
}

/// Offers a plugin in every place, then takes them away one by one. None may be installed on the system.
pub fn order() {
    let prefix = scratch("host-search").canonicalize().unwrap();
    let places = [
        ("Environment", "named/plugin.so"),
        ("BesideExecutable", "bin/libebb.so"),
        ("BesideExecutable", "lib/libebb.so.1"),
        ("System", "system/libebb.so.1"),
        ("System", "system/libebb.so"),
    ];
    for (_, place) in places {
        fs::create_dir_all(prefix.join(place).parent().unwrap()).unwrap();
        fs::copy(ebb_tests::plugin(), prefix.join(place)).unwrap();
    }
    let program = prefix.join("bin/probe");
    fs::copy(std::env::current_exe().unwrap(), &program).unwrap();
    let mut probe = command(program);
    probe.env(crate::CASE, PROBE).env("LD_LIBRARY_PATH", prefix.join("system"));

    let said = probe.env("EBB_PLUGIN", prefix.join("missing.so")).succeeds();
    assert!(said.contains("missing.so") && said.contains("EBB_PLUGIN"), "{said}");
    probe.env("EBB_PLUGIN", prefix.join(places[0].1));
    for (origin, place) in places {
        assert_eq!(probe.succeeds(), format!("{origin} {} Ok(Gone)", prefix.join(place).display()));
        fs::remove_file(prefix.join(place)).unwrap();
        probe.env("EBB_PLUGIN", "");
    }
    let said = probe.succeeds();
    if cfg!(feature = "bundled") {
        assert!(said.starts_with("Bundled /proc/") && said.ends_with("Ok(Gone)"), "{said}");
    } else {
        assert!(said.starts_with("no plugin") && said.contains("Set EBB_PLUGIN"), "{said}");
    }
}
