//! The C ABI of Ebb, an ONNX inference plugin that unloads without a trace.
//!
//! `include/ebb.h` is generated from this crate and opens with the rules for the whole ABI.
//! Rust programs normally use `ebb-host` instead.
#![no_std]
#![allow(non_camel_case_types)]

mod api;
#[cfg(feature = "layout")]
pub mod layout;
mod options;
mod reports;
mod status;
mod values;

pub use api::*;
pub use options::*;
pub use reports::*;
pub use status::*;
pub use values::*;

/// Gives each plain C struct its all-zero value, which the ABI reads as "default".
macro_rules! zero_default {
    ($($plain:ty),*; sized $($sized:ty),*) => {
        $(impl Default for $plain {
            fn default() -> Self {
                // SAFETY: every field is an integer, a raw pointer or an optional function.
                unsafe { core::mem::zeroed() }
            }
        })*
        $(impl Default for $sized {
            fn default() -> Self {
                // SAFETY: every field is an integer, a raw pointer or an optional function.
                Self { struct_size: size_of::<Self>() as u32, ..unsafe { core::mem::zeroed() } }
            }
        })*
    };
}

zero_default!(
    ebb_error, ebb_bytes, ebb_tensor, ebb_buffer, ebb_input, ebb_output;
    sized ebb_engine_options, ebb_model_options, ebb_run_options, ebb_bind_options, ebb_memory, ebb_engine_info,
    ebb_model_info, ebb_value_info, ebb_runtime_location, ebb_log_event, ebb_progress, ebb_cache_entry
);
