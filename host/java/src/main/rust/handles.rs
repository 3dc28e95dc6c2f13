//! The engines and models that Java has open, by number. A number is never used twice.

use crate::failure::{Failure, Result};
use ebb_host::{Engine, Error, ErrorKind, Model, Plugin, Unloaded};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Table {
    last: i64,
    engines: BTreeMap<i64, OpenEngine>,
    models: BTreeMap<i64, OpenModel>,
}

struct OpenEngine {
    plugin: Plugin,
    engine: Arc<Engine>,
}

struct OpenModel {
    engine_number: i64,
    model: Model,
}

/// Never held during a call on the plugin.
fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> =
        Mutex::new(Table { last: 0, engines: BTreeMap::new(), models: BTreeMap::new() });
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

pub fn add_model(engine: i64, model: Model) -> Result<i64> {
    let mut table = table();
    if !table.engines.contains_key(&engine) {
        return Err(closed("the engine"));
    }
    let number = table.next();
    table.models.insert(number, OpenModel { engine_number: engine, model });
    Ok(number)
}

pub fn engine(number: i64) -> Result<Arc<Engine>> {
    table().engines.get(&number).map(|open| open.engine.clone()).ok_or_else(|| closed("the engine"))
}

pub fn model(number: i64) -> Result<Model> {
    table()
        .models
        .get(&number)
        .map(|open| open.model.clone())
        .ok_or_else(|| closed("the model or its engine"))
}

pub fn release(number: i64) {
    let model = table().models.remove(&number);
    // Releasing it calls the plugin, so that comes after the table is unlocked.
    drop(model);
}

/// Closes the engine's models too.
pub fn unload(number: i64) -> Result<Unloaded> {
    let mut table = table();
    let open = table.engines.remove(&number).ok_or_else(|| closed("the engine"))?;
    let models: Vec<_> = table.models.extract_if(.., |_, open| open.engine_number == number).collect();
    drop(table);
    let unloaded = open.plugin.unload();
    drop(models);
    Ok(unloaded?)
}
