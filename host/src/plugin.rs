//! The loaded plugin.

use crate::library::Library;
use crate::load::with_raw_options;
use crate::raw::{self, CStrings};
use crate::shared::Shared;
use crate::sync::lock;
use crate::{
    CacheEntry, Engine, EngineOptions, Model, ModelOptions, PluginOrigin, Progress, Result, cache, search,
};
use ebb_ffi::*;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

/// The plugin, loaded and checked.
///
/// Dropping it leaves its engines running, and the library is closed with the last of them.
/// [`unload`](Self::unload) ends them all now. After that there is nothing left to call:
///
/// ```compile_fail,E0382
/// let plugin = ebb_host::Plugin::load()?;
/// let _ = plugin.unload()?;
/// plugin.start()?;
/// # Ok::<(), ebb_host::Error>(())
/// ```
pub struct Plugin {
    library: Arc<Library>,
    origin: PluginOrigin,
    engines: Mutex<Vec<Weak<Shared>>>,
}

/// What became of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unloaded {
    /// It has left the process.
    Gone,
    /// Our engines are shut down and our reference is closed, but someone else has the library open.
    InUseElsewhere,
    /// A [`TensorRef`](crate::TensorRef), [`DynRef`](crate::DynRef) or [`Region`](crate::Region) still points into an
    /// engine, or another thread is dropping the last handle of one. The library is closed when that ends.
    Deferred,
}

impl Unloaded {
    /// Whether the library has left the process.
    pub fn is_gone(self) -> bool {
        self == Self::Gone
    }
}

impl fmt::Display for Unloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gone => "the plugin has left the process",
            Self::InUseElsewhere => "the plugin is still in use by someone else in this process",
            Self::Deferred => "the plugin stays until the last borrowed output is dropped",
        })
    }
}

/// Which runtime an engine would use, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuntimeLocation {
    /// The library.
    pub path: PathBuf,
    /// The step of the search that found it.
    pub origin: RuntimeOrigin,
}

/// Where a runtime was found. The variants are in the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeOrigin {
    /// [`EngineOptions::runtime`].
    Option,
    /// The variable `EBB_RUNTIME`.
    Environment,
    /// The folder `ebb` beside the plugin, or the plugin's own folder.
    BesidePlugin,
    /// Where `ebb runtime install` puts it.
    UserCache,
    /// The system's library path.
    System,
    /// A place that only a newer host knows by name.
    Other,
}

impl Plugin {
    /// Loads the first plugin found, in the order of [`PluginOrigin`].
    pub fn load() -> Result<Self> {
        search::search().map(|(library, origin)| Self::new(library, origin))
    }

