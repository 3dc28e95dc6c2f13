//! Handles, and the gate that shutdown waits at.
//!
//! A call gets its object and passes its engine's gate under the table's lock. Shutdown closes the gate
//! under that lock, so afterwards the calls that it must wait for are exactly those inside.

use super::info::{EngineInfo, ModelInfo};
use crate::capsule::log::Log;
use crate::capsule::process::Pin;
use crate::capsule::{context, is_exhausted, sys};
use crate::engine::{Engine, Held, Model, Outputs, Token};
use crate::error::{Result, bail, error};
use crate::lock;
use ebb_ffi::*;
use once_cell::race::OnceBox;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockWriteGuard, Weak};
use tracing::Level;

pub struct EngineEntry {
    pub engine: Arc<Engine>,
    pub info: OnceBox<EngineInfo>,
    /// Last: the plugin stays loaded until the engine is gone.
    pub _pin: Pin,
}

pub struct ModelEntry {
    pub model: Model,
    pub info: OnceBox<ModelInfo>,
}

/// What a handle can stand for.
pub trait Kind: Sized {
    const NAME: &str;
    fn wrap(this: Arc<Self>) -> Object;
    fn unwrap(object: &Object) -> Option<&Arc<Self>>;
}

macro_rules! kinds {
    ($($variant:ident($type:ty) $name:literal,)*) => {
        pub enum Object {
            $($variant(Arc<$type>),)*
        }
        $(impl Kind for $type {
            const NAME: &str = $name;
            fn wrap(this: Arc<Self>) -> Object {
                Object::$variant(this)
            }
            fn unwrap(object: &Object) -> Option<&Arc<Self>> {
                if let Object::$variant(this) = object { Some(this) } else { None }
            }
        })*
    };
}
kinds! {
    Engine(EngineEntry) "engine",
    Model(ModelEntry) "model",
    Result(Outputs) "result",
    Value(Held) "value",
    Token(Token) "token",
}

/// The host's log callback, and the events that wait for it.
pub struct Logger {
    pub log: Arc<Log>,
    pub callback: ebb_log_fn,
    pub user: usize,
}

impl Logger {
    #[inline]
    pub fn deliver(&self) {
        let Some(callback) = self.callback else { return };
        for line in self.log.take() {
            let message = CString::new(line.message.trim_end().replace('\0', " ")).unwrap_or_default();
            let event = ebb_log_event {
                level: match line.level {
                    Level::ERROR => EBB_LOG_ERROR,
                    Level::WARN => EBB_LOG_WARN,
                    Level::INFO => EBB_LOG_INFO,
                    _ => EBB_LOG_DEBUG,
                },
                source: if line.target.starts_with("ebb") { c"ebb" } else { c"onnxruntime" }.as_ptr(),
                message: message.as_ptr(),
                ..ebb_log_event::default()
            };
            // SAFETY: the host gave this pair to `start`, and the engine has not finished shutting down.
            context::call_back(|| unsafe { callback(self.user as *mut c_void, &event) });
        }
    }
}

/// What the handles of one engine share.
pub struct Gate {
    engine: Weak<Engine>,
    logger: Logger,
    inside: AtomicUsize,
    closed: AtomicBool,
    waiting: Mutex<()>,
    emptied: Condvar,
}

/// A call's place inside a gate. Whatever it holds of the engine must drop first.
pub struct Pass(Arc<Gate>);

impl Drop for Pass {
    fn drop(&mut self) {
        if self.0.inside.fetch_sub(1, SeqCst) == 1 && self.0.closed.load(SeqCst) {
            let _waiting = lock(&self.0.waiting);
            self.0.emptied.notify_all();
        }
    }
}

struct Slot {
    generation: u64,
    content: Option<(Arc<Gate>, Object)>,
    next_vacant: u32,
}

/// Only `insert` allocates, so handles can still be released when the system has no more memory.
struct Table {
    slots: Vec<Slot>,
    /// The head of a list through the vacant slots, which ends at `slots.len()`.
    vacant: usize,
    salt: u64,
}

static TABLE: RwLock<Table> = RwLock::new(Table { slots: Vec::new(), vacant: 0, salt: 0 });

