//! The entry points about regions.

use crate::arguments::non_null;
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, RegionObject, Served, with};
use ebb_ffi::*;
use engine::bail;
use std::ffi::c_void;
use std::sync::Arc;

pub unsafe extern "C" fn create_region<E: Served>(
    engine: ebb_engine,
    size: u64,
    out: *mut ebb_region,
    data: *mut *mut c_void,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, _: &EngineObject| {
        non_null(data, "data")?;
        if size == 0 {
            bail!(InvalidArgument, "size is 0, and a region needs at least one byte");
        }
        let (region, start) = call.engine::<E>().create_region(size as usize)?;
        let id = call.insert(Arc::new(RegionObject::<E>(region)))?;
        // SAFETY: it is not null, so the caller has given room for a pointer.
        unsafe { data.write_unaligned(start.cast()) };
        Ok(id)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "region", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn release_region<E: Served>(region: ebb_region, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<RegionObject<E>>(context, region.id)) }
}