    /// Loads the plugin at `path`, with no search.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(search::open_path(path.as_ref())?, PluginOrigin::Option))
    }

    /// Loads a copy of its own of the plugin that this crate carries, with no search.
    #[cfg(feature = "bundled")]
    pub fn bundled() -> Result<Self> {
        Ok(Self::new(crate::bundled::open()?, PluginOrigin::Bundled))
    }

    fn new(library: Library, origin: PluginOrigin) -> Self {
        Self { library: Arc::new(library), origin, engines: Mutex::default() }
    }

    /// The library's file. The bundled plugin's is under `/proc` and valid only while it is loaded or, without
    /// `/proc`, is a temporary file.
    pub fn path(&self) -> &Path {
        &self.library.path
    }

    /// Where it was found.
    pub fn origin(&self) -> PluginOrigin {
        self.origin
    }

    /// The major and minor version of its ABI.
    pub fn abi_version(&self) -> (u32, u32) {
        (EBB_ABI_VERSION, self.library.api.abi_minor)
    }

    /// Starts an engine with default options.
    pub fn start(&self) -> Result<Engine> {
        self.start_with(&EngineOptions::new())
    }

    /// Starts an engine: a private copy of ONNX Runtime, with its own heap.
    pub fn start_with(&self, options: &EngineOptions) -> Result<Engine> {
        let mut id = ebb_engine::default();
        options.with_raw(|options| {
            // SAFETY: the library is open, and the options live for the call.
            raw::checked(|error| unsafe { (self.library.api.start)(options, &mut id, error) })
        })?;
        self.adopt(id)
    }

    /// Starts an engine and loads an `.onnx` or `.ort` file in it. With [`ModelOptions::snapshot`], both are mapped
    /// from a file, in a few milliseconds.
    ///
    /// ```
    /// use ebb_host::{EngineOptions, ModelOptions, Plugin};
    ///
    /// # let iris = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");
    /// # let cache = ebb_tests::scratch("host-start-model").join("cache");
    /// let options = ModelOptions::new().cache_dir(cache).snapshot(true);
    /// let (engine, model) = Plugin::load()?.start_model(&EngineOptions::new(), iris, &options)?;
    /// assert!(model.info().snapshot);
    /// # Ok::<(), ebb_host::Error>(())
    /// ```
    pub fn start_model(
        &self,
        engine: &EngineOptions,
        path: impl AsRef<Path>,
        model: &ModelOptions,
    ) -> Result<(Engine, Model)> {
        self.start_and_load(engine, path.as_ref(), model, None)
    }

    /// The same, with reports as from [`Loader::progress`](crate::Loader::progress).
    pub fn start_model_with_progress(
        &self,
        engine: &EngineOptions,
        path: impl AsRef<Path>,
        model: &ModelOptions,
        mut report: impl FnMut(Progress),
    ) -> Result<(Engine, Model)> {
        self.start_and_load(engine, path.as_ref(), model, Some(&mut report))
    }

    fn start_and_load(
        &self,
        engine: &EngineOptions,
        path: &Path,
        model: &ModelOptions,
        progress: Option<&mut dyn FnMut(Progress)>,
    ) -> Result<(Engine, Model)> {
        let mut texts = CStrings::default();
        let path = texts.add(path)?;
        with_raw_options(model, progress, |of_model| {
            let (mut engine_id, mut model_id) = Default::default();
            engine.with_raw(|of_engine| {
                // SAFETY: the library is open, and the arguments live for the call.
                raw::checked(|error| unsafe {
                    (self.library.api.start_model)(
                        of_engine,
                        path,
                        &of_model,
                        &mut engine_id,
                        &mut model_id,
                        error,
                    )
                })
            })?;
            let engine = self.adopt(engine_id)?;
            let model = Model::new(engine.shared.clone(), model_id)?;
            Ok((engine, model))
        })
    }

    /// Takes ownership of a new engine's handle.
    fn adopt(&self, id: ebb_engine) -> Result<Engine> {
        let shared = Arc::new(Shared::new(self.library.clone(), id));
        let mut engines = lock(&self.engines);
        engines.retain(|engine| engine.strong_count() > 0);
        engines.push(Arc::downgrade(&shared));
        drop(engines);
        Engine::new(shared)
    }

    /// Says which runtime an engine would use, given this value of [`EngineOptions::runtime`].
    pub fn find_runtime(&self, runtime: Option<&Path>) -> Result<RuntimeLocation> {
        let mut texts = CStrings::default();
        let runtime = texts.add_optional(runtime)?;
        let mut location = ebb_runtime_location::default();
        // SAFETY: the library is open, and the arguments live for the call.
        raw::checked(|error| unsafe { (self.library.api.find_runtime)(runtime, &mut location, error) })?;
        let origin = match location.found {
            EBB_FOUND_OPTION => RuntimeOrigin::Option,
            EBB_FOUND_ENVIRONMENT => RuntimeOrigin::Environment,
            EBB_FOUND_BESIDE_PLUGIN => RuntimeOrigin::BesidePlugin,
            EBB_FOUND_USER_CACHE => RuntimeOrigin::UserCache,
            EBB_FOUND_SYSTEM => RuntimeOrigin::System,
            _ => RuntimeOrigin::Other,
        };
        // SAFETY: the path is terminated.
        Ok(RuntimeLocation { path: unsafe { raw::path(location.path.as_ptr()) }, origin })
    }

    /// Lists the prepared models and snapshots in a cache folder, most recently used first. A missing folder has none.
    /// Each snapshot is read in full, and checked.
    pub fn list_cache(&self, folder: impl AsRef<Path>) -> Result<Vec<CacheEntry>> {
        let mut entries = Vec::new();
        cache::visit(&self.library, folder.as_ref(), &mut |entry| {
            entries.push(entry);
            false
        })?;
        Ok(entries)
    }

    /// Removes the entries for which `remove` is true, and returns them. It is asked about the most recently
    /// used first, and never about one that is being written. Loaded models go on working.
    pub fn prune_cache(
        &self,
        folder: impl AsRef<Path>,
        mut remove: impl FnMut(&CacheEntry) -> bool,
    ) -> Result<Vec<CacheEntry>> {
        let mut removed = Vec::new();
        cache::visit(&self.library, folder.as_ref(), &mut |entry| {
            let chosen = entry.state != crate::CacheState::Writing && remove(&entry);
            if chosen {
                removed.push(entry);
            }
            chosen
        })?;
        Ok(removed)
    }

    /// Shuts down every engine that this plugin started, closes the library, and checks whether it has left
    /// the process. Running calls are cancelled, and handles that remain give
    /// [`InvalidHandle`](crate::ErrorKind::InvalidHandle).
    pub fn unload(self) -> Result<Unloaded> {
        let engines = std::mem::take(&mut *lock(&self.engines));
        // A failure does not keep the other engines from shutting down.
        let mut first_error = None;
        for engine in engines.iter().filter_map(Weak::upgrade) {
            if let Err(error) = engine.shut_down() {
                first_error.get_or_insert(error);
            }
        }
        if let Some(error) = first_error {
            return Err(error);
        }
        let Some(library) = Arc::into_inner(self.library) else { return Ok(Unloaded::Deferred) };
        let has_left = library.close()?;
        Ok(if has_left { Unloaded::Gone } else { Unloaded::InUseElsewhere })
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin").field("path", &self.path()).field("origin", &self.origin).finish()
    }
}
