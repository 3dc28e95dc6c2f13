//! What the host has put in each of its session options. The runtime cannot be asked, and a lean load must know.

use crate::thunks::{Call, SUCCESS, Word};
use ebb_ffi::{EBB_OPTIMIZE_ALL, EBB_OPTIMIZE_BASIC, EBB_OPTIMIZE_EXTENDED, EBB_OPTIMIZE_NONE};
use ebb_guest::lock;
use ebb_ort::{OperatorLibrary, SessionOptions};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Mutex;

/// All in a set of options that changes the optimized graph, or what its files must look like.
#[derive(Clone)]
pub struct Notes {
    /// One of the `EBB_OPTIMIZE_` levels.
    pub optimization: u32,
    pub dimensions: Vec<(CString, i64)>,
    pub settings: BTreeMap<CString, CString>,
    /// Those of custom operators.
    pub domains: Vec<Word>,
    pub operator_libraries: Vec<OperatorLibrary>,
    /// Whether they name a provider that is built into the runtime.
    pub has_provider: bool,
    /// Whether they choose among the environment's devices, as the `ort` crate's always do.
    pub chooses_devices: bool,
    /// Whether they have anything else of that kind, so that only the runtime's own load will do.
    pub is_opaque: bool,
}

impl Notes {
    pub fn has_operators(&self) -> bool {
        !self.domains.is_empty() || !self.operator_libraries.is_empty()
    }
}

impl Default for Notes {
    fn default() -> Self {
        Self {
            optimization: EBB_OPTIMIZE_ALL,
            dimensions: Vec::new(),
            settings: BTreeMap::new(),
            domains: Vec::new(),
            operator_libraries: Vec::new(),
            has_provider: false,
            chooses_devices: false,
            is_opaque: false,
        }
    }
}

/// By the address of the options.
static NOTES: Mutex<BTreeMap<Word, Notes>> = Mutex::new(BTreeMap::new());

/// Null stands for the defaults. Options that were not made through a thunk could have anything.
pub fn notes_on(options: Word) -> Notes {
    let known = lock(&NOTES).get(&options).cloned();
    known.unwrap_or_else(|| Notes { is_opaque: options != 0, ..Notes::default() })
}

/// Does nothing unless `options` is the address of some.
pub fn note(options: Word, change: impl FnOnce(&mut Notes)) {
    lock(&NOTES).get_mut(&options).map(change);
}

/// Lets go of the operator libraries that leaked options hold.
pub fn forget_all() {
    let notes = std::mem::take(&mut *lock(&NOTES));
    drop(notes);
}

/// Forwards a call whose first argument is options, and notes what it did to them if it succeeds.
unsafe fn forward_and_note(call: &Call, change: impl FnOnce(&mut Notes)) -> Word {
    // SAFETY: the call is forwarded once.
    let status = unsafe { call.forward() };
    if status == SUCCESS {
        note(call.word(0), change);
    }
    status
}

/// Forwards a call that gives new options through the argument `out`.
unsafe fn forward_and_begin(call: &Call, out: usize, notes: Notes) -> Word {
    // SAFETY: the call is forwarded once.
    let status = unsafe { call.forward() };
    if status == SUCCESS {
        // SAFETY: the runtime has just written its answer there.
        lock(&NOTES).insert(unsafe { call.pointer::<Word>(out).read() }, notes);
    }
    status
}

pub unsafe fn create(call: &Call) -> Word {
    // SAFETY: the only argument is for the answer.
    unsafe { forward_and_begin(call, 0, Notes::default()) }
}

pub unsafe fn clone(call: &Call) -> Word {
    let mut notes = notes_on(call.word(0));
    if !SessionOptions::clones_keep_domains(call.instance.engine.runtime()) {
        notes.domains.clear();
    }
    // SAFETY: the arguments are the original and the place for the copy.
    unsafe { forward_and_begin(call, 1, notes) }
}

/// Options for compiling have a copy of session options in them, and so need their operator libraries.
pub unsafe fn copy_for_compiling(call: &Call) -> Word {
    // SAFETY: the arguments are an environment, the session options, and the place for the new options.
    unsafe { forward_and_begin(call, 2, notes_on(call.word(1))) }
}

pub unsafe fn release(call: &Call) -> Word {
    // They are dropped last and without the lock, since that may unload an operator library.
    let _notes = lock(&NOTES).remove(&call.word(0));
    // SAFETY: the call is forwarded once.
    unsafe { call.forward() }
}

pub unsafe fn set_optimization(call: &Call) -> Word {
    let level = match call.word(1) as u32 {
        0 => Some(EBB_OPTIMIZE_NONE),
        1 => Some(EBB_OPTIMIZE_BASIC),
        2 => Some(EBB_OPTIMIZE_EXTENDED),
        // The only transformations beyond those of layout, which is 3, are for providers that cannot run here.
        3 | 99 => Some(EBB_OPTIMIZE_ALL),
        _ => None,
    };
    let change = |notes: &mut Notes| match level {
        Some(level) => notes.optimization = level,
        None => notes.is_opaque = true,
    };
    // SAFETY: the first argument is options.
    unsafe { forward_and_note(call, change) }
}

pub unsafe fn add_dimension(call: &Call) -> Word {
    // SAFETY: the arguments are options, a name and a size.
    unsafe {
        let name = call.text(1).unwrap_or_default();
        forward_and_note(call, |notes| notes.dimensions.push((name.into(), call.word(2) as i64)))
    }
}

pub unsafe fn add_setting(call: &Call) -> Word {
    // SAFETY: the arguments are options, a key and a value.
    unsafe {
        let [key, value] = [1, 2].map(|place| call.text(place).unwrap_or_default().into());
        forward_and_note(call, |notes| drop(notes.settings.insert(key, value)))
    }
}

pub unsafe fn add_domain(call: &Call) -> Word {
    // SAFETY: the arguments are options and a domain.
    unsafe { forward_and_note(call, |notes| notes.domains.push(call.word(1))) }
}

pub unsafe fn add_provider(call: &Call) -> Word {
    // SAFETY: the first argument is options.
    unsafe { forward_and_note(call, |notes| notes.has_provider = true) }
}

pub unsafe fn choose_devices(call: &Call) -> Word {
    // SAFETY: the first argument is options.
    unsafe { forward_and_note(call, |notes| notes.chooses_devices = true) }
}

/// For the entries that change what a load makes of a model, in a way that is not noted.
pub unsafe fn make_opaque(call: &Call) -> Word {
    // SAFETY: the first argument is options.
    unsafe { forward_and_note(call, |notes| notes.is_opaque = true) }
}
