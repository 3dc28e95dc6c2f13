//! What differs from one system to the next. `scripts/test-systems` has the tests that need another glibc.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ebb_tests::{Build, Run, command, runtime, scratch};

use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(the_library_path_is_read_as_the_system_linker_reads_it),
    case!(a_library_is_found_where_the_host_got_it),
    case!(the_programs_rpath_is_inherited),
    case!(a_library_is_found_in_a_subfolder_for_the_processor),
];

const LIBSTDCXX: &str = "libstdc++.so.6";
const DT_RPATH: u64 = 15;
const DT_RUNPATH: u64 = 29;

/// A folder with a host, and with a libstdc++ in each of some subfolders.
struct Application {
    folder: PathBuf,
    runtime: PathBuf,
}

impl Application {
    fn new(test: &str, link_flags: &[&str], subfolders: &[&str]) -> Self {
        let folder = scratch(&format!("systems/{test}")).canonicalize().unwrap();
        let host = link_flags.iter().fold(Build::host(source("systems/search.c")), Build::flag);
        fs::hard_link(host.compile(), folder.join("host")).unwrap();
        let original = Command::new("gcc").arg(format!("-print-file-name={LIBSTDCXX}")).succeeds();
        for subfolder in subfolders {
            fs::create_dir_all(folder.join(subfolder)).unwrap();
            fs::copy(original.trim(), folder.join(subfolder).join(LIBSTDCXX)).unwrap();
        }
        Self { folder, runtime: runtime() }
    }

    /// The folder of the libstdc++ that a scenario gets, which must be one of the application's. It runs in `here`.
    #[track_caller]
    fn gets(&self, scenario: &str, library_path: &str, arguments: &[&str]) -> PathBuf {
        let here = self.folder.join("here");
        fs::create_dir_all(&here).unwrap();
        let mut host = command(self.folder.join("host"));
        host.env("EBB_RUNTIME", &self.runtime).env("LD_LIBRARY_PATH", library_path);
        host.current_dir(&here).arg(scenario).args(arguments);
        let file = here.join(host.succeeds()).canonicalize().unwrap();
        let folder = file.parent().unwrap().strip_prefix(&self.folder);
        folder.unwrap_or_else(|_| panic!("{host:?} got {}", file.display())).into()
    }

    /// The same, for Ebb and the system linker, which must agree.
    #[track_caller]
    fn both_get(&self, library_path: &str, arguments: &[&str]) -> PathBuf {
        let folder = self.gets("through_dlopen", library_path, arguments);
        assert_eq!(self.gets("through_ebb", library_path, arguments), folder, "{library_path} {arguments:?}");
        folder
    }
}

fn the_library_path_is_read_as_the_system_linker_reads_it() {
    let subfolders = ["own", "here", "$ORIGINAL", "lib", "lib64", "lib/x86_64-linux-gnu"];
    let application = Application::new("library-path", &[], &subfolders);
    for list in
        ["$ORIGIN/own", "/${ORIGIN}/own/", "../$LIB", "/absent;../own", "/absent:", ":../own", "../$ORIGINAL"]
    {
        let folder = application.both_get(list, &[]);
        assert_eq!(application.gets("through_ebb", "", &["set", list]), folder, "{list}, set later");
    }
    assert_eq!(application.both_get("../own", &["set", "/absent"]), Path::new("own"));
}

fn a_library_is_found_where_the_host_got_it() {
    let opens = Application::new("opened", &[], &["own", "other"]);
    assert_eq!(opens.both_get("", &["open", "../own/libstdc++.so.6"]), Path::new("own"));
    assert_eq!(opens.both_get("../other", &["open", "$ORIGIN/own/libstdc++.so.6"]), Path::new("own"));

    let flags = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/own,--no-as-needed", "-lstdc++"];
    assert_eq!(Application::new("runpath", &flags, &["own"]).both_get("", &[]), Path::new("own"));
}

/// It serves even a library that the program does not need itself, unless that has a RUNPATH.
fn the_programs_rpath_is_inherited() {
    let flags = ["-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"];
    let mut application = Application::new("rpath", &flags, &["own", "other"]);
    assert_eq!(application.both_get("../other", &[]), Path::new("other"));

    // The official runtime has a RUNPATH, which this turns into an RPATH.
    let mut runtime = fs::read(&application.runtime).unwrap();
    let listing = readelf("--dynamic", &application.runtime);
    let start = listing.split_once("at offset 0x").and_then(|(_, rest)| rest.split(' ').next()).unwrap();
    let entries = runtime[usize::from_str_radix(start, 16).unwrap()..].chunks_mut(16);
    let tag = entries.map(|entry| &mut entry[..8]).find(|tag| *tag == DT_RUNPATH.to_le_bytes()).unwrap();
    tag.copy_from_slice(&DT_RPATH.to_le_bytes());
    application.runtime = application.folder.join("runtime.so");
    fs::write(&application.runtime, runtime).unwrap();
    assert_eq!(application.both_get("../other", &[]), Path::new("own"));
}

fn a_library_is_found_in_a_subfolder_for_the_processor() {
    let levels =
        ["own/glibc-hwcaps/x86-64-v2", "own/glibc-hwcaps/x86-64-v3", "own/glibc-hwcaps/x86-64-v4", "own"];
    Application::new("hwcaps", &[], &levels).both_get("../own", &[]);
}
