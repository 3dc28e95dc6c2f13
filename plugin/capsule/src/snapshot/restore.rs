//! Making a capsule of a snapshot.

use super::build::Build;
use super::contents::{Contents, Owner, SavedThread, ServedPart, Target};
use super::frozen::Frozen;
use super::image_file;
use super::linking::FromSaved;
use super::record::outside_addresses;
use super::site;
use super::stubs::Stubs;
use crate::capsule::{Account, Capsule, Options, link, new_state};
use crate::crt::{Console, Imports};
use crate::error::{Error, Result};
use crate::heap::{Fault, SubHeap};
use crate::ledger::{CountedMapping, Served};
use crate::loader::Image;
use crate::locals::DestructorFn;
use crate::profile::Profile;
use crate::state::State;
use crate::threads::{Routine, Worker};
use crate::workers;
use ebb_guest::Context;
use ebb_sys::memory::Protection;
use ebb_sys::thread::ThreadId;
use ebb_sys::{arch, process};
use serde::de::DeserializeOwned;
use std::ffi::c_void;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::{mem, ptr};

/// A capsule that is as its draft was when it was saved.
pub struct Restored<T> {
    /// Its threads are starting. Those that are not the account's are resident.
    pub capsule: Arc<Capsule>,
    /// The one that was saved.
    pub account: Account,
    /// What the caller has saved with it.
    pub notes: T,
}

/// Maps the snapshot in `file`. It finds the libraries as [`Capsule::open`] would, and fails unless they are the same
/// builds. The account gets `limit`.
///
/// # Safety
/// As for that. The file is as [`Draft::save`](super::Draft::save) has left it, with this profile and notes of this
/// type, and `files` have what they had then. None of them changes while the capsule lives.
pub unsafe fn restore<T: DeserializeOwned>(
    context: &Context,
    library: &Path,
    profile: &'static Profile,
    options: Options,
    (file, files): (&File, &[&File]),
    limit: usize,
) -> Result<Restored<T>> {
    let (contents, notes): (Contents, T) = image_file::read(file)?;
    if let Some(name) = contents.variables.iter().find(|name| process::has_variable(name)) {
        return Err(Error::unusable(format!(
            "the variable {name:?} is set, which the library reads as it starts"
        )));
    }
    let stubs = Stubs::map(contents.stubs, image_file::stubs_in(file))?;
    let state = Arc::new(new_state(context, profile, &options)?);
    let console = Console::open(&state.log)?;
    let mut linking = FromSaved { contents: &contents, file, placed: 0 };
    // SAFETY: the state is new, and the caller vouches for the code.
    unsafe { link(context, &state, library, &Imports::new(&state, Some(&console)), &mut linking) }?;
    if !Build::of_libc(state.images.first()).iter().map(|build| &build.id).eq(&contents.libc) {
        return Err(Error::outdated("it was made with another build of the C library"));
    }
    let account = state.heap.take_sub_heap(context, limit, Fault::default())?;
    let owners = [state.heap.base().clone(), account.clone()];
    if contents.has_optional_registers && !arch::request_optional_registers() {
        return Err(Error::unusable("the system refuses this process the registers that it uses"));
    }
    // They get ready while the rest is done. After a failure they are joined first, being declared after what they use.
    let start = |thread: &SavedThread| {
        let started = workers::start(
            context,
            &state,
            &owners[thread.owner as usize],
            workers::NAME,
            thread.least_stack,
        );
        started.map_err(Error::while_trying("cannot start its threads"))
    };
    let workers: Vec<_> = contents.threads.iter().map(start).collect::<Result<_>>()?;

    let stubs = point_stubs(stubs, &contents.targets, state.images.first())?;

    let heap = Frozen::map(&contents.heap, file, owners.clone(), stubs)?;
    state.heap.adopt(Arc::new(heap), [0, 1].map(|owner| (&*owners[owner], contents.heap.live[owner])));
    map_served_files(&contents, files, &state, &account)?;
    // Nothing fails from here on, so none of the library's code runs unless the caller gets the capsule.
    // SAFETY: the pages are those of the draft, of the same libraries, and nothing is using them.
    unsafe { reconnect(&contents, &state, &console) };
    let capsule = Arc::new(Capsule::new(state, Some(console)));
    // SAFETY: the library is as it was when it asked for these threads.
    unsafe { release_threads(&contents.threads, workers, &capsule.state) };
    Ok(Restored { account: Account { sub_heap: account, capsule: capsule.clone() }, capsule, notes })
}

fn point_stubs(stubs: Stubs, targets: &[Target], image: &Image) -> Result<Stubs> {
    for (number, target) in targets.iter().enumerate() {
        // SAFETY: the stubs are not sealed yet, and nobody else has them.
        unsafe { stubs.point(number, target.find(image)?) };
    }
    stubs.seal().map(|()| stubs)
}

fn map_served_files(
    contents: &Contents,
    given: &[&File],
    state: &State,
    account: &Arc<SubHeap>,
) -> Result<()> {
    let mut mappings = Vec::new();
    for saved in &contents.files {
        let file = given.get(saved.index).ok_or_else(|| Error::outdated("a file that it maps is missing"))?;
        mappings.push(Arc::new(site::map(
            saved.address,
            saved.len,
            Protection::READ_WRITE,
            Some((file, 0)),
        )?));
    }
    for part in &contents.served {
        match *part {
            ServedPart::Mapped { address, len, file } => {
                let counted = CountedMapping::new(mappings[file].clone(), len, account);
                state.ledger.add_served(address, Served::Mapped(counted));
            }
            ServedPart::Copied { address } => state.ledger.add_served(address, Served::Copied),
        }
    }
    Ok(())
}

/// Gives the library this process's addresses, and its keys.
///
/// # Safety
/// `state` has the pages that `contents` are of, and nothing is using them.
unsafe fn reconnect(contents: &Contents, state: &State, console: &Console) {
    let addresses = outside_addresses(console);
    for word in &contents.outside_words {
        // SAFETY: the word is in the heap, or among a module's variables outside its sealed pages.
        unsafe { ptr::with_exposed_provenance_mut::<usize>(word.address).write(addresses[word.index]) };
    }
    for key in &contents.keys {
        // SAFETY: it is the address of such a function at the site.
        state.locals.create_key(key.map(|address| unsafe { mem::transmute::<usize, DestructorFn>(address) }));
    }
    // SAFETY: the draft's modules were constructed, and these have their variables.
    unsafe { state.images.first().assume_constructed() };
}

/// Gives each worker the job of the thread that it stands for.
///
/// # Safety
/// The library of `state` has asked for `threads`, and they have not run.
unsafe fn release_threads(threads: &[SavedThread], workers: Vec<Worker>, state: &State) {
    type Function = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
    for (thread, worker) in threads.iter().zip(&workers) {
        // SAFETY: the library keeps the id there, and none of its threads runs yet.
        unsafe { ptr::with_exposed_provenance_mut::<ThreadId>(thread.id_place).write(worker.id()) };
    }
    for (thread, mut worker) in threads.iter().zip(workers) {
        // SAFETY: the library gave this function and this argument to `pthread_create`, and this is their only job.
        let job = unsafe {
            let function = mem::transmute::<usize, Function>(thread.function);
            Routine { function, argument: ptr::with_exposed_provenance_mut(thread.argument) }.into_job()
        };
        worker.is_resident = thread.owner == Owner::Capsule;
        state.threads.add_with_job(worker, job);
    }
}
