//! Making and releasing sessions. Each is a model of the engine's, with its own account.

use crate::instance::Instance;
use crate::operator_libraries;
use crate::options::{self, Notes};
use crate::report::{self, Event};
use crate::thunks::{Call, SUCCESS, Word};
use ebb_engine::{Dimension, HostedLoad, HostedModel, LoadOptions, Result, Setting, Source, Status};
use ebb_engine::{bail, load_hosted};
use ebb_guest::{read, write};
use ebb_ort::{Code, Session, SessionOptions};
use ort_sys::OrtSession;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, RwLock};
use std::time::Instant;
use std::{ptr, slice};

pub struct Loaded {
    pub model: HostedModel,
    /// What the report calls it.
    name: String,
    pub has_libraries: bool,
    /// When its load ended. That of a kernel's own session ends before that of the session with the kernel.
    loaded_at: Instant,
}

impl Loaded {
    fn report(&self, instance: &Instance, event: Event) {
        if let Some(file) = &instance.variables.report {
            report::add_line(file, event, &self.name, &self.model);
        }
    }
}

/// By the session's address.
static SESSIONS: RwLock<BTreeMap<Word, Arc<Loaded>>> = RwLock::new(BTreeMap::new());

#[inline]
pub fn find(session: Word) -> Option<Arc<Loaded>> {
    read(&SESSIONS).get(&session).cloned()
}

/// Where a session's model comes from.
enum Origin<'a> {
    File(&'a Path),
    Bytes(&'a [u8]),
    /// The model editor, which must see the model as it is.
    Editor,
    /// A package, whose own options apply unless the host gives any.
    Package,
}

impl Origin<'_> {
    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Bytes(bytes) => format!("({} bytes in memory)", bytes.len()),
            Self::Editor => "(from the model editor)".into(),
            Self::Package => "(from a package)".into(),
        }
    }

    fn source(&self, notes: &Notes) -> Result<Source<'_>> {
        match self {
            _ if notes.is_opaque => bail!(Unsupported, "its options need the runtime's own load"),
            // Opening a pipe would take its data from the runtime.
            Self::File(path) if path.is_file() => Ok(Source::open(path)?),
            Self::Bytes(bytes) => Ok(Source::bytes(bytes)),
            _ => bail!(Unsupported, "it is neither a file nor bytes in memory"),
        }
    }
}

/// For the entries that take an environment, a path and options, and give a session through the argument `OUT`.
pub unsafe fn create_from_file<const OUT: usize>(call: &Call) -> Word {
    // SAFETY: those are the arguments. A null path is the runtime's to deal with.
    unsafe {
        let Some(path) = call.text(1) else { return call.forward() };
        create(call, Origin::File(OsStr::from_bytes(path.to_bytes()).as_ref()), 2, OUT)
    }
}

/// The same, with bytes and their count in place of the path.
pub unsafe fn create_from_bytes<const OUT: usize>(call: &Call) -> Word {
    let (start, len) = (call.pointer::<u8>(1), call.word(2));
    // SAFETY: those are the arguments. Bytes that cannot be a slice are the runtime's to deal with.
    unsafe {
        if start.is_null() || isize::try_from(len).is_err() {
            return call.forward();
        }
        create(call, Origin::Bytes(slice::from_raw_parts(start, len)), 3, OUT)
    }
}

/// For the model editor's entries, whose argument before `OUT` is options.
pub unsafe fn create_in_editor<const OUT: usize>(call: &Call) -> Word {
    // SAFETY: the first argument is an environment, and the last two are options and the place for the session.
    unsafe { create(call, Origin::Editor, OUT - 1, OUT) }
}

pub unsafe fn create_from_package(call: &Call) -> Word {
    // SAFETY: the arguments are an environment, a component, options and the place for the session.
    unsafe { create(call, Origin::Package, 2, 3) }
}

/// # Safety
/// The call's first argument is the environment. At `options` it has null or options, and at `out` room for a session.
unsafe fn create(call: &Call, origin: Origin, options: usize, out: usize) -> Word {
    if call.word(0) == 0 || call.word(out) == 0 {
        // SAFETY: the call is forwarded once.
        return unsafe { call.forward() };
    }
    let notes = options::notes_on(call.word(options));
    // The status of the host's own call. If that fails, the host gets this very status, and not the engine's error.
    let failure = Cell::new(SUCCESS);
    let as_asked = |lean: &SessionOptions| {
        let mut session: *mut OrtSession = ptr::null_mut();
        let keeps_null = matches!(origin, Origin::Package) && call.word(options) == 0;
        let given = if keeps_null { 0 } else { lean.as_raw().expose_provenance() };
        // SAFETY: the options stand for the host's, and nothing but this reads the answer.
        failure.set(unsafe {
            call.forward_with(&[(options, given), (out, (&raw mut session).expose_provenance())])
        });
        if failure.get() != SUCCESS {
            bail!(InvalidModel, "the runtime has refused it");
        }
        // SAFETY: the session is new, and is of these options.
        Ok(unsafe { Session::from_raw(lean, session) })
    };
    // A prepared model is shared with other processes, so it must not depend on this one's locale.
    // SAFETY: the arguments are as `load` asks.
    let loaded = call
        .context
        .in_standard_modes(|| unsafe { load(call, &origin, call.word(options), &notes, &as_asked) });
    call.instance.say_warnings();
    operator_libraries::stay_if_a_thread_is_detached(call);
    // A server may fork as soon as it has its model.
    call.instance.engine.capsule().wait_for_threads_to_start();

    let (session, status) = match loaded {
        Ok(model) => {
            let has_libraries = !notes.operator_libraries.is_empty();
            let loaded = Loaded { model, name: origin.name(), has_libraries, loaded_at: Instant::now() };
            (keep(call.instance, loaded), SUCCESS)
        }
        Err(error) if failure.get() != SUCCESS && error.status() != Status::OutOfMemory => {
            (0, failure.take())
        }
        Err(error) => (0, call.fail(error.about(format_args!("cannot load {}", origin.name())).message())),
    };
    // SAFETY: a status that is still in the cell is not returned, and the host has room for the session.
    unsafe {
        call.discard(failure.take());
        call.pointer::<Word>(out).write(session);
    }
    status
}

