//! One cycle of plain ONNX Runtime, as a careful host writes it: dlopen, run, release everything, dlclose.
//!
//! A failure ends the worker, so only the path that succeeds releases what it made.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, null, null_mut};

use ebb_host::{DynTensor, OwnedValue};
use ort_sys::{ONNXTensorElementDataType as Element, *};

use super::job::Job;
use super::library::{explain, open};
use super::protocol::Phase;
use super::recorder::Recorder;
use crate::error::{Cause, Failure, Result};

/// The oldest table with all that is called here. Later entries of `OrtApi` are never read.
const API_VERSION: u32 = 17;

/// Calls an entry of the table. With `=> _`, adds a last argument for the result, and returns that.
macro_rules! call {
    ($api:ident.$entry:ident($($argument:expr),*) => _) => {{
        let mut made = null_mut();
        call!($api.$entry($($argument,)* &mut made)).map(|()| made)
    }};
    ($api:ident.$entry:ident($($argument:expr),*)) => {
        check($api, ((*$api).$entry)($($argument),*))
    };
}

pub struct Plain<'a> {
    runtime: PathBuf,
    model: CString,
    threads: i32,
    /// Whether to follow the usual advice: turn the runtime's arena off, and call `malloc_trim` at the end.
    trimmed: bool,
    inputs: Vec<(CString, &'a OwnedValue)>,
    outputs: Vec<CString>,
}

impl<'a> Plain<'a> {
    pub fn new(job: &Job, model: &Path, inputs: &'a [(String, OwnedValue)], trimmed: bool) -> Result<Self> {
        let text = |bytes: &[u8]| CString::new(bytes).map_err(Failure::input);
        Ok(Self {
            runtime: job.runtime(),
            model: text(model.as_os_str().as_bytes())?,
            threads: job.threads as i32,
            trimmed,
            inputs: inputs
                .iter()
                .map(|(name, value)| Ok((text(name.as_bytes())?, value)))
                .collect::<Result<_>>()?,
            outputs: job.outputs.iter().map(|name| text(name.as_bytes())).collect::<Result<_>>()?,
        })
    }

    pub fn cycle(&self, recorder: &Recorder) -> Result<()> {
        let library = recorder.phase(Phase::Open, || open(&self.runtime))?;
        // SAFETY: this follows the runtime's C API. The plugin has accepted the library, so it has this table.
        // Each object is released once, after its last use and before the library is closed.
        unsafe {
            let base = library.get::<unsafe extern "C" fn() -> *const OrtApiBase>(c"OrtGetApiBase");
            let api = ((*base.map_err(explain)?()).GetApi)(API_VERSION);
            let level = OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR;
            let env =
                recorder.phase(Phase::Start, || call!(api.CreateEnv(level, c"leakcheck".as_ptr()) => _))?;
            let session = recorder.phase(Phase::Load, || {
                let options = call!(api.CreateSessionOptions() => _)?;
                call!(api.SetIntraOpNumThreads(options, self.threads))?;
                if self.trimmed {
                    call!(api.DisableCpuMemArena(options))?;
                }
                let session = call!(api.CreateSession(env, self.model.as_ptr(), options) => _);
                ((*api).ReleaseSessionOptions)(options);
                session
            })?;
            let results = recorder.phase(Phase::Run, || self.run(api, session))?;
            recorder.phase(Phase::Release, || {
                release(api, results);
                ((*api).ReleaseSession)(session);
                Ok(())
            })?;
            recorder.phase(Phase::Shutdown, || {
                ((*api).ReleaseEnv)(env);
                Ok(())
            })?;
        }
        recorder.phase(Phase::Unload, || {
            library.close().map_err(explain)?;
            if self.trimmed {
                // SAFETY: it has no preconditions.
                unsafe { libc::malloc_trim(0) };
            }
            Ok(())
        })
    }

