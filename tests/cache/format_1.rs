//! The entries of Ebb 1.0. They are written here as that release wrote them, around the files that the runtime saves.

use std::arch::is_x86_feature_detected;
use std::arch::x86_64::__cpuid;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ebb_ffi::EBB_OPTIMIZE_ALL;
use ebb_tests::{Run, command, runtime_version};
use xxhash_rust::xxh3::xxh3_128;

use super::{Place, Way, model};
use crate::harness::{Case, case};

pub const CASES: &[Case] = &[
    case!(a_sound_entry_is_used_listed_and_pruned),
    case!(an_entry_of_bytes_is_used_also_read_only),
    case!(an_entry_of_other_content_under_the_same_stamp_is_not_used),
    case!(an_entry_of_a_file_on_tmpfs_is_not_used),
    case!(an_entry_is_not_used_once_the_model_may_give_options),
    case!(an_entry_that_the_runtime_may_have_got_wrong_is_not_used),
];

fn stamp(path: &Path) -> String {
    let file = path.metadata().unwrap();
    let times = format!("{}.{}:{}.{}", file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec());
    format!("{}:{}:{}:{times}", file.dev(), file.ino(), file.len())
}

/// A cache that 1.0 has used, with one version of the runtime.
struct OldCache {
    place: Place,
    version: &'static str,
}

impl OldCache {
    fn new(name: &str, version: &'static str) -> Self {
        Self { place: Place { runtime: runtime_version(version), ..Place::new(name) }, version }
    }

