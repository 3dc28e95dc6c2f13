//! What tenants need of their engine, whichever process its runtime is in.

use crate::error::Result;
use crate::gate::Gate;
use crate::start_options::Configuration;
use ebb_capsule::{Home, Log};
use ebb_guest::Context;
use std::any::Any;
use std::ffi::CStr;
use std::io;
use std::sync::Arc;
use tracing::Level;

/// What a new thread does.
pub type Work = Box<dyn FnOnce(&Context) + Send>;

/// An engine, as the [`Tenant`](crate::Tenant)s that share it see it.
pub trait Leased: Any + Send + Sync {
    /// What it was started with.
    fn configuration(&self) -> &Configuration;
    /// The process that may use it.
    fn home(&self) -> &Arc<Home>;
    /// Where its events go, unless a tenant's log is receiving them.
    fn log(&self) -> &Arc<Log>;
    /// Sets the most detailed level that the models which are loaded from now on log.
    fn set_log_level(&self, level: Level) -> Result<()>;
    /// Starts a thread, which is joined when the result drops.
    fn spawn(&self, context: &Context, name: &CStr, work: Work) -> io::Result<Box<dyn Send>>;
    /// Stops the calls of a tenant whose gate has been closed.
    fn stop_behind(&self, gate: &Gate);
    /// Gives back what a tenant has released as it left.
    fn trim_after_tenant(&self);
    /// Says that it is about to end, before what is left in it is released.
    fn prepare_to_end(&self);
    /// Ends it. It has no call and no handle left.
    fn end(self: Arc<Self>);
}
