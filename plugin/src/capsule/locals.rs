//! Thread-local storage and pthread keys for a capsule's code. libc holds no part of either.

use super::context::{self, Context};
use super::{Capsule, Module, arch};
use crate::lock;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub type Destructor = unsafe extern "C" fn(*mut c_void);

const KEYS: usize = 128;

/// Where one module's thread-locals lie in a thread's block. Its address is the module's TLS id.
#[repr(C)]
pub struct Place {
    pub offset: usize,
    pub capsule: usize,
}

/// The argument of `__tls_get_addr` and of a TLS descriptor.
#[repr(C)]
pub struct Index {
    pub place: usize,
    pub offset: usize,
}

/// One thread's locals in one capsule.
pub struct Locals {
    block: *mut u8,
    _memory: Vec<u8>,
    keys: [Cell<*mut c_void>; KEYS],
    destructors: RefCell<Vec<(Destructor, *mut c_void)>>,
}

// SAFETY: locals are used by one thread at a time: the holder of the context or thread that they belong to.
unsafe impl Send for Locals {}

impl Locals {
    pub fn new(modules: &[Module]) -> Box<Self> {
        let templates = || modules.iter().filter_map(Module::thread_locals);
        let size = templates().map(|tls| tls.offset + tls.size).max().unwrap_or(0);
        let align = templates().map(|tls| tls.align).max().unwrap_or(1);
        let mut memory = vec![0; size + align];
        let skip = memory.as_ptr().align_offset(align);
        for tls in templates() {
            memory[skip + tls.offset..][..tls.template.len()].copy_from_slice(tls.template);
        }
        Box::new(Self {
            block: memory.as_mut_ptr().wrapping_add(skip),
            _memory: memory,
            keys: [const { Cell::new(ptr::null_mut()) }; _],
            destructors: RefCell::default(),
        })
    }

    /// Does what libc does when a thread exits.
    ///
    /// # Safety
    /// These are the calling thread's locals in the capsule of `storage`, and it is inside.
    pub unsafe fn finish(&self, storage: &Storage) {
        let next = || self.destructors.borrow_mut().pop();
        while let Some((destructor, object)) = next() {
            // SAFETY: the private code registered this call for this moment.
            unsafe { destructor(object) };
        }
        // A destructor may set a key again; POSIX asks for four rounds.
        for _ in 0..4 {
            let destructors = lock(&storage.keys).clone();
            for (slot, destructor) in self.keys.iter().zip(destructors) {
                let value = slot.replace(ptr::null_mut());
                if let Some(destructor) = destructor.filter(|_| !value.is_null()) {
                    // SAFETY: as above.
                    unsafe { destructor(value) };
                }
            }
        }
    }
}

/// A capsule's keys, and the locals of every context that has called it. Those are never finished: whatever
/// their destructors would free goes with the heap.
pub struct Storage {
    id: u64,
    keys: Mutex<Vec<Option<Destructor>>>,
    visitors: Mutex<BTreeMap<usize, Box<Locals>>>,
}

impl Default for Storage {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT.fetch_add(1, Relaxed), keys: Mutex::default(), visitors: Mutex::default() }
    }
}

impl Storage {
    #[inline]
    pub fn of_caller(&self, context: &Context, modules: &[Module]) -> *const Locals {
        if context.recent_locals.get().0 != self.id {
            context.recent_locals.set((self.id, self.of_visitor(ptr::from_ref(context) as usize, modules)));
        }
        context.recent_locals.get().1
    }

    #[cold]
    fn of_visitor(&self, visitor: usize, modules: &[Module]) -> *const Locals {
        &raw const **lock(&self.visitors).entry(visitor).or_insert_with(|| Locals::new(modules))
    }
}

/// The locals of the capsule that this thread is inside.
#[inline(always)]
fn current<'a>() -> Option<&'a Locals> {
    // SAFETY: see `Visit`.
    unsafe { context::current()?.visit.get().locals.as_ref() }
}

/// `__tls_get_addr`
pub unsafe extern "C" fn address(index: &Index) -> *mut u8 {
    // SAFETY: the linker wrote the address of a place that lives as long as the module.
    let place = unsafe { &*(index.place as *const Place) };
    let block = current().map_or_else(|| stranger_block(place), |locals| locals.block);
    block.wrapping_add(place.offset).wrapping_add(index.offset)
}

/// For a thread that Ebb did not bring, such as one of a custom operator's own.
#[cold]
fn stranger_block(place: &Place) -> *mut u8 {
    // SAFETY: the capsule's code is running, so it is alive, and so are the locals that it stores.
    let find = || unsafe {
        let capsule = &*(place.capsule as *const Capsule);
        (*capsule.locals.of_visitor(arch::thread_pointer(), capsule.modules())).block
    };
    context::call(true, find).unwrap_or(ptr::null_mut())
}

/// `__cxa_thread_atexit_impl`
pub extern "C" fn at_thread_exit(
    destructor: Destructor,
    object: *mut c_void,
    _module: *const c_void,
) -> c_int {
    if let Some(locals) = current() {
        locals.destructors.borrow_mut().push((destructor, object));
    }
    0
}

fn with_keys(work: impl FnOnce(&mut Vec<Option<Destructor>>) -> Option<()>) -> Option<()> {
    context::current()?.visit.get().capsule().and_then(|capsule| work(&mut lock(&capsule.locals.keys)))
}

pub extern "C" fn key_create(key: &mut c_uint, destructor: Option<Destructor>) -> c_int {
    let create = |keys: &mut Vec<_>| {
        *key = keys.len() as c_uint;
        (keys.len() < KEYS).then(|| keys.push(destructor))
    };
    with_keys(create).map_or(libc::EAGAIN, |()| 0)
}

/// Numbers are not reused, so no thread's old value needs clearing.
pub extern "C" fn key_delete(key: c_uint) -> c_int {
    with_keys(|keys| keys.get_mut(key as usize).map(|destructor| *destructor = None))
        .map_or(libc::EINVAL, |()| 0)
}

pub extern "C" fn get_specific(key: c_uint) -> *mut c_void {
    current().and_then(|locals| locals.keys.get(key as usize)).map_or(ptr::null_mut(), Cell::get)
}

pub extern "C" fn set_specific(key: c_uint, value: *mut c_void) -> c_int {
    let slot = current().and_then(|locals| locals.keys.get(key as usize));
    slot.map(|slot| slot.set(value)).map_or(libc::EINVAL, |()| 0)
}
