//! The library's thread-locals and pthread keys. libc holds no part of either.

use crate::loader::Module;
use ebb_guest::{Context, PerContext, lock};
use ebb_sys::arch;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

const MOST_KEYS: usize = 128;

pub type DestructorFn = unsafe extern "C" fn(*mut c_void);

/// A call that the library has asked for, at the end of a thread or at its own.
pub struct Destructor {
    pub function: DestructorFn,
    pub object: *mut c_void,
}

// SAFETY: the pointer is never followed here. As with libc's `exit`, any thread may make the call.
unsafe impl Send for Destructor {}

impl Destructor {
    /// # Safety
    /// The thread is in the library's capsule, and the moment that the library asked for has come.
    pub unsafe fn run(self) {
        // SAFETY: the library registered this function with this argument.
        unsafe { (self.function)(self.object) };
    }
}

/// One thread's variables of one module.
struct Block {
    /// Aligned, and inside `_memory` unless it was placed.
    start: *mut u8,
    _memory: Vec<u8>,
}

impl Block {
    fn new(module: &Module) -> Self {
        let layout = module.thread_local_layout();
        let template = module.thread_local_template();
        let mut memory = vec![0; layout.size() + layout.align()];
        let padding = memory.as_ptr().align_offset(layout.align());
        memory[padding..][..template.len()].copy_from_slice(template);
        Self { start: memory.as_mut_ptr().wrapping_add(padding), _memory: memory }
    }
}

/// One thread's locals in one capsule.
pub struct Locals {
    /// By the module's number. Each is made when it is first used.
    blocks: RefCell<Vec<Option<Block>>>,
    key_values: [Cell<*mut c_void>; MOST_KEYS],
    destructors: RefCell<Vec<Destructor>>,
}

// SAFETY: a block points into memory that moves with it, and the key values are never followed here.
unsafe impl Send for Locals {}

impl Locals {
    pub fn new() -> Self {
        Self {
            blocks: RefCell::default(),
            key_values: [const { Cell::new(ptr::null_mut()) }; _],
            destructors: RefCell::default(),
        }
    }

    /// Locals that can be used with no further allocation, as far as `modules` and a few destructors go.
    pub fn ready_for<'a>(modules: impl Iterator<Item = &'a Module>) -> Self {
        const DESTRUCTORS: usize = 4;
        let locals = Self::new();
        for module in modules.filter(|module| module.thread_local_layout().size() > 0) {
            locals.make_block(module);
        }
        locals.destructors.borrow_mut().reserve(DESTRUCTORS);
        locals
    }

    /// The variables of `module`, which stay where they are for as long as `self` lives.
    #[inline]
    pub fn block(&self, module: &Module) -> *mut u8 {
        let made = self.blocks.borrow().get(module.id.number).and_then(|block| Some(block.as_ref()?.start));
        made.unwrap_or_else(|| self.make_block(module))
    }

    #[cold]
    fn make_block(&self, module: &Module) -> *mut u8 {
        self.insert(module, Block::new(module))
    }

    /// Has the variables of `module`, which have not been used, be at `start`.
    ///
    /// # Safety
    /// That is zeroed memory of their layout, which nothing else uses for as long as `self` lives.
    pub unsafe fn place(&self, module: &Module, start: *mut u8) {
        let template = module.thread_local_template();
        // SAFETY: the template is no larger than the layout.
        unsafe { start.copy_from_nonoverlapping(template.as_ptr(), template.len()) };
        self.insert(module, Block { start, _memory: Vec::new() });
    }

    fn insert(&self, module: &Module, block: Block) -> *mut u8 {
        let mut blocks = self.blocks.borrow_mut();
        let len = blocks.len().max(module.id.number + 1);
        blocks.resize_with(len, || None);
        blocks[module.id.number].insert(block).start
    }

    pub fn key_value(&self, key: usize) -> Option<&Cell<*mut c_void>> {
        self.key_values.get(key)
    }

    pub fn at_thread_exit(&self, destructor: Destructor) {
        self.destructors.borrow_mut().push(destructor);
    }

    /// Does what libc does when a thread exits.
    ///
    /// # Safety
    /// These are the calling thread's locals in the capsule of `storage`, it is in that capsule, and is ending.
    pub unsafe fn run_destructors(&self, storage: &Storage) {
        /// A key's destructor may set a key again, and POSIX asks for this many rounds.
        const ROUNDS: usize = 4;
        // A destructor may register another, so the list is not borrowed while one runs.
        let next = || self.destructors.borrow_mut().pop();
        while let Some(destructor) = next() {
            // SAFETY: the library registered it for the end of this thread.
            unsafe { destructor.run() };
        }
        for _ in 0..ROUNDS {
            let functions = lock(&storage.key_destructors).clone();
            for (value, function) in self.key_values.iter().zip(functions) {
                let object = value.replace(ptr::null_mut());
                if let Some(function) = function
                    && !object.is_null()
                {
                    // SAFETY: the library gave this function for the values that threads leave in this key.
                    unsafe { Destructor { function, object }.run() };
                }
            }
        }
    }
}

/// A capsule's keys, and the locals of its callers. Their destructors never run: whatever they would free
/// goes with the heap.
#[derive(Default)]
pub struct Storage {
    /// By key.
    key_destructors: Mutex<Vec<Option<DestructorFn>>>,
    of_contexts: PerContext<Locals>,
    /// By thread pointer.
    of_foreign_threads: Mutex<BTreeMap<usize, Locals>>,
}

impl Storage {
    #[inline]
    pub fn of_context<'a>(&'a self, context: &'a Context) -> &'a Locals {
        let Ok(locals) = self.of_contexts.get_or_try_init(context, || Ok::<_, Infallible>(Locals::new()));
        locals
    }

    /// The variables of a thread that runs the library's code without being in its capsule, such as one that
    /// another library started. They last as long as the capsule.
    #[cold]
    pub fn block_of_foreign_thread(&self, module: &Module) -> *mut u8 {
        let block = || {
            lock(&self.of_foreign_threads)
                .entry(arch::thread_pointer())
                .or_insert_with(Locals::new)
                .block(module)
        };
        // Inside a call the memory is the plugin's own. If a call is refused, libc's will do.
        ebb_guest::call_or_nest(|_| block()).unwrap_or_else(|_| block())
    }

    /// `None` if there are too many. Numbers are not reused, so no thread's old value needs clearing.
    pub fn create_key(&self, destructor: Option<DestructorFn>) -> Option<usize> {
        let mut destructors = lock(&self.key_destructors);
        let key = destructors.len();
        if key == MOST_KEYS {
            return None;
        }
        destructors.push(destructor);
        Some(key)
    }

    /// The destructor of each key that has been created.
    pub fn keys(&self) -> Vec<Option<DestructorFn>> {
        lock(&self.key_destructors).clone()
    }

    /// False if there is no such key.
    pub fn delete_key(&self, key: usize) -> bool {
        let mut destructors = lock(&self.key_destructors);
        let Some(destructor) = destructors.get_mut(key) else { return false };
        *destructor = None;
        true
    }
}
