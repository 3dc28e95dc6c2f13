//! `mock.c` in front of the real plugin, to serve a table that a test has changed.

use ebb_ffi::{EBB_ABI_VERSION, ebb_api, ebb_get_api_fn};
use ebb_tests::{Build, scratch};
use libloading::Library;
use std::path::PathBuf;
use std::sync::LazyLock;

/// The real plugin's table.
pub static REAL: LazyLock<ebb_api> = LazyLock::new(|| {
    // SAFETY: the plugin's initializers are sound to run.
    let plugin = Box::leak(Box::new(unsafe { Library::new(ebb_tests::plugin()) }.unwrap()));
    // SAFETY: the ABI fixes this symbol's type, and the plugin was built with the same table.
    unsafe { *plugin.get::<ebb_get_api_fn>(c"ebb_get_api").unwrap()(EBB_ABI_VERSION) }
});

pub struct Mock {
    pub path: PathBuf,
    /// Keeps the changed table in memory.
    _library: Library,
}

impl Mock {
    pub fn new(test: &str, change: impl FnOnce(&mut ebb_api)) -> Self {
        let path = scratch(&format!("host-{test}")).join("libmock.so");
        std::fs::copy(Build::library("host/tests/api/mock.c").compile(), &path).unwrap();
        let mut api = *REAL;
        change(&mut api);
        // SAFETY: `mock.c` has no initializers.
        let library = unsafe { Library::new(&path) }.unwrap();
        // SAFETY: `mock.c` defines the function with this type, and only copies the table.
        unsafe { library.get::<unsafe extern "C" fn(&ebb_api)>(c"mock_configure").unwrap()(&api) };
        Self { path, _library: library }
    }
}
