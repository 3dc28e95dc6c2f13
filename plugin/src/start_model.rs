//! The entry point that starts an engine and loads a model, which is the one way to a snapshot.

use crate::arguments::{non_null, path, text};
use crate::engines::{self, start_engine};
use crate::entry::enter_for_handle;
use crate::handles::{self, Call, EngineObject, Served, is_isolated, with};
use crate::loads::{insert_model, load_with};
use crate::model_options::{ModelOptions, with_model_options};
use ebb_ffi::*;
use ebb_guest::Context;
use ebb_isolate::Isolated;
use engine::{Caller, Engine, Error, Gate, Leased, LogLine, Result, Source, StartOptions, Woken, bail};
use std::ffi::c_char;
use std::path::Path;
use std::ptr;
use std::sync::Arc;
use tracing::Level;

type GiveHandle = Box<dyn FnOnce(&Call) -> Result<u64>>;

/// What has come of asking for a snapshot.
enum Outcome {
    /// None was asked for, or the engine was running already.
    NotTried,
    /// The log has said why there is none.
    Without,
    /// A model has come with this engine.
    Woken { engine: *const (), give_handle: GiveHandle },
}

struct Request<'a> {
    context: &'a Context,
    file: &'a Path,
    options: &'a ModelOptions<'a>,
    outcome: Outcome,
}

impl Request<'_> {
    fn start(&mut self, start: &StartOptions) -> Result<Arc<dyn Leased>> {
        match (self.options.snapshot, start.is_isolated) {
            (false, _) => start_engine(self.context, start),
            // It is asked here, since a helper inherits the rights of this process but not the mark of them.
            (true, _) if ebb_sys::process::is_privileged() => {
                let message =
                    "starting without a snapshot: it is code, and the process is set-user-id or the like"
                        .into();
                start.log.add(LogLine { level: Level::WARN, target: module_path!(), message });
                self.outcome = Outcome::Without;
                start_engine(self.context, start)
            }
            (true, false) => self.wake::<Engine>(start),
            (true, true) => self.wake::<Isolated>(start),
        }
    }

    fn wake<E: Served>(&mut self, start: &StartOptions) -> Result<Arc<dyn Leased>> {
        let about_file =
            |error| Error::from(error).about(format_args!("cannot load {}", self.file.display()));
        let source = self.options.place(Source::open(self.file).map_err(about_file)?);
        // There is no handle yet by which anyone could shut the engine down.
        let caller = Caller { context: self.context, gate: &Gate::default() };
        let Woken { engine, model } = E::wake(caller, start, source, &self.options.load)?;
        self.outcome = model.map_or(Outcome::Without, |model| Outcome::Woken {
            engine: Arc::as_ptr(&engine).cast(),
            give_handle: Box::new(|call| insert_model::<E>(call, model)),
        });
        Ok(engine)
    }

    /// Gives the handle of the model, in the engine of `call`.
    fn finish(self, call: &Call, is_isolated: bool) -> Result<u64> {
        let mut options = self.options.clone();
        // Of several that start at once under one name, all get the first one's engine.
        let is_of_call = |engine| ptr::addr_eq(Arc::as_ptr(&call.tenant().leased()), engine);
        match self.outcome {
            Outcome::Woken { engine, give_handle } if is_of_call(engine) => return give_handle(call),
            Outcome::Without => options.snapshot = false,
            unused => drop(unused),
        }
        let load = if is_isolated { load_with::<Isolated> } else { load_with::<Engine> };
        load(call, &options, self.file.display(), &|| Ok(Source::open(self.file)?))
    }
}

pub unsafe extern "C" fn start_model(
    engine_options: *const ebb_engine_options,
    file: *const c_char,
    model_options: *const ebb_model_options,
    engine_out: *mut ebb_engine,
    model_out: *mut ebb_model,
    error: *mut ebb_error,
) -> ebb_status {
    let give_engine = |id| {
        if !engine_out.is_null() {
            // SAFETY: the caller gives room for the handle.
            unsafe { engine_out.write_unaligned(ebb_engine { id }) };
        }
    };
    let refuse_token = |id| match id {
        0 => Ok(None),
        _ => bail!(InvalidArgument, "start_model takes no token, since a token belongs to an engine"),
    };
    let work = |context: &Context| {
        non_null(engine_out, "engine")?;
        // SAFETY: the caller passes null or a C string.
        let file = path(unsafe { text(file, "path") }?);
        let start_and_load = |options: &ModelOptions| {
            let mut request = Request { context, file, options, outcome: Outcome::NotTried };
            // SAFETY: the caller passes null or options.
            let engine =
                unsafe { engines::open(context, engine_options, &mut |start| request.start(start)) }?;
            let model =
                with(context, engine, |call, _: &EngineObject| request.finish(call, is_isolated(engine)));
            model.inspect(|_| give_engine(engine)).inspect_err(|_| _ = handles::shut_down(context, engine))
        };
        // SAFETY: the caller passes null or options.
        unsafe { with_model_options(context, model_options, refuse_token, start_and_load) }
    };
    give_engine(0);
    // SAFETY: `ebb.h` forbids this on another thread of a child that was forked inside a call, until that has returned.
    unsafe { ebb_guest::restart_if_forked() };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(model_out, "model", error, work) }
}
