//! What handles stand for, and how a call gets from a handle to its object.
//!
//! A call takes a reference to an object only after it has passed its tenant's gate, and while it still has
//! the table's lock. So once shutdown has seen the gate empty, the table holds the only references that are left.
#![forbid(unsafe_code)]

use crate::directory::Listing;
use crate::handle_table::{HandleTable, is_marked};
use crate::info::{EngineInfo, ModelInfo};
use crate::logger::Logger;
use ebb_guest::{AppendList, Context, has_restarted, is_exhausted, read, write};
use engine::{
    Backend, Binding, Caller, Error, LogLine, Mailbox, Outputs, Result, Status, Tenant, Token, bail, error,
};
use once_cell::race::OnceBox;
use std::any::Any;
use std::sync::{Arc, RwLock};
use tracing::Level;

/// The engine itself is the tenant's.
pub struct EngineObject {
    pub infos: AppendList<EngineInfo>,
}

pub struct ModelObject<E: Backend> {
    pub model: E::Model,
    pub info: OnceBox<ModelInfo>,
}

pub struct RegionObject<E: Backend>(pub E::Region);

/// What a [`Directory`](crate::directory::Directory) has of an object.
pub struct Listed<T> {
    pub object: T,
    pub tenant: Arc<Tenant>,
}

#[derive(Default)]
pub struct TokenObject {
    pub token: Arc<Token>,
    pub listing: Listing<Listed<Arc<Token>>>,
}

pub struct BindingObject<E: Backend> {
    pub binding: Binding<E::Bound>,
    /// After the binding, so that `poll` finds it until its run has ended.
    pub listing: Listing<Listed<Option<Arc<Mailbox>>>>,
}

/// What a handle can stand for.
pub trait Kind: Any + Send + Sync {
    const NAME: &str;
    /// The message for a handle that stands for none of these.
    const INVALID: &str;
}

macro_rules! kinds {
    ($($name:literal: $(for<$parameter:ident: $bound:path>)? ($type:ty),)*) => {$(
        impl$(<$parameter: $bound>)? Kind for $type {
            const NAME: &str = $name;
            const INVALID: &str =
                concat!("invalid ", $name, " handle: it was released, its engine was shut down, or it never was one");
        }
    )*};
}
kinds! {
    "engine": (EngineObject),
    "token": (TokenObject),
    "model": for<E: Backend> (ModelObject<E>),
    "binding": for<E: Backend> (BindingObject<E>),
    "result": for<V: Kind> (Outputs<V>),
    "value": (engine::HeldValue),
    "value": (ebb_isolate::Value),
    "adapter": (engine::Adapter),
    "adapter": (ebb_isolate::Adapter),
    "region": for<E: Backend> (RegionObject<E>),
}

/// A type of engine whose objects can all have handles.
pub trait Served: Backend<Value: Kind, Adapter: Kind> {}
impl Served for engine::Engine {}
impl Served for ebb_isolate::Isolated {}

/// Whether a handle is of an isolated engine, if it is valid at all.
#[inline]
pub fn is_isolated(id: u64) -> bool {
    is_marked(id)
}

type Object = Arc<dyn Any + Send + Sync>;

/// What the handles of one tenant share.
struct Owner {
    tenant: Arc<Tenant>,
    logger: Logger,
    is_isolated: bool,
}

impl Owner {
    #[inline]
    fn deliver_log(&self, context: &Context) {
        self.logger.deliver(context, || self.tenant.take_log());
    }
}

struct Handle {
    owner: Arc<Owner>,
    object: Object,
}

static HANDLES: RwLock<HandleTable<Handle>> = RwLock::new(HandleTable::new());

#[cold]
fn to_error((status, message): (Status, &str)) -> Error {
    Error::new(status, message.into())
}

#[cold]
fn invalid<T: Kind>() -> Error {
    to_error((Status::InvalidHandle, T::INVALID))
}

/// Why `id` stands for nothing. Without the table, it is taken for one of this process's.
fn explain_absence<T: Kind>(table: Option<&HandleTable<Handle>>, id: u64) -> (Status, &'static str) {
    if has_restarted() && id != 0 && table.is_some_and(|table| !table.has_given(id)) {
        return Status::of_refusal(ebb_guest::Refusal::Forked);
    }
    (Status::InvalidHandle, T::INVALID)
}

/// What an entry that works from anywhere does with what a directory has for `id`. Async-signal-safe.
pub fn check_listed<T: Kind, U>(
    id: u64,
    listed: Option<&Listed<U>>,
) -> std::result::Result<&U, (Status, &'static str)> {
    let listed = listed.ok_or_else(|| explain_absence::<T>(HANDLES.try_read().ok().as_deref(), id))?;
    listed.tenant.check_process()?;
    Ok(&listed.object)
}

/// The handle, whatever it stands for. If there is none, the error speaks of a `T`.
#[inline]
fn find_any<T: Kind>(table: &HandleTable<Handle>, id: u64) -> Result<&Handle> {
    let handle = table.get(id).ok_or_else(|| to_error(explain_absence::<T>(Some(table), id)))?;
    handle.owner.tenant.check_process().map_err(to_error)?;
    Ok(handle)
}