const INDEX_BITS: u32 = 24;
/// These are each other's inverse. Multiplying keeps ids that differ by little from both being live.
const SCRAMBLE: u64 = 0x9E37_79B9_7F4A_7C15;
const UNSCRAMBLE: u64 = 0xF1DE_83E1_9937_733D;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

fn write_table() -> RwLockWriteGuard<'static, Table> {
    TABLE.write().unwrap_or_else(PoisonError::into_inner)
}

impl Table {
    fn id(&self, index: usize) -> u64 {
        ((self.slots[index].generation << INDEX_BITS | index as u64) ^ self.salt).wrapping_mul(SCRAMBLE)
    }

    fn find<T: Kind>(&self, id: u64) -> Result<(usize, &Arc<Gate>, &Arc<T>)> {
        let index = (id.wrapping_mul(UNSCRAMBLE) ^ self.salt) as usize % (1 << INDEX_BITS);
        let content =
            self.slots.get(index).filter(|_| self.id(index) == id).and_then(|slot| slot.content.as_ref());
        let content = content.filter(|(gate, _)| !gate.closed.load(SeqCst));
        content.and_then(|(gate, object)| Some((index, gate, T::unwrap(object)?))).ok_or_else(|| {
            let name = T::NAME;
            error!(
                EBB_INVALID_HANDLE,
                "invalid {name} handle: it was released, its engine was shut down, or it never was one"
            )
        })
    }

    fn enter<T: Kind>(&self, id: u64) -> Result<(Pass, usize, Arc<T>)> {
        let (index, gate, object) = self.find::<T>(id)?;
        gate.inside.fetch_add(1, SeqCst);
        Ok((Pass(gate.clone()), index, object.clone()))
    }

    /// Makes room for one more slot. The table lasts, so it must not grow into the allocator's reserve.
    fn make_room(&mut self) -> bool {
        if self.slots.len() == self.slots.capacity() {
            let mut larger = Vec::new();
            if larger.try_reserve_exact((2 * self.slots.len()).max(4)).is_err() || is_exhausted() {
                return false;
            }
            larger.append(&mut self.slots);
            self.slots = larger;
        }
        true
    }

    /// The object stays the caller's on failure, so that it is not dropped under the lock.
    fn insert<T: Kind>(&mut self, gate: &Arc<Gate>, object: &Arc<T>) -> Result<u64> {
        if gate.closed.load(SeqCst) {
            bail!(EBB_CANCELLED, "the call was cancelled, because the engine is shutting down");
        }
        if is_exhausted() {
            bail!(EBB_OUT_OF_MEMORY, "the system refused the memory for another handle; release some");
        }
        if self.slots.is_empty() {
            self.salt = sys::random();
        }
        if self.vacant == self.slots.len() {
            if self.slots.len() == 1 << INDEX_BITS || !self.make_room() {
                bail!(
                    EBB_OUT_OF_MEMORY,
                    "there are too many live handles, {}; release some",
                    self.slots.len()
                );
            }
            self.slots.push(Slot { generation: 0, content: None, next_vacant: self.vacant as u32 + 1 });
        }
        let index = self.vacant;
        self.vacant = self.slots[index].next_vacant as usize;
        self.slots[index].content = Some((gate.clone(), T::wrap(object.clone())));
        self.slots[index].generation += 1;
        if self.id(index) == 0 {
            self.slots[index].generation += 1;
        }
        Ok(self.id(index))
    }

    fn remove(&mut self, index: usize) -> Option<Object> {
        let (_, object) = self.slots[index].content.take()?;
        self.slots[index].next_vacant = std::mem::replace(&mut self.vacant, index) as u32;
        Some(object)
    }

    /// Takes out the first object of `gate` in a slot from `start` on.
    fn remove_next(&mut self, gate: &Arc<Gate>, start: usize) -> Option<(usize, Object)> {
        let is_own = |slot: &Slot| slot.content.as_ref().is_some_and(|(owner, _)| Arc::ptr_eq(owner, gate));
        let index = start + self.slots[start..].iter().position(is_own)?;
        Some((index, self.remove(index)?))
    }
}

impl Pass {
    pub fn engine(&self) -> Arc<Engine> {
        self.0.engine.upgrade().expect("shutdown waits for every pass")
    }

    pub fn insert<T: Kind>(&self, object: Arc<T>) -> Result<u64> {
        write_table().insert(&self.0, &object)
    }

