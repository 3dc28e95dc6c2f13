//! Compiles C and C++ hosts and libraries, with warnings as errors, and keeps them between runs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::paths::target;
use crate::{Run, fixtures, root};

/// One program or shared library. `ebb.h`, `harness.h` and ONNX Runtime's headers are on its include path.
/// A case that includes the last needs [`Need::Conda`](crate::Need::Conda).
#[derive(Clone, Hash)]
pub struct Build {
    source: PathBuf,
    compiler: &'static str,
    flags: Vec<OsString>,
}

impl Build {
    /// A program from a `.c` or `.cpp` file, named from the top of the repository, linked with the C harness.
    pub fn host(source: impl AsRef<Path>) -> Self {
        Self::program(source).with_support().with_harness_part("main")
    }

    /// A program without the C harness.
    pub fn program(source: impl AsRef<Path>) -> Self {
        let source = root().join(source);
        let compiler = if is_c(&source) { "gcc" } else { "g++" };
        Self { source, compiler, flags: Vec::new() }
    }

    /// A shared library without the C harness.
    pub fn library(source: impl AsRef<Path>) -> Self {
        Self::program(source).flag("-shared")
    }

    /// Links the C harness in, all but its `main`.
    pub fn with_support(self) -> Self {
        ["baseline", "checks", "plugin", "process"].into_iter().fold(self, Self::with_harness_part)
    }

    fn with_harness_part(self, name: &str) -> Self {
        self.flag(Self::program(format!("tests/harness/{name}.c")).flag("-c").compile())
    }

    /// Uses another compiler than GCC.
    pub fn compiler(self, compiler: &'static str) -> Self {
        Self { compiler, ..self }
    }

    /// Adds an argument after the source file.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Compiles it, unless that was done since its sources last changed, and returns its path.
    pub fn compile(&self) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let folder = target().join(format!("tmp/built/{:016x}", hasher.finish()));
        fs::create_dir_all(&folder).expect("cannot make the build folder");
        let lock = File::create(folder.join("lock")).expect("cannot make the build lock");
        lock.lock().expect("cannot take the build lock");

        let name = self.source.file_stem().expect("a source file").to_string_lossy();
        let shared = self.flags.iter().any(|flag| flag == "-shared");
        let output = folder.join(if shared { format!("lib{name}.so") } else { name.into_owned() });
        let partial = folder.join("partial");
        let rules = folder.join("rules.d");
        if !self.is_fresh(&output, &rules) {
            Command::new(self.compiler)
                .arg(if is_c(&self.source) { "-std=gnu11" } else { "-std=c++17" })
                .args(["-O1", "-g", "-fPIC", "-pthread", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"])
                .args(["-I".into(), root().join("ffi/include"), "-I".into(), root().join("tests/harness")])
                .args(["-isystem".into(), fixtures().join("include")])
                .args([
                    "-MMD".as_ref(),
                    "-MF".as_ref(),
                    rules.as_path(),
                    "-o".as_ref(),
                    &partial,
                    &self.source,
                ])
                .args(&self.flags)
                .args(["-ldl", "-lm"])
                .succeeds();
            fs::rename(partial, &output).expect("cannot publish the build");
        }
        output
    }

    /// Whether `output` is newer than the headers that the compiler listed and the files among the flags.
    fn is_fresh(&self, output: &Path, rules: &Path) -> bool {
        let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        let (Some(built), Ok(rules)) = (modified(output), fs::read_to_string(rules)) else { return false };
        let listed = rules.split_whitespace().skip(1).filter(|word| *word != "\\").map(Path::new);
        let linked = self.flags.iter().map(Path::new).filter(|path| path.is_absolute());
        listed.chain(linked).all(|input| modified(input).is_some_and(|changed| changed < built))
    }
}

fn is_c(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension == "c")
}
