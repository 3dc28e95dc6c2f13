//! The few calls of ONNX Runtime's C API that the comparison needs. Each object is released when it is
//! dropped, and borrows what must outlive it.

use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::ptr::{self, null, null_mut};

use ebb_cli::error::{Cause, Failure, Result};
use ebb_host::{DynTensor, OwnedValue};
use libloading::os::unix::Library;
use ort_sys::{ONNXTensorElementDataType as Element, *};

use super::library::explain;

/// The oldest table with all that is called here. Later entries of `OrtApi` are never read.
const API_VERSION: u32 = 17;

/// Calls an entry of the table that gives a status. With `=> Release`, it adds a last argument for the object
/// that the entry makes, and gives that with the entry that releases it.
macro_rules! call {
    ($api:ident.$entry:ident($($argument:expr),*) => $release:ident) => {{
        let mut pointer = null_mut();
        let release = (*$api.table).$release;
        call!($api.$entry($($argument,)* &mut pointer)).map(|()| Owned { pointer, release, api: $api })
    }};
    ($api:ident.$entry:ident($($argument:expr),*)) => {
        $api.check(((*$api.table).$entry)($($argument),*))
    };
}

/// The table of a runtime that stays open for `'a`.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    table: *const OrtApi,
    library: PhantomData<&'a Library>,
}

/// A live object of the runtime.
pub struct Owned<'a, T> {
    pointer: *mut T,
    release: unsafe extern "system" fn(*mut T),
    api: Api<'a>,
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the runtime is open, the object is ours alone, and this is the entry that releases its type.
        unsafe { (self.release)(self.pointer) };
    }
}

/// Whether a session keeps freed tensors in the runtime's arena.
#[derive(Clone, Copy, PartialEq)]
pub enum Arena {
    On,
    Off,
}

impl<'a> Api<'a> {
    /// # Safety
    /// The library is an ONNX Runtime that has the table of [`API_VERSION`].
    pub unsafe fn new(library: &'a Library) -> Result<Self> {
        type GetApiBase = unsafe extern "C" fn() -> *const OrtApiBase;
        // SAFETY: ONNX Runtime exports the function with this type.
        let get_base = unsafe { library.get::<GetApiBase>(c"OrtGetApiBase") }.map_err(explain)?;
        // SAFETY: the function gives a static table, whose `GetApi` takes any number.
        let table = unsafe { ((*get_base()).GetApi)(API_VERSION) };
        Ok(Self { table, library: PhantomData })
    }

