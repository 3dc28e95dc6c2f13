//! An object's counterpart in the helper. The host keeps all that it takes to make that again in the next helper.
#![forbid(unsafe_code)]

use super::helper::Helper;
use super::watch::Watch;
use crate::protocol::Id;
use ebb_engine::Result;
use std::sync::{Arc, Mutex, Weak};

/// An object in one helper, which is released on drop.
pub struct Twin {
    helper: Weak<Helper>,
    id: Id,
    /// About what it takes there.
    bytes: usize,
}

impl Twin {
    pub fn new(helper: &Arc<Helper>, id: Id, bytes: usize) -> Self {
        Self { helper: Arc::downgrade(helper), id, bytes }
    }

    /// One whose release is never put off.
    pub fn large(helper: &Arc<Helper>, id: Id) -> Self {
        Self::new(helper, id, usize::MAX)
    }

    /// `None` if it was in another helper.
    pub fn id_in(&self, helper: &Arc<Helper>) -> Option<Id> {
        (self.helper.as_ptr() == Arc::as_ptr(helper)).then_some(self.id)
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        if let Some(helper) = self.helper.upgrade() {
            helper.release(self.id, self.bytes);
        }
    }
}

/// A [`Twin`] that is made whenever a helper lacks it.
#[derive(Default)]
pub struct Twinned(Mutex<Option<Twin>>);

impl From<Twin> for Twinned {
    fn from(twin: Twin) -> Self {
        Self(Mutex::new(Some(twin)))
    }
}

impl Twinned {
    /// Of several threads, one makes it while the others wait.
    pub fn id_in(
        &self,
        helper: &Arc<Helper>,
        watch: Watch,
        make: impl FnOnce() -> Result<Twin>,
    ) -> Result<Id> {
        let mut twin = watch.lock(&self.0)?;
        match twin.as_ref().and_then(|twin| twin.id_in(helper)) {
            Some(id) => Ok(id),
            // This fails if the helper has died, so the twin in a later one is never replaced.
            None => Ok(twin.insert(make()?).id),
        }
    }
}
