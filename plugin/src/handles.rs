//! What handles stand for, and how a call gets from a handle to its object.
//!
//! A call takes a reference to an object only after it has passed that engine's gate, and while it still has
//! the table's lock. So once shutdown has seen the gate empty, the table holds the only references that are left.
#![forbid(unsafe_code)]

use crate::handle_table::HandleTable;
use crate::info::{EngineInfo, ModelInfo};
use crate::logger::Logger;
use crate::tokens::TokenObject;
use ebb_guest::{AppendList, Context, is_exhausted, read, write};
use engine::{Engine, Error, Gate, HeldValue, Model, Outputs, Result, Token, bail, error};
use once_cell::race::OnceBox;
use std::sync::{Arc, RwLock, Weak};

pub struct EngineObject {
    pub engine: Arc<Engine>,
    pub infos: AppendList<EngineInfo>,
}

pub struct ModelObject {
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
    Engine(EngineObject) "engine",
    Model(ModelObject) "model",
    Result(Outputs) "result",
    Value(HeldValue) "value",
    Token(TokenObject) "token",
}

/// What the handles of one engine share.
struct Owner {
    gate: Gate,
    logger: Logger,
    /// Weak, since a call that is just leaving the gate must not be the one to drop the engine.
    engine: Weak<Engine>,
}

struct Handle {
    owner: Arc<Owner>,
    object: Object,
}

static HANDLES: RwLock<HandleTable<Handle>> = RwLock::new(HandleTable::new());

#[cold]
fn invalid<T: Kind>() -> Error {
    error!(
        InvalidHandle,
        "invalid {} handle: it was released, its engine was shut down, or it never was one",
        T::NAME
    )
}

#[inline]
fn find<T: Kind>(table: &HandleTable<Handle>, id: u64) -> Result<(&Arc<Owner>, &Arc<T>)> {
    let handle = table.get(id).ok_or_else(invalid::<T>)?;
    Ok((&handle.owner, T::unwrap(&handle.object).ok_or_else(invalid::<T>)?))
}

/// The object stays the caller's on failure, so that it is not dropped under the lock.
fn insert<T: Kind>(context: &Context, owner: &Arc<Owner>, object: &Arc<T>) -> Result<u64> {
    if owner.gate.is_closed() {
        bail!(Cancelled, "the call was cancelled, because the engine is shutting down");
    }
    // A handle and the table both last, so neither may take the memory that is kept for shutting down.
    let may_keep_memory = || !is_exhausted(context);
    if !may_keep_memory() {
        bail!(OutOfMemory, "the system refused the memory for another handle; release some");
    }
    let mut table = write(&HANDLES);
    table.salt_with(ebb_sys::process::random);
    let handle = || Handle { owner: owner.clone(), object: T::wrap(object.clone()) };
    let id = table.insert(handle, may_keep_memory);
    id.ok_or_else(|| {
        error!(OutOfMemory, "there are too many live handles, {}; release some", table.slot_count())
    })
}

/// A call that is inside an engine's gate.
pub struct Call<'a> {
    pub context: &'a Context,
    owner: &'a Arc<Owner>,
}

impl Call<'_> {
    pub fn engine(&self) -> Arc<Engine> {
        self.owner.engine.upgrade().expect("shutdown waits for every call")
    }

    /// Gives an object of this engine a handle.
    pub fn insert<T: Kind>(&self, object: Arc<T>) -> Result<u64> {
        insert(self.context, self.owner, &object)
    }

    /// The object of another handle of this engine.
    pub fn get<T: Kind>(&self, id: u64) -> Result<Arc<T>> {
        let table = read(&HANDLES);
        let (owner, object) = find::<T>(&table, id)?;
        if owner.gate.is_closed() {
            return Err(invalid::<T>());
        }
        if !Arc::ptr_eq(owner, self.owner) {
            bail!(InvalidHandle, "the {} belongs to another engine", T::NAME);
        }
        Ok(object.clone())
    }

    /// The token of a handle of this engine, where zero stands for none.
    pub fn token(&self, id: u64) -> Result<Option<Arc<Token>>> {
        (id != 0).then(|| Ok(self.get::<TokenObject>(id)?.token.clone())).transpose()
    }
}

/// Gives a new engine its handle.
pub fn open(context: &Context, engine: Arc<Engine>, logger: Logger) -> Result<u64> {
    let owner = Arc::new(Owner { gate: Gate::default(), logger, engine: Arc::downgrade(&engine) });
    insert(context, &owner, &Arc::new(EngineObject { engine, infos: AppendList::new() }))
}

/// Runs `work` on the object of a handle, and then delivers the log.
#[inline]
pub fn with<T: Kind, R>(context: &Context, id: u64, work: impl FnOnce(&Call, &T) -> Result<R>) -> Result<R> {
    let table = read(&HANDLES);
    let (owner, object) = find::<T>(&table, id)?;
    let owner = owner.clone();
    let _pass = owner.gate.enter().ok_or_else(invalid::<T>)?;
    let object = object.clone();
    drop(table);
    let outcome = work(&Call { context, owner: &owner }, &object);
    // If its handle was released meanwhile, this destroys the object, which may log.
    drop(object);
    owner.logger.deliver(context);
    outcome
}

pub fn release<T: Kind>(context: &Context, id: u64) -> Result<()> {
    let mut table = write(&HANDLES);
    let owner = find::<T>(&table, id)?.0.clone();
    let _pass = owner.gate.enter().ok_or_else(invalid::<T>)?;
    let handle = table.remove(id);
    drop(table);
    drop(handle);
    owner.logger.deliver(context);
    Ok(())
}

pub fn shut_down(context: &Context, id: u64) -> Result<()> {
    let table = read(&HANDLES);
    let (owner, object) = find::<EngineObject>(&table, id)?;
    let owner = owner.clone();
    let gate = owner.gate.close().ok_or_else(invalid::<EngineObject>)?;
    let engine = object.engine.clone();
    drop(table);
    engine::shut_down(engine, gate, || release_all_of(&owner));
    owner.logger.deliver(context);
    Ok(())
}

fn release_all_of(owner: &Arc<Owner>) {
    let mut cursor = 0;
    loop {
        let handle = write(&HANDLES).remove_next(&mut cursor, |handle| Arc::ptr_eq(&handle.owner, owner));
        match handle {
            // The lock has been given back by now.
            Some(handle) => drop(handle),
            None => return,
        }
    }
}
