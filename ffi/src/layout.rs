//! The frozen description of ABI 1, which a Rust host compares with the plugin's at load.
//!
//! abi_stable rejects a struct that has grown, so only the types that can never grow are described.
//! `struct_size` negotiates the table, the options and the reports. It also rejects another major version of
//! this crate, so `ebb-ffi` stays at 1.x for as long as `EBB_ABI_VERSION` is 1.

use crate::*;
use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;

/// Never change this struct, nor any type that it names.
#[repr(C)]
#[derive(StableAbi)]
struct Abi1 {
    error: ebb_error,
    engine: ebb_engine,
    model: ebb_model,
    result: ebb_result,
    token: ebb_token,
    bytes: ebb_bytes,
    input: ebb_input,
    output: ebb_output,
    pair: ebb_pair,
    number: ebb_number,
    module: ebb_module,
    port: ebb_port,
}

/// What `ebb_api::layout` points to.
pub const ABI_1: &TypeLayout = Abi1::LAYOUT;
