//! The cases on prepared models that need other runtimes, libraries or file systems.

pub mod format_1;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ebb_tests::{Build, Need, RUNTIME_VERSIONS, Run, command, runtime, runtime_version, scratch};

use crate::harness::{Case, case, engine_host, generated, source};

pub const CASES: &[Case] = &[
    case!(subgraphs_strings_and_sparse_weights_are_prepared_on_every_runtime),
    case!(a_model_that_cannot_be_prepared_says_why),
    case!(a_runtime_without_a_build_id_is_known_by_its_content),
    case!(an_operator_library_is_known_by_its_content).needs(&[Need::Conda]),
    case!(a_link_to_external_data_changes_between_two_attempts),
    case!(external_data_is_rewritten_through_a_mapping),
    case!(external_data_on_tmpfs_or_an_overlay_is_rewritten_through_a_mapping).needs(&[Need::Namespaces]),
];

/// How a load came by its model.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Plain,
    Saved,
    Reused,
}

/// What the scenario `one_load` prints.
struct Loaded {
    way: Way,
    was_hashed: bool,
    answer: f32,
    log: String,
}

/// A folder with a cache in it, and the runtime that its loads use.
struct Place {
    folder: PathBuf,
    runtime: PathBuf,
}

impl Place {
    fn new(name: &str) -> Self {
        Self { folder: scratch(&format!("cache/{name}")), runtime: runtime() }
    }

    fn host(&self, scenario: &str) -> Command {
        let mut host = command(engine_host("cache/content.cpp"));
        host.arg(scenario).current_dir(&self.folder).env("EBB_RUNTIME", &self.runtime);
        host.env("LD_LIBRARY_PATH", &self.folder);
        host
    }

    fn load(&self, model: &Path, options: &[&str]) -> Loaded {
        let output = self.host("one_load").arg(model).args(options).succeeds();
        let [way, was_hashed, answer, log] = output.splitn(4, '\n').collect::<Vec<_>>()[..] else {
            panic!("unexpected output: {output}");
        };
        let way = match way {
            "saved" => Way::Saved,
            "reused" => Way::Reused,
            _ => Way::Plain,
        };
        Loaded { way, was_hashed: was_hashed == "1", answer: answer.parse().unwrap(), log: log.into() }
    }
}

fn model(name: &str) -> PathBuf {
    generated("cache").join(format!("{name}.onnx"))
}

fn a_link_to_external_data_changes_between_two_attempts() {
    let data = ["external1/model", "external2/model"].map(|name| model(name).with_file_name("data.bin"));
    Place::new("relinked")
        .host("relink_data_between_attempts")
        .arg(model("reshaped/model"))
        .args(data)
        .succeeds();
}

fn subgraphs_strings_and_sparse_weights_are_prepared_on_every_runtime() {
    for version in RUNTIME_VERSIONS {
        let place = Place { runtime: runtime_version(version), ..Place::new("hard_to_save") };
        for name in ["if", "if_external", "nested_if", "scan", "strings", "sparse"] {
            for way in [Way::Saved, Way::Reused] {
                let loaded = place.load(&model(name), &[]);
                assert_eq!((loaded.way, loaded.answer), (way, 1536.0), "{name} on {version}: {}", loaded.log);
            }
        }
    }
}

fn a_model_that_cannot_be_prepared_says_why() {
    let place = Place { runtime: runtime_version("1.28.0"), ..Place::new("says_why") };
    let loaded = place.load(&model("if"), &["limit", "4000000"]);
    assert_eq!((loaded.way, loaded.answer), (Way::Plain, 1536.0));
    assert!(loaded.log.contains("has subgraphs") && loaded.log.contains("limit"), "{}", loaded.log);
}

/// Writes `library` as each of `names` in turn, the last time with other content.
fn check_known_by_content(library: &[u8], names: [&str; 3], place: &Path, load: impl Fn(&str) -> Way) {
    let changed = [library, b"more"].concat();
    let contents = [library, library, &changed];
    for ((name, content), way) in names.into_iter().zip(contents).zip([Way::Saved, Way::Reused, Way::Saved]) {
        fs::write(place.join(name), content).unwrap();
        assert_eq!(load(name), way, "{name}");
    }
}

fn a_runtime_without_a_build_id_is_known_by_its_content() {
    /// The sizes of the name and the id, the note's type, and the name.
    const NOTE: &[u8] = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0";
    let mut library = fs::read(runtime()).unwrap();
    let note = library.windows(NOTE.len()).position(|bytes| bytes == NOTE).unwrap();
    library[note + 8] = 0;
    let folder = Place::new("no_build_id").folder;
    check_known_by_content(&library, ["a.so", "b.so", "b.so"], &folder, |name| {
        Place { folder: folder.clone(), runtime: folder.join(name) }.load(&model("times1"), &[]).way
    });
}

fn an_operator_library_is_known_by_its_content() {
    let library = fs::read(Build::library(source("custom_operators/triple.c")).compile()).unwrap();
    for names in [["./a.so", "./b.so", "./b.so"], ["libfound.so"; 3]] {
        let place = Place::new("operator_library");
        check_known_by_content(&library, names, &place.folder, |name| {
            place.load(&model("times1"), &["library", name]).way
        });
    }
}

fn external_data_is_rewritten_through_a_mapping() {
    let mut host = Place::new("data_on_disk").host("rewrite_data_through_a_mapping");
    host.arg(".").env("EBB_GENERATED", generated("small")).succeeds();
}

fn external_data_on_tmpfs_or_an_overlay_is_rewritten_through_a_mapping() {
    const SCRIPT: &str = r#"
        mkdir memory merged
        mount -t tmpfs none memory
        mkdir memory/lower memory/upper memory/work
        mount -t overlay -o lowerdir=memory/lower,upperdir=memory/upper,workdir=memory/work none merged
        for folder in memory merged; do "$0" rewrite_data_through_a_mapping $folder; done
    "#;
    let mut shell = command("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-ec", SCRIPT]).arg(engine_host("cache/content.cpp"));
    shell.current_dir(scratch("cache/data_mounted")).env("EBB_GENERATED", generated("small")).succeeds();
}
