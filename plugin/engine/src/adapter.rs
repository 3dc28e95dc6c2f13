//! Loading LoRA adapters.

use crate::engine::Engine;
use crate::error::{Error, Result, Status};
use crate::operation::Caller;
use crate::{bail, error};
use ebb_capsule::Purpose;
use ebb_ffi::EBB_STRING;
use ebb_ort::{Adapter, Code, Layout};
use ebb_weights::{Source, adapter};

/// Reads an adapter into the engine's own memory, within its limit.
pub fn load_adapter(caller: Caller, engine: &Engine, source: &Source) -> Result<Adapter> {
    /// A FlatBuffer's limit.
    const LARGEST: u64 = i32::MAX as u64;
    if source.size() > LARGEST {
        bail!(InvalidModel, "it is larger than the format's limit of 2 GiB");
    }
    let unreadable = |cause| Error::io("cannot read it", cause);
    let parse = |bytes: &[u8]| {
        // A string would be taken for the runtime's own object.
        adapter::check(bytes, |dtype, shape| Layout { dtype, shape }.size().filter(|_| dtype != EBB_STRING))?;
        let refused = |error: ebb_ort::Error| Error::new(Status::InvalidModel, error.message);
        Adapter::from_bytes(&engine.runtime, bytes).map_err(refused)
    };
    let read = || match source.in_memory() {
        Some(bytes) => parse(bytes),
        None => {
            let read =
                |bytes: &mut [u8]| source.read_at(0, bytes).map_err(unreadable).and_then(|()| parse(bytes));
            let parsed = engine.capsule().with_buffer(source.size() as usize, read);
            parsed.unwrap_or_else(|| Err(error!(OutOfMemory, "no memory to read it")))
        }
    };
    let operation = engine.operations.begin(caller, Code::RuntimeOnly, None)?;
    let adapter = engine.capsule().charge(caller.context, None, Purpose::Lasting, &operation, read);
    engine.capsule().trim(&[Purpose::Lasting]);
    operation.check()?;
    adapter
}
