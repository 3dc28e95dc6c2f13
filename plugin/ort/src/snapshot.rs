//! A runtime with one session, saved in a file and restored from that. The capsule does the work; this adds what the
//! wrappers need in order to take the copy over.

use crate::error::{Error, Result};
use crate::profile::PROFILE;
use crate::run::{Fetch, Input, Runner};
use crate::runtime::{Driver, Parts, Runtime};
use crate::seed::{self, Seed};
use crate::session::Session;
use crate::value::Value;
use ebb_capsule::{Account, Build, Options};
use ebb_guest::Context;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::fs::File;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    runtime: Parts,
    seed: Seed,
    session: usize,
    notes: T,
}

/// A runtime that is started in order to be saved. Use it from one thread. Its workers never start, so that thread does
/// all of each parallel loop.
pub struct Draft {
    runtime: Arc<Runtime>,
    seed: Seed,
    capsule: ebb_capsule::Draft,
}

impl Draft {
    /// Like [`Runtime::start`]. `file` is empty, is open for reading and writing, and is as trusted as the runtime is.
    pub fn start(
        context: &Context,
        path: &Path,
        pool_workers: usize,
        options: Options,
        file: File,
    ) -> Result<Self> {
        let (log_level, before) = (options.log.level(), seed::clock());
        // SAFETY: to name a runtime or a snapshot is to trust its code, as the crate's documentation says.
        let capsule = unsafe { ebb_capsule::Draft::open(context, path, &PROFILE, options, file) }?;
        let runtime = Runtime::start_in(capsule.capsule(), Driver::Ebb, log_level, pool_workers)?;
        // SAFETY: nobody else has the runtime yet.
        let seed = unsafe { Seed::find(&runtime, before) }?;
        Ok(Self { runtime, seed, capsule })
    }

    /// The runtime itself.
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// As [`ebb_capsule::Draft::check`].
    pub fn check(&self) -> Result<()> {
        Ok(self.capsule.check()?)
    }

    /// Writes the snapshot, as [`ebb_capsule::Draft::save`] does. `session` is the runtime's only one, and was loaded at
    /// the charge of `account`. Panics on another runtime's.
    pub fn save(
        self,
        session: &Session,
        account: &Account,
        files: &[&File],
        notes: &impl Serialize,
    ) -> Result<Vec<Build>> {
        assert!(Arc::ptr_eq(session.runtime(), &self.runtime), "another runtime's session");
        calm_workers(session)?;
        let saved =
            Saved { runtime: self.runtime.parts(), seed: self.seed, session: session.as_raw().addr(), notes };
        // SAFETY: the runtime has no thread of its own, and the type's documentation allows its user only this one.
        // Mapped files must not change anyway.
        Ok(unsafe { self.capsule.save(account, files, &saved) }?)
    }
}

/// A session's workers spin until its first run has ended, which would take a core from the thread that restores them.
/// A run that is refused for its arguments will do.
fn calm_workers(session: &Session) -> Result<()> {
    let longest = session.outputs()?.iter().map(|port| port.name.count_bytes()).max().unwrap_or(0);
    let no_output = Fetch { name: &CString::new(vec![b'?'; longest + 1]).unwrap_or_default(), buffer: None };
    let _refused =
        session.run(&Runner::new(session.runtime())?, &[] as &[Input<&Value>], &[no_output], |_, _| ());
    Ok(())
}

/// What a [`Draft`] had when it was saved.
#[expect(missing_docs)]
pub struct Restored<T> {
    pub session: Session,
    pub account: Account,
    pub runtime: Arc<Runtime>,
    pub notes: T,
}

/// Maps the snapshot in `file`, of the runtime at `path`. The file is as trusted as the runtime is: it is as a draft has
/// saved it, with notes of this type, and `files` have what they had then. The account gets `limit`.
pub fn restore<T: DeserializeOwned>(
    context: &Context,
    path: &Path,
    options: Options,
    (file, files): (&File, &[&File]),
    limit: usize,
) -> Result<Restored<T>> {
    let log_level = options.log.level();
    // SAFETY: to name a runtime or a snapshot is to trust its code, as the crate's documentation says.
    let restored =
        unsafe { ebb_capsule::restore::<Saved<T>>(context, path, &PROFILE, options, (file, files), limit) };
    let ebb_capsule::Restored { capsule, account, notes: saved } = restored.map_err(Error::from)?;
    // SAFETY: the capsule is the draft's copy, which nobody else has. Its workers are waiting for work.
    let (runtime, session) = unsafe {
        saved.seed.set(seed::clock());
        let runtime = Arc::new(Runtime::from_parts(capsule, saved.runtime));
        let session = Session::of_runtime(&runtime, ptr::with_exposed_provenance_mut(saved.session));
        (runtime, session)
    };
    runtime.set_log_level(log_level)?;
    Ok(Restored { session, account, runtime, notes: saved.notes })
}
