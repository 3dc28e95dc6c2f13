//! Everything besides the model that decides what a prepared model holds.

use super::options::LoadOptions;
use crate::cache::SAVING_SETTINGS;
use crate::cache::identity::{Part, Role};
use crate::engine::Engine;
use crate::error;
use crate::error::Result;
use ebb_ort::CPU_PROVIDER;
use ebb_weights::Stamp;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The runtime, the processor and the options of one load.
pub struct Recipe<'a> {
    engine: &'a Engine,
    options: &'a LoadOptions<'a>,
    processor: Vec<u64>,
    /// The files that are known by their content: the runtime if it has no build id, and the operator libraries.
    libraries: Vec<(PathBuf, Stamp)>,
}

/// Adds to a recipe's text, as format 1 spelled it.
fn add(text: &mut String, kind: char, name: &[u8], value: &[u8]) {
    *text += &format!(" {kind}{}:{} {}", name.len(), name.escape_ascii(), value.escape_ascii());
}

fn path_of(name: &CStr) -> &Path {
    OsStr::from_bytes(name.to_bytes()).as_ref()
}

fn is_path(name: &CStr) -> bool {
    name.to_bytes().contains(&b'/')
}

/// Every file that the name of an operator library could stand for.
pub fn files_for(name: &CStr, runtime: &Path) -> Vec<(PathBuf, Stamp)> {
    let mut paths = vec![path_of(name).to_owned()];
    if !is_path(name) {
        let folders = runtime.parent().map(Path::to_owned).into_iter().chain(ebb_capsule::library_path());
        paths = folders.chain(ebb_capsule::default_folders()).map(|folder| folder.join(&paths[0])).collect();
        paths.extend(ebb_capsule::system_libraries(name.to_bytes_with_nul()));
    }
    paths.into_iter().filter_map(|path| Stamp::of_library(&path).ok().map(|stamp| (path, stamp))).collect()
}

impl<'a> Recipe<'a> {
    pub fn new(engine: &'a Engine, options: &'a LoadOptions) -> Result<Self> {
        if !engine.capsule().is_private()
            || options.providers.iter().any(|provider| !provider.is_called(CPU_PROVIDER))
        {
            return Err(error!(
                Unsupported,
                "it is only for the CPU, on a runtime that has no provider libraries"
            ));
        }
        let runtime = engine.library();
        let mut libraries = Vec::new();
        if runtime.build_id().is_empty() {
            let stamp = engine
                .configuration
                .runtime_stamp
                .ok_or_else(|| error!(Io, "the runtime's file cannot be read"))?;
            libraries.push((runtime.path().into(), stamp));
        }
        for name in &options.operator_libraries {
            let files = files_for(name, runtime.path());
            if files.is_empty() {
                return Err(error!(Io, "cannot find the file of operator library {name:?}"));
            }
            libraries.extend(files);
        }
        Ok(Self { engine, options, processor: ebb_sys::arch::cpu_features().collect(), libraries })
    }

    pub fn libraries(&self) -> impl Iterator<Item = Result<Part<'_>>> {
        self.libraries.iter().map(|(path, stamp)| Part::file(Role::Library, path, *stamp))
    }

    /// All but the libraries. It is part of an entry's key, so any change to it leaves every entry unused.
    pub fn text(&self) -> String {
        let mut text = self.spell(&self.engine.library().build_id().to_string_lossy(), &self.processor);
        // A value could read as a further setting, but for its length.
        for setting in self.options.runtime_settings() {
            text += &format!(" v{}", setting.value.count_bytes());
        }
        text
    }

    /// The text that format 1 had for it, unless something that the text left out matters to this load.
    pub fn text_of_format_1(&self) -> Option<String> {
        const PROCESSOR_WORDS: usize = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
        /// What it does to the graph depends on AVX-VNNI, which is in none of those words.
        const BY_PROCESSOR: &CStr = c"session.x64quantprecision";
        let mut unsafe_settings = SAVING_SETTINGS.into_iter().chain([BY_PROCESSOR]);
        let names = &self.options.operator_libraries;
        if unsafe_settings.any(|key| self.options.setting(key).is_some())
            || !names.iter().all(|name| is_path(name))
        {
            return None;
        }
        let mut stamps = self.libraries.iter().map(|(_, stamp)| stamp.to_string());
        let build_id = self.engine.library().build_id().to_string_lossy();
        let build = if build_id.is_empty() { stamps.next()? } else { build_id.into() };
        let mut text = self.spell(&build, &self.processor[..PROCESSOR_WORDS]);
        for (name, stamp) in names.iter().zip(stamps) {
            add(&mut text, 'l', name.to_bytes(), stamp.as_bytes());
        }
        Some(text)
    }

    /// What the formats have in common.
    fn spell(&self, build: &str, processor: &[u64]) -> String {
        let version = self.engine.runtime_version().to_string_lossy();
        let mut text = format!("{version} {build} {}", self.options.optimization);
        for word in processor {
            add(&mut text, 'c', &word.to_le_bytes(), b"");
        }
        for dimension in &self.options.dimensions {
            add(&mut text, 'd', dimension.name.to_bytes(), &dimension.size.to_le_bytes());
        }
        for setting in self.options.runtime_settings() {
            add(&mut text, 's', setting.key.to_bytes(), setting.value.to_bytes());
        }
        text
    }
}
