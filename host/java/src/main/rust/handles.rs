//! What Java has open, by number: engines, and the things that came from them. A number is never used twice.

use crate::failure::{Failure, Result};
use ebb_host::{Adapter, CancelToken, Engine, Error, ErrorKind, Model, Plugin, Unloaded, Value};
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Something that comes from an engine, and is closed with it.
pub trait Child: Any + Send + Sync {
    const NAME: &str;
}

impl Child for Model {
    const NAME: &str = "model";
}

impl Child for Value {
    const NAME: &str = "value";
}

impl Child for Adapter {
    const NAME: &str = "adapter";
}

impl Child for CancelToken {
    const NAME: &str = "token";
}

struct Table {
    last: i64,
    engines: BTreeMap<i64, OpenEngine>,
    children: BTreeMap<i64, OpenChild>,
}

struct OpenEngine {
    plugin: Plugin,
    engine: Arc<Engine>,
}

struct OpenChild {
    engine_number: i64,
    child: Arc<dyn Any + Send + Sync>,
}

/// Never held during a call on the plugin, which dropping a child is.
fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> =
        Mutex::new(Table { last: 0, engines: BTreeMap::new(), children: BTreeMap::new() });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn closed(what: &str) -> Failure {
    Error::new(ErrorKind::InvalidHandle, format!("{what} is closed")).into()
}

impl Table {
    fn next(&mut self) -> i64 {
        self.last += 1;
        self.last
    }
}

pub fn add_engine(plugin: Plugin, engine: Engine) -> i64 {
    let mut table = table();
    let number = table.next();
    table.engines.insert(number, OpenEngine { plugin, engine: Arc::new(engine) });
    number
}

pub fn add(engine: i64, child: impl Child) -> Result<i64> {
    let mut table = table();
    if !table.engines.contains_key(&engine) {
        return Err(closed("the engine"));
    }
    let number = table.next();
    table.children.insert(number, OpenChild { engine_number: engine, child: Arc::new(child) });
    Ok(number)
}

pub fn engine(number: i64) -> Result<Arc<Engine>> {
    table().engines.get(&number).map(|open| open.engine.clone()).ok_or_else(|| closed("the engine"))
}

/// A child, and the number of its engine.
pub fn with_engine<T: Child>(number: i64) -> Result<(Arc<T>, i64)> {
    let table = table();
    let open = table.children.get(&number);
    open.and_then(|open| Some((open.child.clone().downcast().ok()?, open.engine_number)))
        .ok_or_else(|| closed(&format!("the {} or its engine", T::NAME)))
}

pub fn get<T: Child>(number: i64) -> Result<Arc<T>> {
    Ok(with_engine(number)?.0)
}

/// A negative number means that none was given.
pub fn optional<T: Child>(number: i64) -> Result<Option<Arc<T>>> {
    (number >= 0).then(|| get(number)).transpose()
}

pub fn release(number: i64) {
    let child = table().children.remove(&number);
    drop(child);
}

/// Closes the engine's children too.
pub fn unload(number: i64) -> Result<Unloaded> {
    let mut table = table();
    let open = table.engines.remove(&number).ok_or_else(|| closed("the engine"))?;
    let children: Vec<_> = table.children.extract_if(.., |_, open| open.engine_number == number).collect();
    drop(table);
    let unloaded = open.plugin.unload();
    drop(children);
    Ok(unloaded?)
}
