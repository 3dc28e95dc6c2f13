//! The objects that the host has numbers for.
#![forbid(unsafe_code)]

use crate::protocol::Id;
use ebb_engine::{Result, error};
use ebb_guest::lock;
use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// None is dropped under the lock, since that may take long.
#[derive(Default)]
pub struct Objects {
    by_id: Mutex<BTreeMap<Id, Arc<dyn Any + Send + Sync>>>,
    next_id: AtomicU64,
}

impl Objects {
    pub fn add<T: Any + Send + Sync>(&self, object: Arc<T>) -> Id {
        let id = self.next_id.fetch_add(1, Relaxed);
        lock(&self.by_id).insert(id, object);
        id
    }

    pub fn get<T: Any + Send + Sync>(&self, id: Id) -> Result<Arc<T>> {
        let object = lock(&self.by_id).get(&id).and_then(|object| object.clone().downcast().ok());
        object.ok_or_else(|| {
            error!(Internal, "a bug in Ebb: the helper has no {} of number {id}", type_name::<T>())
        })
    }

    pub fn release(&self, ids: Vec<Id>) {
        for id in ids {
            let object = lock(&self.by_id).remove(&id);
            drop(object);
        }
    }

    pub fn release_all(&self) {
        let all = mem::take(&mut *lock(&self.by_id));
        drop(all);
    }
}
