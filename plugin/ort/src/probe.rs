//! A tiny model whose one operator is Ebb's own. It makes the runtime run parallel loops and allocate a tensor, so
//! that `internals` can watch. Its worker is never started, and the calling thread does the whole of each loop.

use crate::api::Api;
use crate::error::Result;
use ort_sys::{
    GraphOptimizationLevel, ONNXTensorElementDataType, OrtApi, OrtCustomOp,
    OrtCustomOpInputOutputCharacteristic, OrtCustomThreadHandle, OrtEnv, OrtKernelContext, OrtKernelInfo,
    OrtLoggingLevel, OrtThreadWorkerFn,
};
use std::ffi::{CStr, c_char, c_void};
use std::{mem, ptr};

/// The runtime never forgets a domain, and lists each in every model that it saves. So this is one that it has anyway.
const DOMAIN: &CStr = c"com.microsoft";

/// `g () => (float y) { y = com.microsoft.EbbProbe () }`, at IR version 8.
const MODEL: &[u8] = b"\x08\x08\
    \x3a\x2c\
        \x0a\x1c\x12\x01y\x22\x08EbbProbe\x3a\x0dcom.microsoft\
        \x12\x01g\
        \x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01\
    \x42\x11\x0a\x0dcom.microsoft\x10\x01";

/// A byte that only happens to change with a loop is unlikely to do so this often.
const LOOPS: usize = 3;

/// The operator, which is its own kernel too.
#[repr(C)]
pub struct Probe<'a> {
    operator: OrtCustomOp,
    api: Api<'a>,
    observer: &'a dyn Fn(bool),
}

impl<'a> Probe<'a> {
    /// In bytes. Nothing else that a run allocates is as large.
    pub const OUTPUT_SIZE: usize = 32 << 10;

    /// A run calls `observer` with true inside each loop, and with false after it.
    pub fn new(api: Api<'a>, observer: &'a dyn Fn(bool)) -> Self {
        Self { operator: operator(), api, observer }
    }

    /// Loads the model, and gives `work` a function that runs it.
    ///
    /// # Safety
    /// `env` is of the probe's runtime.
    pub unsafe fn with_session<R>(
        &self,
        env: *mut OrtEnv,
        work: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<R>,
    ) -> Result<R> {
        let api = self.api;
        let quiet = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL as i32;
        // SAFETY: each call is given what an earlier one made, and the probe outlives all of it. The runtime
        // only reads the operator, and passes its address back.
        unsafe {
            let domain = own!(api, CreateCustomOpDomain(DOMAIN.as_ptr()), ReleaseCustomOpDomain)?;
            call!(api, CustomOpDomain_Add(domain.get(), ptr::from_ref(self).cast()))?;
            let options = own!(api, CreateSessionOptions(), ReleaseSessionOptions)?;
            let raw = options.get();
            call!(api, AddCustomOpDomain(raw, domain.get()))?;
            call!(api, DisableCpuMemArena(raw))?;
            call!(api, DisableMemPattern(raw))?;
            call!(api, SetSessionLogSeverityLevel(raw, quiet))?;
            call!(api, SetSessionGraphOptimizationLevel(raw, GraphOptimizationLevel::ORT_DISABLE_ALL))?;
            call!(api, SetIntraOpNumThreads(raw, 2))?;
            call!(api, SessionOptionsSetCustomCreateThreadFn(raw, Some(pretend_to_start)))?;
            call!(api, SessionOptionsSetCustomJoinThreadFn(raw, Some(pretend_to_join)))?;
            let session = own!(
                api,
                CreateSessionFromArray(env, MODEL.as_ptr().cast(), MODEL.len(), raw),
                ReleaseSession
            )?;
            let output = c"y".as_ptr();
            work(&|| {
                own!(
                    api,
                    Run(session.get(), ptr::null(), ptr::null(), ptr::null(), 0, &output, 1),
                    ReleaseValue
                )
                .map(drop)
            })
        }
    }
}

unsafe extern "system" fn compute(kernel: *mut c_void, context: *mut OrtKernelContext) {
    unsafe extern "C" fn step(probe: *mut c_void, index: usize) {
        if index == 0 {
            // SAFETY: `compute` passed the probe, and the only thread of the loop is its own.
            (unsafe { &*probe.cast::<Probe>() }.observer)(true);
        }
    }
    // SAFETY: `create_kernel` gave the probe's address.
    let probe = unsafe { &*kernel.cast::<Probe>() };
    // After a failure here the observer has seen no loop, or the run has no output.
    for _ in 0..LOOPS {
        // SAFETY: the context is this run's, and `step` is given the probe.
        let _ = unsafe { call!(probe.api, KernelContext_ParallelFor(context, step, 2, 0, kernel)) };
        (probe.observer)(false);
    }
    let count = (Probe::OUTPUT_SIZE / size_of::<f32>()) as i64;
    // SAFETY: the context is this run's, and the shape has one size.
    let _ = unsafe { get!(probe.api, KernelContext_GetOutput(context, 0, &count, 1)) };
}

fn operator() -> OrtCustomOp {
    type Operator = *const OrtCustomOp;
    extern "system" fn create_kernel(
        operator: Operator,
        _: *const OrtApi,
        _: *const OrtKernelInfo,
    ) -> *mut c_void {
        operator.cast_mut().cast()
    }
    extern "system" fn destroy_kernel(_: *mut c_void) {}
    extern "system" fn name(_: Operator) -> *const c_char {
        c"EbbProbe".as_ptr()
    }
    extern "system" fn provider(_: Operator) -> *const c_char {
        c"CPUExecutionProvider".as_ptr()
    }
    extern "system" fn count<const COUNT: usize>(_: Operator) -> usize {
        COUNT
    }
    extern "system" fn floats(_: Operator, _: usize) -> ONNXTensorElementDataType {
        ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
    }
    extern "system" fn required(_: Operator, _: usize) -> OrtCustomOpInputOutputCharacteristic {
        OrtCustomOpInputOutputCharacteristic::INPUT_OUTPUT_REQUIRED
    }
    OrtCustomOp {
        version: 8,
        CreateKernel: Some(create_kernel),
        KernelCompute: Some(compute),
        KernelDestroy: Some(destroy_kernel),
        GetName: Some(name),
        GetExecutionProviderType: Some(provider),
        GetInputTypeCount: Some(count::<0>),
        GetInputType: Some(floats),
        GetOutputTypeCount: Some(count::<1>),
        GetOutputType: Some(floats),
        GetInputCharacteristic: Some(required),
        GetOutputCharacteristic: Some(required),
        // SAFETY: the other fields are optional functions, which version 8 does not have.
        ..unsafe { mem::zeroed() }
    }
}

extern "C" fn pretend_to_start(
    _: *mut c_void,
    _: OrtThreadWorkerFn,
    _: *mut c_void,
) -> OrtCustomThreadHandle {
    ptr::dangling()
}

extern "C" fn pretend_to_join(_: OrtCustomThreadHandle) {}
