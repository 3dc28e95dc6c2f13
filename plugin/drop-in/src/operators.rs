//! Custom operators. The runtime gets a proxy of each, so that their exceptions reach it,
//! and so that they see the same table as the rest of the host.
//!
//! The runtime calls the `C-unwind` functions here, and exceptions pass through them. So they must have nothing to
//! drop, and leave allocating to functions that cannot unwind.

use crate::proxies::{self, Proxy, call_or_throw, field};
use crate::tables;
use crate::thunks::{Call, SUCCESS, Word};
use ort_sys::OrtCustomOp;
use std::ptr;

const CREATE: usize = field!(OrtCustomOp, CreateKernel);
const CREATE_V2: usize = field!(OrtCustomOp, CreateKernelV2);
const COMPUTE: usize = field!(OrtCustomOp, KernelCompute);
const COMPUTE_V2: usize = field!(OrtCustomOp, KernelComputeV2);
const DESTROY: usize = field!(OrtCustomOp, KernelDestroy);
/// The functions after this one take no operator, and only describe its memory.
const LAST_METHOD: usize = field!(OrtCustomOp, GetEndVersion);
const _: () = assert!(LAST_METHOD <= proxies::MOST_METHODS);

/// The struct that the host was compiled with ends there.
fn last_field(version: u32) -> usize {
    match version {
        ..8 => DESTROY,
        8..13 => field!(OrtCustomOp, GetOutputCharacteristic),
        13 => field!(OrtCustomOp, GetInputMemoryType),
        14..16 => field!(OrtCustomOp, GetVariadicOutputHomogeneity),
        16 => COMPUTE_V2,
        17 => LAST_METHOD,
        _ => field!(OrtCustomOp, ReleaseAliasMap),
    }
}

pub unsafe fn add_to_domain(call: &Call) -> Word {
    let replace = |field, function| match field {
        CREATE => create as *const () as Word,
        CREATE_V2 => create_v2 as *const () as Word,
        COMPUTE => compute::<COMPUTE> as *const () as Word,
        COMPUTE_V2 => compute::<COMPUTE_V2> as *const () as Word,
        DESTROY => destroy as *const () as Word,
        ..=LAST_METHOD => proxies::method_of_host(field),
        _ => function,
    };
    let operator = call.word(1);
    // SAFETY: the second argument is null or an operator, which has the fields of its version.
    unsafe {
        if operator == 0 {
            return call.forward();
        }
        let proxy = Proxy::of(operator, last_field(proxies::version_of(operator)), replace);
        call.forward_with(&[(1, proxy.keep())])
    }
}

/// What the runtime has in place of the host's kernel. A kernel's functions are not told its operator.
struct Kernel {
    operator: &'static Proxy,
    of_host: Word,
}

#[inline(never)]
extern "C" fn new_kernel(operator: &'static Proxy, of_host: Word) -> *mut Kernel {
    Box::into_raw(Box::new(Kernel { operator, of_host }))
}

/// # Safety
/// `kernel` is from [`new_kernel`], and is not used again.
#[inline(never)]
unsafe extern "C" fn free_kernel(kernel: *mut Kernel) {
    // SAFETY: the box is freed once.
    drop(unsafe { Box::from_raw(kernel) });
}

#[inline(never)]
extern "C" fn table_for_host(original: Word) -> Word {
    tables::as_the_host_knows(original)
}

unsafe extern "C-unwind" fn create(operator: &'static Proxy, table: Word, info: Word) -> *mut Kernel {
    let arguments = [operator.original, table_for_host(table), info, 0];
    // SAFETY: the runtime passes the proxy that it found this in, and the arguments of the original's function.
    new_kernel(operator, unsafe { call_or_throw(operator.original_functions[CREATE], arguments) })
}

unsafe extern "C-unwind" fn create_v2(
    operator: &'static Proxy,
    table: Word,
    info: Word,
    out: *mut *mut Kernel,
) -> Word {
    let mut of_host = 0;
    let arguments = [operator.original, table_for_host(table), info, (&raw mut of_host).expose_provenance()];
    // SAFETY: the runtime passes the proxy that it found this in, and the arguments of the original's function.
    unsafe {
        let status = call_or_throw(operator.original_functions[CREATE_V2], arguments);
        if status == SUCCESS {
            out.write(new_kernel(operator, of_host));
        }
        status
    }
}

unsafe extern "C-unwind" fn compute<const FIELD: usize>(kernel: &Kernel, context: Word) -> Word {
    // SAFETY: the function takes the host's kernel and the context.
    unsafe { call_or_throw(kernel.operator.original_functions[FIELD], [kernel.of_host, context, 0, 0]) }
}

unsafe extern "C-unwind" fn destroy(kernel: *mut Kernel) {
    // SAFETY: the runtime destroys each kernel that was made once, and the function takes the host's kernel.
    unsafe {
        let Kernel { operator, of_host } = *kernel;
        free_kernel(kernel);
        call_or_throw(operator.original_functions[DESTROY], [of_host, 0, 0, 0]);
    }
}

/// The body of a kernel's loop is the host's code too.
pub unsafe fn parallel_for(call: &Call) -> Word {
    unsafe extern "C-unwind" fn step(&[function, data]: &[Word; 2], index: usize) {
        // SAFETY: the host has given this function and this data for the runtime to call with each index.
        unsafe { call_or_throw(function, [data, index, 0, 0]) };
    }
    const FUNCTION: usize = 1;
    const DATA: usize = 4;
    let body = [call.word(FUNCTION), call.word(DATA)];
    let changes = [(FUNCTION, step as *const () as Word), (DATA, ptr::from_ref(&body).expose_provenance())];
    // SAFETY: `step` takes the body, which outlives the loop. A null function is the runtime's to refuse.
    unsafe { if body[0] == 0 { call.forward() } else { call.forward_with(&changes) } }
}