    /// # Safety
    /// `api` is the table of an open runtime, and `session` a live session of it.
    unsafe fn run(&self, api: *const OrtApi, session: *mut OrtSession) -> Result<Vec<*mut OrtValue>> {
        let input_names: Vec<_> = self.inputs.iter().map(|(name, _)| name.as_ptr()).collect();
        let output_names: Vec<_> = self.outputs.iter().map(|name| name.as_ptr()).collect();
        let mut results = vec![null_mut(); output_names.len()];
        // SAFETY: by this function's contract, and each array has the length that is passed with it.
        unsafe {
            let values =
                self.inputs.iter().map(|(_, value)| create(api, value)).collect::<Result<Vec<_>>>()?;
            let (names, wanted) = (input_names.as_ptr(), output_names.as_ptr());
            let (given, count) = (values.as_ptr().cast(), values.len());
            call!(api.Run(
                session,
                null(),
                names,
                given,
                count,
                wanted,
                results.len(),
                results.as_mut_ptr()
            ))?;
            release(api, values);
        }
        Ok(results)
    }
}

/// # Safety
/// `api` is the table of an open runtime, and `value` outlives the result.
unsafe fn create(api: *const OrtApi, value: &OwnedValue) -> Result<*mut OrtValue> {
    // SAFETY: by this function's contract. A container shares or copies its parts, so ours can be released.
    unsafe {
        let (parts, kind) = match value {
            OwnedValue::Tensor(tensor) => return create_tensor(api, tensor),
            OwnedValue::Map { keys, values } => {
                (vec![create_tensor(api, keys)?, create_tensor(api, values)?], ONNXType::ONNX_TYPE_MAP)
            }
            OwnedValue::Sequence(items) => (
                items.iter().map(|item| create(api, item)).collect::<Result<_>>()?,
                ONNXType::ONNX_TYPE_SEQUENCE,
            ),
            _ => return Err(unsupported("an empty optional inside a sequence")),
        };
        let container = call!(api.CreateValue(parts.as_ptr().cast(), parts.len(), kind) => _);
        release(api, parts);
        container
    }
}

/// # Safety
/// As for [`create`].
unsafe fn create_tensor(api: *const OrtApi, tensor: &DynTensor) -> Result<*mut OrtValue> {
    // Past this type, the runtime's numbers differ from ONNX's.
    if tensor.dtype().code() > Element::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 as i32 {
        return Err(unsupported(format_args!("{} inputs", tensor.dtype())));
    }
    let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
    let (sizes, rank) = (shape.as_ptr(), shape.len());
    // SAFETY: by this function's contract. The enum has every number up to the one checked above, the runtime
    // only reads an input, and a string's buffer has the length that was asked for.
    unsafe {
        let element = std::mem::transmute::<i32, Element>(tensor.dtype().code());
        if let Some(bytes) = tensor.bytes() {
            let (allocator, place) = (OrtAllocatorType::OrtDeviceAllocator, OrtMemType::OrtMemTypeDefault);
            let memory = call!(api.CreateCpuMemoryInfo(allocator, place) => _)?;
            let data = bytes.as_ptr().cast_mut().cast();
            let value = call!(api.CreateTensorWithDataAsOrtValue(memory, data, bytes.len(), sizes, rank, element) => _);
            ((*api).ReleaseMemoryInfo)(memory);
            return value;
        }
        let allocator = call!(api.GetAllocatorWithDefaultOptions() => _)?;
        let value = call!(api.CreateTensorAsOrtValue(allocator, sizes, rank, element) => _)?;
        for (index, string) in tensor.strings().into_iter().flatten().enumerate() {
            let buffer = call!(api.GetResizedStringTensorElementBuffer(value, index, string.len()) => _)?;
            ptr::copy_nonoverlapping(string.as_ptr(), buffer.cast(), string.len());
        }
        Ok(value)
    }
}

/// # Safety
/// `api` is the table of an open runtime, and the values are live ones of it.
unsafe fn release(api: *const OrtApi, values: Vec<*mut OrtValue>) {
    for value in values {
        // SAFETY: by this function's contract.
        unsafe { ((*api).ReleaseValue)(value) };
    }
}

/// # Safety
/// `api` is the table of an open runtime, and `status` has just come from it.
unsafe fn check(api: *const OrtApi, status: OrtStatusPtr) -> Result<()> {
    if status.0.is_null() {
        return Ok(());
    }
    // SAFETY: by this function's contract, and the message is NUL-terminated.
    let message = unsafe { CStr::from_ptr(((*api).GetErrorMessage)(status.0)) };
    Err(Failure::new(Cause::RunFailed, message.to_string_lossy()).within("plain ONNX Runtime"))
}

fn unsupported(what: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::Unsupported, format!("--compare cannot give {what} to plain ONNX Runtime"))
}