#[inline]
fn find<T: Kind>(table: &HandleTable<Handle>, id: u64) -> Result<&Handle> {
    let handle = find_any::<T>(table, id)?;
    if handle.object.is::<T>() { Ok(handle) } else { Err(invalid::<T>()) }
}

/// The object stays the caller's on failure, so that it is not dropped under the lock.
fn insert<T: Kind>(context: &Context, owner: &Arc<Owner>, object: &Arc<T>) -> Result<u64> {
    if owner.tenant.gate.is_closed() {
        bail!(Cancelled, "the call was cancelled, because the engine is shutting down");
    }
    // A handle and the table both last, so neither may take the memory that is kept for shutting down.
    let may_keep_memory = || !is_exhausted(context);
    if !may_keep_memory() {
        bail!(OutOfMemory, "the system refused the memory for another handle; release some");
    }
    let mut table = write(&HANDLES);
    table.salt_with(ebb_sys::process::random);
    let handle = || Handle { owner: owner.clone(), object: object.clone() };
    let id = table.insert(owner.is_isolated, handle, may_keep_memory);
    id.ok_or_else(|| {
        error!(OutOfMemory, "there are too many live handles, {}; release some", table.slot_count())
    })
}

/// A call that is inside a tenant's gate.
pub struct Call<'a> {
    pub context: &'a Context,
    owner: &'a Arc<Owner>,
}

impl Call<'_> {
    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.owner.tenant
    }

    pub fn engine<E: Backend>(&self) -> Arc<E> {
        self.tenant().engine()
    }

    #[inline]
    pub fn caller(&self) -> Caller<'_> {
        Caller { context: self.context, gate: &self.owner.tenant.gate }
    }

    /// Adds to the caller's log.
    pub fn warn(&self, message: String) {
        self.owner.logger.log.add(LogLine { level: Level::WARN, target: module_path!(), message });
    }

    /// Gives an object of this engine a handle.
    pub fn insert<T: Kind>(&self, object: Arc<T>) -> Result<u64> {
        insert(self.context, self.owner, &object)
    }

    /// The object of another handle of this engine.
    pub fn get<T: Kind>(&self, id: u64) -> Result<Arc<T>> {
        let table = read(&HANDLES);
        let Handle { owner, object } = find_any::<T>(&table, id)?;
        if owner.tenant.gate.is_closed() {
            return Err(invalid::<T>());
        }
        if !Arc::ptr_eq(owner, self.owner) {
            bail!(InvalidHandle, "the {} belongs to another engine", T::NAME);
        }
        object.clone().downcast().map_err(|_| invalid::<T>())
    }

    /// The token of a handle of this engine, where zero stands for none.
    pub fn token(&self, id: u64) -> Result<Option<Arc<Token>>> {
        (id != 0).then(|| Ok(self.get::<TokenObject>(id)?.token.clone())).transpose()
    }
}

/// Gives a new tenant the handle of its engine.
pub fn open(context: &Context, tenant: Arc<Tenant>, logger: Logger) -> Result<u64> {
    let is_isolated = tenant.leased().configuration().is_isolated;
    let owner = Arc::new(Owner { tenant, logger, is_isolated });
    let object = Arc::new(EngineObject { infos: AppendList::new() });
    insert(context, &owner, &object)
}

/// Runs `work` on the object of a handle, and then delivers the log.
#[inline]
pub fn with<T: Kind, R>(context: &Context, id: u64, work: impl FnOnce(&Call, &T) -> Result<R>) -> Result<R> {
    let table = read(&HANDLES);
    let Handle { owner, object } = find_any::<T>(&table, id)?;
    let owner = owner.clone();
    let _pass = owner.tenant.gate.enter().ok_or_else(invalid::<T>)?;
    let object = object.clone();
    drop(table);
    let _receiving = owner.tenant.receive_log(context);
    let outcome = work(&Call { context, owner: &owner }, object.downcast_ref().ok_or_else(invalid::<T>)?);
    // If its handle was released meanwhile, this destroys the object, which may log.
    drop(object);
    owner.deliver_log(context);
    outcome
}

pub fn release<T: Kind>(context: &Context, id: u64) -> Result<()> {
    let mut table = write(&HANDLES);
    let owner = find::<T>(&table, id)?.owner.clone();
    let _pass = owner.tenant.gate.enter().ok_or_else(invalid::<T>)?;
    let handle = table.remove(id);
    drop(table);
    let _receiving = owner.tenant.receive_log(context);
    drop(handle);
    owner.deliver_log(context);
    Ok(())
}

pub fn shut_down(context: &Context, id: u64) -> Result<()> {
    let table = read(&HANDLES);
    let owner = find::<EngineObject>(&table, id)?.owner.clone();
    let gate = owner.tenant.gate.close().ok_or_else(invalid::<EngineObject>)?;
    drop(table);
    let _receiving = owner.tenant.receive_log(context);
    owner.tenant.leave(gate, || release_all_of(&owner));
    owner.deliver_log(context);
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