/// # Safety
/// The call's first argument is the environment, and `given` is null or the host's options.
unsafe fn load(
    call: &Call,
    origin: &Origin,
    given: Word,
    notes: &Notes,
    as_asked: &dyn Fn(&SessionOptions) -> Result<Session>,
) -> Result<HostedModel> {
    let Instance { engine, variables, .. } = call.instance;
    let runtime = engine.runtime();
    let domains = notes.domains.iter().map(|&domain| ptr::with_exposed_provenance_mut(domain)).collect();
    let libraries = notes.operator_libraries.clone();
    // SAFETY: the API asks the host to keep its environment, and what its options point to, for their sessions.
    let template = unsafe {
        runtime.lend_environment(call.pointer(0));
        match given {
            0 => SessionOptions::new(runtime),
            _ => SessionOptions::copy_of(runtime, ptr::with_exposed_provenance(given), domains, libraries),
        }
    }?;
    if variables.memory_limit.is_some() {
        runtime.prepare_to_refuse_memory(call.context);
    }
    let options = LoadOptions {
        map_weights: variables.map_weights,
        cache_dir: variables.cache_dir.as_deref(),
        threads: 0,
        optimization: notes.optimization,
        memory_limit: 0,
        dimensions: notes.dimensions.iter().map(|(name, size)| Dimension { name, size: *size }).collect(),
        settings: notes.settings.iter().map(|(key, value)| Setting { key, value }).collect(),
        operator_libraries: Vec::new(),
        profile_prefix: None,
        token: None,
        progress: None,
        providers: Vec::new(),
    };
    let code = if notes.has_operators() { Code::WithPrivateLibraries } else { Code::RuntimeOnly };
    // SAFETY: the first argument is the environment, and options choose devices only where the runtime has any.
    let has_other_providers =
        notes.has_provider || (notes.chooses_devices && unsafe { count_devices(call) } != 1);
    let source = origin.source(notes);
    let asked =
        HostedLoad { source, template: &template, options: &options, code, has_other_providers, as_asked };
    load_hosted(call.context, engine, asked)
}

/// The CPU is always one.
///
/// # Safety
/// The call's first argument is the environment, of runtime 1.22 or later.
unsafe fn count_devices(call: &Call) -> usize {
    let (mut devices, mut count) = (ptr::null(), 0);
    // SAFETY: the table has the entry, the list stays the environment's, and the status is not returned.
    unsafe {
        let status = runtime!(call, GetEpDevices(call.pointer(0), &mut devices, &mut count));
        call.discard(status.0.expose_provenance());
    }
    count
}

/// Gives the session's address.
fn keep(instance: &Instance, loaded: Loaded) -> Word {
    loaded.report(instance, Event::Loaded);
    let session = loaded.model.session.as_raw().expose_provenance();
    write(&SESSIONS).insert(session, Arc::new(loaded));
    session
}

pub unsafe fn release(call: &Call) -> Word {
    let loaded = write(&SESSIONS).remove(&call.word(0));
    match loaded {
        Some(loaded) => loaded.report(call.instance, Event::Released),
        // The unloading has released it already, and now runs the destructor of the operator library that owned it.
        None if Instance::is_unloading() => {}
        // SAFETY: the call is forwarded once.
        None => _ = unsafe { call.forward() },
    }
    0
}

pub fn release_those_with_libraries(instance: &Instance) {
    release_each(instance, |loaded| loaded.has_libraries);
}

pub fn release_all(instance: &Instance) {
    release_each(instance, |_| true);
}

/// Newest first and one at a time, since a kernel may own a session, and use and release it as the kernel ends.
fn release_each(instance: &Instance, is_wanted: fn(&Loaded) -> bool) {
    let next = || {
        let mut sessions = write(&SESSIONS);
        let wanted = sessions.iter().filter(|(_, loaded)| is_wanted(loaded));
        let newest = *wanted.max_by_key(|(_, loaded)| loaded.loaded_at)?.0;
        sessions.remove(&newest)
    };
    while let Some(loaded) = next() {
        loaded.report(instance, Event::Released);
    }
}

pub fn report_at_exit(instance: &Instance) {
    if instance.variables.report.is_some() {
        read(&SESSIONS).values().for_each(|loaded| loaded.report(instance, Event::Exit));
    }
}
