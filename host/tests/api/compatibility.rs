//! Plugins of other ages, and files that are no plugin.

use crate::*;
use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;
use ebb_ffi::{EBB_ABI_MINOR, EBB_ABI_VERSION, ebb_api, ebb_get_api_fn};
use ebb_tests::{Build, iris};
use libloading::Library;

/// `mock.c` in front of the real plugin.
struct Mock {
    path: PathBuf,
    _open: [Library; 2],
}

impl Mock {
    fn new(test: &str, struct_size: usize, layout: Option<&'static TypeLayout>) -> Self {
        type Configure = unsafe extern "C" fn(*const ebb_api, u32, Option<&TypeLayout>);
        let path = scratch(&format!("host-{test}")).join("libmock.so");
        std::fs::copy(Build::library("host/tests/api/mock.c").compile(), &path).unwrap();
        // SAFETY: both libraries are ours, and the symbols have these types.
        unsafe {
            let (real, mock) = (Library::new(ebb_tests::plugin()).unwrap(), Library::new(&path).unwrap());
            let table = real.get::<ebb_get_api_fn>(c"ebb_get_api").unwrap()(EBB_ABI_VERSION);
            mock.get::<Configure>(c"mock_configure").unwrap()(table, struct_size as u32, layout);
            Self { path, _open: [mock, real] }
        }
    }
}

#[test]
fn a_grown_table_passes() {
    let mock = Mock::new("grown", size_of::<ebb_api>() + 32, None);
    let plugin = Plugin::open(&mock.path).unwrap();
    assert_eq!(plugin.abi_version(), (1, EBB_ABI_MINOR + 1));
    assert_labels(&classify(&plugin.start_with(&engine_options()).unwrap().load(iris()).unwrap()).unwrap());
}

#[test]
fn a_shorter_table_is_refused_with_what_it_lacks() {
    let mock = Mock::new("shorter", std::mem::offset_of!(ebb_api, find_runtime), None);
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
    let mock = Mock::new("layout", size_of::<ebb_api>(), Some(Abi1::LAYOUT));
    assert_fails(Plugin::open(&mock.path), ErrorKind::PluginUnavailable, &["laid out differently"]);
}

#[test]
fn another_abi_version_is_refused() {
    let mock = Mock::new("version", 0, None);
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