    pub fn create_env(self) -> Result<Owned<'a, OrtEnv>> {
        let level = OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR;
        // SAFETY: the name is terminated.
        unsafe { call!(self.CreateEnv(level, c"leakcheck".as_ptr()) => ReleaseEnv) }
    }

    /// The result may point into `value`.
    fn create_value(self, value: &'a OwnedValue) -> Result<Owned<'a, OrtValue>> {
        let (parts, kind) = match value {
            OwnedValue::Tensor(tensor) => return self.create_tensor(tensor),
            OwnedValue::Map { keys, values } => {
                (vec![self.create_tensor(keys)?, self.create_tensor(values)?], ONNXType::ONNX_TYPE_MAP)
            }
            OwnedValue::Sequence(items) => (
                items.iter().map(|item| self.create_value(item)).collect::<Result<_>>()?,
                ONNXType::ONNX_TYPE_SEQUENCE,
            ),
            _ => return Err(unsupported("an empty optional inside a sequence")),
        };
        let pointers = pointers(&parts);
        // SAFETY: the array holds that many live values. A container shares or copies them, so ours may then
        // drop.
        unsafe { call!(self.CreateValue(pointers.as_ptr(), pointers.len(), kind) => ReleaseValue) }
    }

    fn create_tensor(self, tensor: &'a DynTensor) -> Result<Owned<'a, OrtValue>> {
        // Past this type, the runtime's numbers differ from ONNX's.
        if tensor.dtype().code() > Element::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 as i32 {
            return Err(unsupported(format_args!("{} inputs", tensor.dtype())));
        }
        // SAFETY: the enum has every number up to the one just checked.
        let element = unsafe { std::mem::transmute::<i32, Element>(tensor.dtype().code()) };
        let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        match tensor.bytes() {
            Some(bytes) => self.wrap_bytes(element, &shape, bytes),
            None => self.copy_strings(&shape, tensor.strings().into_iter().flatten()),
        }
    }

    fn wrap_bytes(self, element: Element, shape: &[i64], bytes: &'a [u8]) -> Result<Owned<'a, OrtValue>> {
        let allocator = OrtAllocatorType::OrtDeviceAllocator;
        // SAFETY: it takes only these two constants.
        let memory = unsafe {
            call!(self.CreateCpuMemoryInfo(allocator, OrtMemType::OrtMemTypeDefault) => ReleaseMemoryInfo)
        }?;
        let data = bytes.as_ptr().cast_mut().cast();
        // SAFETY: both arrays have the stated lengths. The bytes outlive the value, and as an input it is
        // only read.
        unsafe {
            call!(self.CreateTensorWithDataAsOrtValue(
                memory.pointer, data, bytes.len(), shape.as_ptr(), shape.len(), element
            ) => ReleaseValue)
        }
    }

    fn copy_strings<'s>(
        self,
        shape: &[i64],
        strings: impl Iterator<Item = &'s [u8]>,
    ) -> Result<Owned<'a, OrtValue>> {
        let element = Element::ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
        let mut allocator = null_mut();
        // SAFETY: it writes one pointer, to an allocator that stays the runtime's own.
        unsafe { call!(self.GetAllocatorWithDefaultOptions(&mut allocator)) }?;
        // SAFETY: the allocator is live, and the shape has the stated length.
        let value = unsafe {
            call!(self.CreateTensorAsOrtValue(allocator, shape.as_ptr(), shape.len(), element) => ReleaseValue)
        }?;
        for (index, string) in strings.enumerate() {
            let mut buffer = null_mut();
            // SAFETY: the value is a live tensor of strings, and the runtime checks the index.
            unsafe {
                call!(self.GetResizedStringTensorElementBuffer(
                    value.pointer,
                    index,
                    string.len(),
                    &mut buffer
                ))
            }?;
            // SAFETY: the runtime has just made the buffer this long.
            unsafe { ptr::copy_nonoverlapping(string.as_ptr(), buffer.cast(), string.len()) };
        }
        Ok(value)
    }

    /// A failure ends the worker, so its status is not released.
    ///
    /// # Safety
    /// `status` has just come from this runtime.
    unsafe fn check(self, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        // SAFETY: the status is live, and its message is terminated text.
        let message = unsafe { CStr::from_ptr(((*self.table).GetErrorMessage)(status.0)) };
        Err(Failure::new(Cause::RunFailed, message.to_string_lossy()).within("plain ONNX Runtime"))
    }
}

impl Owned<'_, OrtEnv> {
    pub fn create_session(&self, model: &CStr, threads: i32, arena: Arena) -> Result<Owned<'_, OrtSession>> {
        let api = self.api;
        // SAFETY: it takes no argument but the place for its result.
        let options = unsafe { call!(api.CreateSessionOptions() => ReleaseSessionOptions) }?;
        // SAFETY: the options are live, and not shared.
        unsafe { call!(api.SetIntraOpNumThreads(options.pointer, threads)) }?;
        if arena == Arena::Off {
            // SAFETY: the options are live, and not shared.
            unsafe { call!(api.DisableCpuMemArena(options.pointer)) }?;
        }
        // SAFETY: the path is terminated, the options are live, and the session borrows the environment.
        unsafe { call!(api.CreateSession(self.pointer, model.as_ptr(), options.pointer) => ReleaseSession) }
    }
}

impl<'a> Owned<'a, OrtSession> {
    /// A result may share the memory of an input.
    pub fn run(
        &self,
        inputs: &[(CString, &'a OwnedValue)],
        outputs: &[CString],
    ) -> Result<Vec<Owned<'a, OrtValue>>> {
        let api = self.api;
        let input_names: Vec<_> = inputs.iter().map(|(name, _)| name.as_ptr()).collect();
        let output_names: Vec<_> = outputs.iter().map(|name| name.as_ptr()).collect();
        let values = inputs.iter().map(|(_, value)| api.create_value(value)).collect::<Result<Vec<_>>>()?;
        let given = pointers(&values);
        let mut results = vec![null_mut(); output_names.len()];
        // SAFETY: the session and the values are live, and each array has the length that is passed with it.
        unsafe {
            call!(api.Run(
                self.pointer,
                null(),
                input_names.as_ptr(),
                given.as_ptr(),
                given.len(),
                output_names.as_ptr(),
                results.len(),
                results.as_mut_ptr()
            ))
        }?;
        // SAFETY: the table is live, and has this entry.
        let release = unsafe { (*api.table).ReleaseValue };
        Ok(results.into_iter().map(|pointer| Owned { pointer, release, api }).collect())
    }
}

fn pointers(values: &[Owned<'_, OrtValue>]) -> Vec<*const OrtValue> {
    values.iter().map(|value| value.pointer.cast_const()).collect()
}

fn unsupported(what: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::Unsupported, format!("--compare cannot give {what} to plain ONNX Runtime"))
}
