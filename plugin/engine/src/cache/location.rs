//! Finding a model's entry, and writing it.

use super::format::{self, FORMAT, Folder, GRAPH_FILE, MANIFEST_END, MANIFEST_FILE};
use ebb_weights::{Plan, Source};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use xxhash_rust::xxh3::xxh3_128;

/// The place of one model, prepared in one way, in a cache.
pub struct EntryLocation {
    cache: PathBuf,
    folder: PathBuf,
}

impl EntryLocation {
    /// `recipe` is everything besides the model that decides the result.
    pub fn new(cache: &Path, plan: &Plan, recipe: &str) -> Self {
        let source = plan.source();
        let content = source.in_memory().map(xxh3_128);
        let stamps: Vec<_> = plan.origins().map(|origin| origin.stamp.to_string()).collect();
        let key = format!("{FORMAT} {recipe} {content:?} {} {} {stamps:?}", source.offset(), source.size());
        let cache = std::path::absolute(cache).unwrap_or_else(|_| cache.into());
        Self { folder: format::entry_folder(&cache, xxh3_128(key.as_bytes())), cache }
    }

    /// The entry's graph, if the entry is there and whole.
    pub fn open(&self) -> Option<Source<'static>> {
        let graph = format::open_if_whole(&self.folder)?;
        // This is the time of its last use. A cache that cannot be written is still good to read.
        let _ =
            File::open(self.folder.join(MANIFEST_FILE)).and_then(|file| file.set_modified(SystemTime::now()));
        Some(graph)
    }

    pub fn discard(&self) -> io::Result<()> {
        format::remove(&self.cache, &self.folder)
    }

    /// Starts a new entry, and clears away what dead writers have left.
    pub fn draft(&self, plan: &Plan) -> io::Result<Draft<'_>> {
        fs::create_dir_all(&self.cache)?;
        for folder in Folder::all_in(&self.cache)? {
            if folder.is_temporary() && !folder.is_being_written() {
                let _ = fs::remove_dir_all(folder.path);
            }
        }
        for origin in plan.origins() {
            origin.stamp.wait_for_clock_tick();
        }
        let folder = format::temporary_folder(&self.cache);
        fs::create_dir(&folder)?;
        let opened = match File::open(&folder) {
            Ok(opened) => opened,
            Err(cause) => {
                let _ = fs::remove_dir(&folder);
                return Err(cause);
            }
        };
        // Without locks the folder only risks being cleared away, which fails this one attempt.
        let _ = opened.lock();
        Ok(Draft { location: self, folder, locked_folder: opened })
    }
}

/// An entry being written. It is removed unless it is published.
pub struct Draft<'a> {
    location: &'a EntryLocation,
    folder: PathBuf,
    locked_folder: File,
}

impl Draft<'_> {
    pub fn graph_path(&self) -> PathBuf {
        self.folder.join(GRAPH_FILE)
    }

    /// Puts the entry in place, unless another process has just put its own there.
    pub fn publish(self, original: &Plan, graph: &Source, runtime_version: &str) -> io::Result<()> {
        original.check_unchanged()?;
        let mut manifest =
            format::manifest_head(&self.folder, graph)? + &format!("runtime {runtime_version}\n");
        for origin in original.origins() {
            if let Some(path) = origin.path.and_then(Path::to_str).filter(|path| !path.contains('\n')) {
                let role = if origin.is_data { "data" } else { "source" };
                manifest += &format!("{role} {} {path}\n", origin.stamp);
            }
        }
        fs::write(self.folder.join(MANIFEST_FILE), manifest + MANIFEST_END)?;
        for file in fs::read_dir(&self.folder)? {
            File::open(file?.path())?.sync_all()?;
        }
        self.locked_folder.sync_all()?;

        let rename = || fs::rename(&self.folder, &self.location.folder);
        if rename().is_err() && format::open_if_whole(&self.location.folder).is_none() {
            self.location.discard()?;
            rename()?;
        }
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ebb_weights::Threshold;

    /// Released entries are found only for as long as the key is spelled as it was for them.
    #[test]
    fn the_key_is_that_of_format_1() {
        let model = ebb_weights::empty_sequence_model(b"out", 1);
        let source = Source::bytes(&model);
        let plan = Plan::scan(&source, Threshold::Large).unwrap();
        let key = format!("1 the recipe Some({}) 0 {} []", xxh3_128(&model), model.len());
        let expected = format!("/cache/{:032x}", xxh3_128(key.as_bytes()));
        assert_eq!(EntryLocation::new(Path::new("/cache"), &plan, "the recipe").folder, Path::new(&expected));
    }
}