    fn recipe(&self, options: &[&str]) -> String {
        let notes = command("readelf").arg("--notes").arg(&self.place.runtime).succeeds();
        let build_id = notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap();
        let mut recipe = format!("{} {build_id} {EBB_OPTIMIZE_ALL}", self.version);
        #[allow(unused_unsafe, reason = "the function is unsafe in the Rust that cross builds use")]
        // SAFETY: every x86-64 processor has the instruction.
        let (basic, extended) = unsafe { (__cpuid(1), __cpuid(7)) };
        let usable = [is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512f")].map(u32::from);
        let words = [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx];
        for word in words.into_iter().chain(usable) {
            recipe += &format!(" c8:{} ", u64::from(word).to_le_bytes().escape_ascii());
        }
        if let ["setting", key, value] = options {
            recipe += &format!(" s{}:{key} {value}", key.len());
        }
        recipe
    }

    /// Leaves one entry: that which 1.0 would find for `files`, a model and its data, with `saved` prepared in it.
    fn write(&self, files: &[&Path], saved: &Path, options: &[&str]) -> PathBuf {
        let cache = self.place.folder.join("cache");
        if cache.exists() {
            fs::remove_dir_all(&cache).unwrap();
        }
        assert_eq!(self.place.load(saved, &[]).way, Way::Saved);
        let made = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();

        let bytes = fs::read(files[0]).unwrap();
        let content = (options == ["bytes"]).then(|| xxh3_128(&bytes));
        let files = if content.is_some() { &[] } else { files };
        let stamps: Vec<_> = files.iter().map(|file| stamp(file)).collect();
        let key = format!("1 {} {content:?} 0 {} {stamps:?}", self.recipe(options), bytes.len());
        let entry = cache.join(format!("{:032x}", xxh3_128(key.as_bytes())));
        fs::rename(made, &entry).unwrap();

        let graph = fs::read(entry.join("model.onnx")).unwrap();
        let weights = entry.join("weights.bin").metadata().map_or(0, |weights| weights.len());
        let mut manifest = format!("ebb-prepared 1\ngraph {} {:032x}\n", graph.len(), xxh3_128(&graph));
        manifest += &format!("weights {weights}\nruntime {}\n", self.version);
        for (role, file) in ["source", "data"].into_iter().zip(files) {
            manifest += &format!("{role} {} {}\n", stamp(file), file.display());
        }
        fs::write(entry.join("manifest"), manifest + "end\n").unwrap();
        entry
    }

    /// What becomes of a sound entry of a file. That depends on the file system that the tests run on.
    fn way_if_sound(&self) -> Way {
        let file = self.copy(&model("times1"), "probe.onnx");
        self.place.load(&file, &[]);
        if self.place.load(&file, &[]).was_hashed { Way::Saved } else { Way::Reused }
    }

    fn copy(&self, file: &Path, name: &str) -> PathBuf {
        let copy = self.place.folder.join(name);
        fs::copy(file, &copy).unwrap();
        copy
    }

    /// Removes the stale entries, and gives the state and the source that each had, in the order of the alphabet.
    fn prune(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.place.host("prune_stale").succeeds().lines().map(String::from).collect();
        lines.sort();
        lines
    }
}

fn a_sound_entry_is_used_listed_and_pruned() {
    let cache = OldCache::new("format_1_sound", "1.32.0");
    let way = cache.way_if_sound();
    let file = cache.copy(&model("external2/model"), "model.onnx");
    let data = cache.copy(&model("external2/model").with_file_name("data.bin"), "data.bin");
    let entry = cache.write(&[&file, &data], &file, &[]);
    for way in [way, Way::Reused] {
        let loaded = cache.place.load(&file, &[]);
        assert_eq!((loaded.way, loaded.answer), (way, 1024.0));
        assert_eq!(cache.prune().last().unwrap(), &format!("valid {}", file.display()));
    }
    // What 1.0 requires of it still holds.
    if way == Way::Reused {
        let manifest = fs::read_to_string(entry.join("manifest")).unwrap();
        assert!(manifest.starts_with("ebb-prepared 1\ngraph ") && manifest.ends_with("\nend\n"));
    }
    fs::remove_file(data).unwrap();
    assert_eq!(cache.prune(), [format!("stale {}", file.display())]);
    assert!(cache.prune().is_empty());
}

fn an_entry_of_bytes_is_used_also_read_only() {
    let cache = OldCache::new("format_1_bytes", "1.32.0");
    let entry = cache.write(&[&model("times1")], &model("times1"), &["bytes"]);
    let before = stamp(&entry.join("manifest"));
    fs::set_permissions(&entry, PermissionsExt::from_mode(0o555)).unwrap();
    let loaded = cache.place.load(&model("times1"), &["bytes"]);
    fs::set_permissions(&entry, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!((loaded.way, loaded.answer), (Way::Reused, 512.0));
    assert_eq!(stamp(&entry.join("manifest")), before);
    assert_eq!(cache.prune(), ["valid "]);
}

/// As after a store through a mapping.
fn an_entry_of_other_content_under_the_same_stamp_is_not_used() {
    let cache = OldCache::new("format_1_other_content", "1.32.0");
    let file = cache.copy(&model("times2"), "model.onnx");
    cache.write(&[&file], &model("times1"), &[]);
    let loaded = cache.place.load(&file, &[]);
    assert_eq!((loaded.way, loaded.answer), (Way::Saved, 1024.0));
    assert_eq!(cache.prune(), ["stale", "valid"].map(|state| format!("{state} {}", file.display())));
}

fn an_entry_of_a_file_on_tmpfs_is_not_used() {
    let cache = OldCache::new("format_1_tmpfs", "1.32.0");
    let file = PathBuf::from(format!("/dev/shm/ebb-test-{}.onnx", std::process::id()));
    fs::copy(model("times1"), &file).unwrap();
    cache.write(&[&file], &file, &[]);
    let way = cache.place.load(&file, &[]).way;
    let listed = cache.prune();
    fs::remove_file(&file).unwrap();
    assert_eq!(way, Way::Saved);
    assert_eq!(listed, ["stale", "valid"].map(|state| format!("{state} {}", file.display())));
}

fn an_entry_is_not_used_once_the_model_may_give_options() {
    let cache = OldCache::new("format_1_variable", "1.32.0");
    cache.write(&[&model("times1")], &model("times1"), &["bytes"]);
    let mut host = cache.place.host("one_load");
    let output = host.arg(model("times1")).arg("bytes").env("ORT_LOAD_CONFIG_FROM_MODEL", "1").succeeds();
    assert!(output.starts_with("plain\n") && output.contains("ORT_LOAD_CONFIG_FROM_MODEL"), "{output}");
}

fn an_entry_that_the_runtime_may_have_got_wrong_is_not_used() {
    const RENAMED: &[&str] = &["setting", "session.optimized_model_external_initializers_file_name", "w.bin"];
    let sound = OldCache::new("format_1_doubts", "1.32.0").way_if_sound();
    for (name, version, options, way) in [
        ("text_weight", "1.32.0", &["bytes"][..], Way::Saved),
        ("text_constant", "1.32.0", &["bytes"], Way::Saved),
        ("text_made", "1.32.0", &["bytes"], Way::Saved),
        ("number_cast", "1.32.0", &["bytes"], Way::Reused),
        ("hard_swish", "1.28.0", &["bytes"], Way::Saved),
        ("hard_swish", "1.32.0", &["bytes"], Way::Reused),
        ("one_name_twice", "1.20.1", &["bytes"], Way::Saved),
        ("all_folded", "1.32.0", &["bytes"], Way::Reused),
        ("all_folded", "1.32.0", &[], Way::Saved),
        ("times1", "1.32.0", &["setting", "session.disable_prepacking", "0"], sound),
        ("times1", "1.32.0", &["setting", "session.x64quantprecision", "1"], Way::Saved),
        ("times1", "1.32.0", RENAMED, Way::Saved),
    ] {
        let cache = OldCache::new("format_1_doubts", version);
        let file = cache.copy(&model(name), "model.onnx");
        cache.write(&[&file], &file, options);
        assert_eq!(cache.place.load(&file, options).way, way, "{name} on {version} with {options:?}");
    }
}
