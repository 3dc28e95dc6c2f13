//! The entries that work on an engine's objects. Each is written once for both types of engine, and its first argument,
//! a handle, tells which is meant.

use crate::handles::is_isolated;
use ebb_ffi::*;
use ebb_isolate::Isolated;
use engine::Engine;
use std::ffi::{c_char, c_int, c_void};

/// The last argument of each, the error, is left out.
macro_rules! routes {
    ($($module:ident::$entry:ident($handle:ident: $handle_type:ty $(, $argument:ident: $type:ty)*);)*) => {$(
        pub unsafe extern "C" fn $entry(
            $handle: $handle_type,
            $($argument: $type,)*
            error: *mut ebb_error,
        ) -> ebb_status {
            // SAFETY: the arguments are passed on as the caller gave them.
            unsafe {
                if is_isolated($handle.id) {
                    crate::$module::$entry::<Isolated>($handle, $($argument,)* error)
                } else {
                    crate::$module::$entry::<Engine>($handle, $($argument,)* error)
                }
            }
        }
    )*};
}

routes! {
    bindings::bind(model: ebb_model, inputs: *const ebb_input, count: usize, options: *const ebb_bind_options,
        binding: *mut ebb_binding);
    bindings::rebind(binding: ebb_binding, inputs: *const ebb_input, input_count: usize, outputs: *const ebb_output,
        output_count: usize);
    bindings::run_bound(binding: ebb_binding);
    bindings::wait(binding: ebb_binding);
    bindings::binding_descriptor(binding: ebb_binding, fd: *mut c_int);
    bindings::binding_result(binding: ebb_binding, result: *mut ebb_result);
    bindings::release_binding(binding: ebb_binding);
    engines::engine_memory(engine: ebb_engine, memory: *mut ebb_memory);
    engines::trim(engine: ebb_engine);
    engines::engine_info(engine: ebb_engine, info: *mut ebb_engine_info);
    engines::reset_engine_peak(engine: ebb_engine);
    loads::load_file(engine: ebb_engine, path: *const c_char, options: *const ebb_model_options, model: *mut
        ebb_model);
    loads::load_fd(engine: ebb_engine, fd: c_int, offset: u64, length: u64, options: *const ebb_model_options, model:
        *mut ebb_model);
    loads::load_bytes(engine: ebb_engine, bytes: *const c_void, size: usize, options: *const ebb_model_options, model:
        *mut ebb_model);
    loads::load_adapter_file(engine: ebb_engine, path: *const c_char, adapter: *mut ebb_adapter);
    loads::load_adapter_bytes(engine: ebb_engine, bytes: *const c_void, size: usize, adapter: *mut ebb_adapter);
    loads::release_adapter(adapter: ebb_adapter);
    models::release_model(model: ebb_model);
    models::run(model: ebb_model, inputs: *const ebb_input, count: usize, options: *const ebb_run_options, result:
        *mut ebb_result);
    models::model_memory(model: ebb_model, memory: *mut ebb_memory);
    models::model_info(model: ebb_model, info: *mut ebb_model_info);
    models::reset_model_peak(model: ebb_model);
    models::end_profiling(model: ebb_model, path: *mut c_char, capacity: usize);
    regions::create_region(engine: ebb_engine, size: u64, region: *mut ebb_region, data: *mut *mut c_void);
    regions::release_region(region: ebb_region);
    values::result_tensor(result: ebb_result, name: *const c_char, tensor: *mut ebb_tensor);
    values::release_result(result: ebb_result);
    values::result_value(result: ebb_result, name: *const c_char, value: *mut ebb_value);
    values::create_tensor(engine: ebb_engine, tensor: *const ebb_tensor, value: *mut ebb_value);
    values::create_sequence(engine: ebb_engine, dtype: i32, elements: *const ebb_value, count: usize, value: *mut
        ebb_value);
    values::create_map(engine: ebb_engine, keys: *const ebb_tensor, values: *const ebb_tensor, value: *mut ebb_value);
    values::value_info(value: ebb_value, info: *mut ebb_value_info);
    values::value_tensor(value: ebb_value, tensor: *mut ebb_tensor);
    values::value_element(value: ebb_value, index: u64, element: *mut ebb_value);
    values::release_value(value: ebb_value);
}
