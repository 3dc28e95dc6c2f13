//! Plugins of other ages, and files that are no plugin.

use crate::mock::Mock;
use crate::*;
use abi_stable::StableAbi;
use ebb_ffi::{EBB_ABI_MINOR, ebb_api};
use ebb_tests::{Build, iris};

#[test]
fn a_grown_table_passes() {
    let mock = Mock::new("grown", |api| api.struct_size += 32);
    let plugin = Plugin::open(&mock.path).unwrap();
    assert_eq!(plugin.abi_version(), (1, EBB_ABI_MINOR + 1));
    assert_labels(&classify(&plugin.start_with(&engine_options()).unwrap().load(iris()).unwrap()).unwrap());
}

#[test]
fn a_shorter_table_is_refused_with_what_it_lacks() {
    let mock =
        Mock::new("shorter", |api| api.struct_size = std::mem::offset_of!(ebb_api, find_runtime) as u32);
    assert_fails(
        Plugin::open(&mock.path),
        ErrorKind::Unsupported,
        &["too old", "lacks find_runtime, visit_cache"],
    );
}

#[test]
fn another_layout_is_refused() {
    #[repr(C)]
    #[derive(StableAbi)]
    struct Abi1 {
        error: u64,
    }
    extern "C" fn layout() -> *const std::ffi::c_void {
        std::ptr::from_ref(Abi1::LAYOUT).cast()
    }
    let mock = Mock::new("layout", |api| api.layout = layout);
    assert_fails(Plugin::open(&mock.path), ErrorKind::PluginUnavailable, &["laid out differently"]);
}

#[test]
fn another_abi_version_is_refused() {
    let mock = Mock::new("version", |api| api.struct_size = 0);
    assert_fails(Plugin::open(&mock.path), ErrorKind::PluginUnavailable, &["ABI version 1"]);
}

#[test]
fn bad_files_are_refused_by_name_and_a_good_one_then_loads() {
    let path = own_plugin("bad-files");
    let good = std::fs::read(&path).unwrap();
    let mut foreign = good.clone();
    foreign[18] = 21; // e_machine: PowerPC
    let other =
        std::fs::read(Build::library("host/tests/api/mock.c").flag("-Debb_get_api=other").compile()).unwrap();
    for (bytes, cause) in [
        (&[][..], "too short"),
        (&[b'x'; 4096], "invalid ELF header"),
        (&good[..good.len() / 2], "truncated"),
        (&foreign, "another processor"),
        (&other, "ebb_get_api"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert_fails(Plugin::open(&path), ErrorKind::PluginUnavailable, &[path.to_str().unwrap(), cause]);
        assert!(!is_mapped(&path));
    }
    std::fs::remove_file(&path).unwrap();
    assert_fails(Plugin::open(&path), ErrorKind::PluginUnavailable, &["No such file"]);
    std::fs::write(&path, good).unwrap();
    assert!(Plugin::open(&path).unwrap().unload().unwrap().is_gone());
}

#[test]
fn a_bad_runtime_is_refused_and_a_good_one_then_starts() {
    let plugin = plugin();
    for (runtime, cause) in
        [("/no/such/runtime.so".into(), "/no/such"), (ebb_tests::runtime_too_old(), "1.20")]
    {
        assert_fails(
            plugin.start_with(&engine_options().runtime(runtime)),
            ErrorKind::RuntimeUnavailable,
            &[cause],
        );
    }
    let runtime = ebb_tests::runtime_version("1.20.1");
    let location = plugin.find_runtime(Some(&runtime)).unwrap();
    assert_eq!(location.origin, ebb_host::RuntimeOrigin::Option);
    let engine = plugin.start_with(&engine_options().runtime(runtime)).unwrap();
    let info = engine.info();
    assert_eq!((&*info.runtime_version, &info.runtime_path, info.threads), ("1.20.1", &location.path, 1));
    assert_eq!(info.plugin_version, env!("CARGO_PKG_VERSION"));
    assert!(
        info.modules.len() > 1 && info.modules.iter().all(|module| module.path.is_file() && module.size > 0)
    );
    assert_labels(&classify(&engine.load(iris()).unwrap()).unwrap());
}