    /// Another object of the same engine.
    pub fn get<T: Kind>(&self, id: u64) -> Result<Arc<T>> {
        let table = TABLE.read().unwrap_or_else(PoisonError::into_inner);
        let (_, gate, object) = table.find::<T>(id)?;
        if !Arc::ptr_eq(gate, &self.0) {
            bail!(EBB_INVALID_HANDLE, "the {} belongs to another engine", T::NAME);
        }
        Ok(object.clone())
    }

    /// The same, where zero stands for none.
    pub fn optional<T: Kind>(&self, id: u64) -> Result<Option<Arc<T>>> {
        (id != 0).then(|| self.get(id)).transpose()
    }
}

/// Gives a new engine its handle.
pub fn open(entry: EngineEntry, logger: Logger) -> Result<u64> {
    let (engine, entry) = (Arc::downgrade(&entry.engine), Arc::new(entry));
    let (inside, closed) = (0.into(), false.into());
    let gate =
        Arc::new(Gate { engine, logger, inside, closed, waiting: Mutex::default(), emptied: Condvar::new() });
    write_table().insert(&gate, &entry)
}

/// Runs `work` on the object of a handle, without delivering the log.
#[inline]
pub fn with_quietly<T: Kind, R>(
    id: u64,
    work: impl FnOnce(&Pass, &T) -> Result<R>,
) -> Result<(Pass, Result<R>)> {
    let (pass, _, object) = TABLE.read().unwrap_or_else(PoisonError::into_inner).enter::<T>(id)?;
    let outcome = work(&pass, &object);
    drop(object);
    Ok((pass, outcome))
}

/// Runs `work` on the object of a handle, and then delivers the log.
#[inline]
pub fn with<T: Kind, R>(id: u64, work: impl FnOnce(&Pass, &T) -> Result<R>) -> Result<R> {
    let (pass, outcome) = with_quietly(id, work)?;
    pass.0.logger.deliver();
    outcome
}

pub fn release<T: Kind>(id: u64) -> Result<()> {
    let mut table = write_table();
    let (pass, index, object) = table.enter::<T>(id)?;
    table.remove(index);
    drop(table);
    drop(object);
    pass.0.logger.deliver();
    Ok(())
}

pub fn shut_down(id: u64) -> Result<()> {
    let table = write_table();
    let (_, gate, entry) = table.find::<EngineEntry>(id)?;
    let (gate, entry) = (gate.clone(), entry.clone());
    gate.closed.store(true, SeqCst);
    drop(table);

    entry.engine.close();
    drop(gate.emptied.wait_while(lock(&gate.waiting), |()| gate.inside.load(SeqCst) != 0));
    if !entry.engine.has_had_operator_libraries() {
        entry.engine.capsule().doom();
    }
    // Each object drops after the table's lock has.
    let (next, mut start) = (|start| write_table().remove_next(&gate, start), 0);
    while let Some((index, _object)) = next(start) {
        start = index;
    }
    retire(entry);
    gate.logger.deliver();
    Ok(())
}

/// Drops an engine, unless an operator library may still call its runtime. Then it waits for a later shutdown
/// to find that library gone.
fn retire(entry: Arc<EngineEntry>) {
    static WAITING: Mutex<Vec<Arc<EngineEntry>>> = Mutex::new(Vec::new());
    static RETIREMENTS: AtomicUsize = AtomicUsize::new(0);
    let lingering = entry.engine.lingering_library();
    if let Some(library) = &lingering {
        let _inside = entry.engine.capsule().enter();
        tracing::warn!(
            "operator library {library:?} is still loaded, so the runtime and the plugin stay too; \
             if nobody else has it open, build it with -fno-gnu-unique"
        );
    }
    // Dropped here and not by another thread, so that it is gone when its own shutdown returns.
    let entry = lingering.is_some().then_some(entry);
    lock(&WAITING).extend(entry);
    let mut seen = RETIREMENTS.fetch_add(1, SeqCst) + 1;
    // No lock is held while the system linker is asked. So look again if another shutdown came meanwhile.
    loop {
        let mut waiting = std::mem::take(&mut *lock(&WAITING));
        waiting.retain(|entry| entry.engine.lingering_library().is_some());
        lock(&WAITING).append(&mut waiting);
        if std::mem::replace(&mut seen, RETIREMENTS.load(SeqCst)) == seen {
            return;
        }
    }
}
