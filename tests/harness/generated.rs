//! The models that the scripts of `tests/generate` write.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use ebb_tests::{Run, fixture, fixtures, python, root};

use super::show;

/// The output folder of `tests/generate/<name>.py`, kept among the fixtures until a script or package changes.
pub fn generated(name: &str) -> PathBuf {
    let scripts = root().join("tests/generate");
    let mut inputs: Vec<_> = fs::read_dir(&scripts).unwrap().map(|entry| entry.unwrap().path()).collect();
    inputs.retain(|path| path.is_file());
    inputs.sort();
    inputs.push(root().join("scripts/requirements.txt"));
    let mut hasher = DefaultHasher::new();
    inputs.iter().for_each(|path| fs::read(path).unwrap().hash(&mut hasher));
    // Suites hold absolute paths, and answers whose last bits depend on the processor.
    let processor = fs::read_to_string("/proc/cpuinfo").unwrap();
    (root(), fixture("venv"), processor.lines().find(|line| line.starts_with("flags"))).hash(&mut hasher);
    let version = hasher.finish().to_string();

    let parent = fixtures().join("generated");
    fs::create_dir_all(&parent).unwrap();
    let stamp = parent.join(format!("{name}.stamp"));
    let lock = File::options().create(true).append(true).open(&stamp).unwrap();
    lock.lock().unwrap();
    let folder = parent.join(name);
    if fs::read_to_string(&stamp).unwrap() != version {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        show(&python().arg(scripts.join(format!("{name}.py"))).arg(&folder).succeeds());
        fs::write(&stamp, version).unwrap();
    }
    folder
}
