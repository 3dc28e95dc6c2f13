//! The entry points about cancel tokens.

use crate::directory::Directory;
use crate::entry::{Answer, enter, enter_for_handle, enter_from_anywhere};
use crate::handles::{self, Call, EngineObject, Listed, TokenObject, check_listed, with};
use ebb_ffi::*;
use engine::Token;
use std::sync::Arc;

static TOKENS: Directory<Listed<Arc<Token>>> = Directory::new();

pub unsafe extern "C" fn create_token(
    engine: ebb_engine,
    out: *mut ebb_token,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, _: &EngineObject| {
        let object = Arc::<TokenObject>::default();
        let id = call.insert(object.clone())?;
        TOKENS.list(
            &object.listing,
            id,
            Listed { object: object.token.clone(), tenant: call.tenant().clone() },
        );
        Ok(id)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "token", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn cancel(ebb_token { id }: ebb_token, error: *mut ebb_error) -> ebb_status {
    let cancel = |answer: Answer| {
        answer(
            TOKENS.with(id, |listed| check_listed::<TokenObject, _>(id, listed).map(|token| token.cancel())),
        )
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter_from_anywhere(error, cancel) }
}

pub unsafe extern "C" fn release_token(token: ebb_token, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<TokenObject>(context, token.id)) }
}
