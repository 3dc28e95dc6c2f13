//! Owning wrappers over ONNX Runtime's C API. Each keeps its runtime alive and enters the capsule itself, so
//! the layers above are safe whatever order they drop things in.

/// The function `$name` of the table. An older runtime's table is shorter than the struct, so no reference to
/// the whole is ever made. Needs `unsafe`.
macro_rules! api {
    ($runtime:expr, $name:ident) => {
        (&raw const (*$runtime.api).$name).read()
    };
}

/// Calls a function that returns a status. Needs `unsafe`.
macro_rules! call {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {
        $runtime.check(api!($runtime, $name)($($argument),*))
    };
}

/// The same, for one whose last argument receives the answer. Needs `unsafe`.
macro_rules! get {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer = std::mem::MaybeUninit::zeroed();
        call!($runtime, $name($($argument,)* answer.as_mut_ptr())).map(|()| answer.assume_init())
    }};
}

/// The same, for an answer that is an enum: a newer runtime may give a number that `ort-sys` does not know.
macro_rules! get_number {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer = 0i32;
        call!($runtime, $name($($argument,)* (&raw mut answer).cast())).map(|()| answer)
    }};
}

/// The same, for an object that is released with `$release` when the answer drops.
macro_rules! own {
    ($runtime:expr, $name:ident($($argument:expr),*), $release:ident) => {
        get!($runtime, $name($($argument),*)).map(|object| $crate::ort::Owned(object, api!($runtime, $release)))
    };
}

mod allocator;
mod run;
mod session;
mod signature;
mod tensor;
mod value;

pub use run::{Feed, Fetch, Runner};
pub use session::{Session, SessionOptions};
pub use signature::{Metadata, Port, Type};
pub use tensor::{Tensor, describe_tensor};
pub use value::Value;

use crate::capsule::{Capsule, Module};
use crate::error::{Error, Result, bail};
use allocator::Tensors;
use ebb_ffi::{EBB_INVALID_ARGUMENT, EBB_RUN_FAILED};
use ort_sys::{OrtAllocator, OrtApi, OrtApiBase, OrtEnv, OrtLoggingLevel, OrtMemoryInfo, OrtStatusPtr};
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;
use std::{mem, ptr};
use tracing::Level;

/// The symbol that makes a library ONNX Runtime.
pub const ENTRY: &str = "OrtGetApiBase";
const OLDEST: u32 = 20;
/// The newest table that `ort-sys` is built to describe.
const NEWEST: u32 = 24;

/// A list that is usually short enough to need no allocation.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;
type Shape = Few<i64>;

/// One private copy of ONNX Runtime.
pub struct Runtime {
    api: *const OrtApi,
    /// The minor version, which is also that of the newest table that it has.
    pub minor: u32,
    pub version: CString,
    env: *mut OrtEnv,
    allocator: *mut OrtAllocator,
    cpu: *const OrtMemoryInfo,
    pub capsule: Arc<Capsule>,
    tensors: Option<Box<Tensors>>,
}

// SAFETY: the table, the environment and the default allocator are all made to be shared between threads.
unsafe impl Send for Runtime {}
// SAFETY: as above.
unsafe impl Sync for Runtime {}

/// An object of the runtime that lives only while its maker is inside the capsule.
struct Owned<T>(*mut T, unsafe extern "system" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `own!` paired the object with its release function.
        unsafe { (self.1)(self.0) };
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy_text(text: *const c_char) -> CString {
    // SAFETY: the caller's promise.
    if text.is_null() { CString::default() } else { unsafe { CStr::from_ptr(text) }.into() }
}

unsafe extern "system" fn log(
    _: *mut c_void,
    severity: OrtLoggingLevel,
    _category: *const c_char,
    _id: *const c_char,
    _location: *const c_char,
    message: *const c_char,
) {
    if !crate::capsule::context::is_inside() {
        return;
    }
    // SAFETY: the runtime passes a C string.
    let message = unsafe { copy_text(message) };
    let message = message.to_string_lossy();
    match severity as i32 {
        0 => tracing::debug!(target: "onnxruntime", "{message}"),
        1 => tracing::info!(target: "onnxruntime", "{message}"),
        2 => tracing::warn!(target: "onnxruntime", "{message}"),
        _ => tracing::error!(target: "onnxruntime", "{message}"),
    }
}

impl Runtime {
    /// Links the library at `path` and starts it.
    pub fn start(
        path: &std::path::Path,
        memory_limit: usize,
        policy: crate::capsule::Policy,
        events: Arc<crate::capsule::log::Log>,
    ) -> Result<Arc<Self>> {
        let severity = match events.level {
            None => OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL,
            Some(Level::ERROR) => OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR,
            Some(Level::WARN) => OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING,
            Some(Level::INFO) => OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO,
            Some(_) => OrtLoggingLevel::ORT_LOGGING_LEVEL_VERBOSE,
        };
        let (capsule, entry) = Capsule::open(path, ENTRY, memory_limit, policy, events)?;
        let _inside = capsule.enter();
        // SAFETY: a library that exports this name is trusted to implement the C API, and this thread is inside.
        unsafe {
            let base = mem::transmute::<*const c_void, unsafe extern "C" fn() -> *const OrtApiBase>(entry)();
            let Some(base) = base.as_ref() else {
                bail!(EBB_RUNTIME_UNAVAILABLE, "its {ENTRY} gives nothing")
            };
            let version = copy_text((base.GetVersionString)());
            let text = version.to_string_lossy().into_owned();
            let minor = text.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse().ok());
            let minor = minor.unwrap_or(if text.starts_with("0.") { 0 } else { NEWEST });
            let api = if minor < OLDEST { ptr::null() } else { (base.GetApi)(minor.min(NEWEST)) };
            if api.is_null() {
                bail!(
                    EBB_RUNTIME_UNAVAILABLE,
                    "it is ONNX Runtime {text}, which is too old: Ebb needs 1.{OLDEST} or later"
                );
            }
            let (env, allocator, cpu) = (ptr::null_mut(), ptr::null_mut(), ptr::null());
            let mut runtime =
                Self { api, minor, version, env, allocator, cpu, capsule: capsule.clone(), tensors: None };
            runtime.env =
                get!(runtime, CreateEnvWithCustomLogger(log, ptr::null_mut(), severity, c"ebb".as_ptr()))?;
            call!(runtime, DisableTelemetryEvents(runtime.env))?;
            runtime.allocator = get!(runtime, GetAllocatorWithDefaultOptions())?;
            runtime.cpu = get!(runtime, AllocatorGetInfo(runtime.allocator))?;
            let tensors = runtime.tensors.insert(Tensors::new(runtime.allocator, runtime.cpu)).raw();
            call!(runtime, RegisterAllocator(runtime.env, tensors))?;
            capsule.modules().iter().for_each(Module::shed);
            Ok(Arc::new(runtime))
        }
    }

    /// # Safety
    /// `status` is this runtime's, and the thread is inside.
    #[inline]
    unsafe fn check(&self, status: OrtStatusPtr) -> Result<()> {
        // SAFETY: the caller's promise.
        if status.0.is_null() { Ok(()) } else { Err(unsafe { self.take_error(status) }) }
    }

    #[cold]
    unsafe fn take_error(&self, status: OrtStatusPtr) -> Error {
        type Code = unsafe extern "system" fn(*const ort_sys::OrtStatus) -> i32;
        // SAFETY: the status is read and then released once. The code is read as the integer that it is.
        unsafe {
            let _owned = Owned(status.0, api!(self, ReleaseStatus));
            let code = mem::transmute::<*const (), Code>(api!(self, GetErrorCode) as *const ())(status.0);
            let message = plain(&copy_text(api!(self, GetErrorMessage)(status.0)).to_string_lossy());
            // An operator's own failure can carry any code, and so can its finding a buffer of the wrong shape.
            let is_bad_buffer = ["output OrtValue provided", "OrtValue shape verification"]
                .iter()
                .any(|text| message.contains(text));
            let invalid = is_bad_buffer
                || (code == ort_sys::OrtErrorCode::ORT_INVALID_ARGUMENT as i32
                    && !message.contains("status code returned while running"));
            Error { status: if invalid { EBB_INVALID_ARGUMENT } else { EBB_RUN_FAILED }, message }
        }
    }

    /// # Safety
    /// `block` is null or from `self.allocator`, and the thread is inside.
    unsafe fn free<T>(&self, block: *mut T) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self, AllocatorFree(self.allocator, block.cast())) };
    }

    /// Copies and frees a string from `self.allocator`.
    ///
    /// # Safety
    /// As for `free`.
    unsafe fn take_text(&self, text: *mut c_char) -> CString {
        // SAFETY: the caller's promise.
        unsafe { (copy_text(text), self.free(text)).0 }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.capsule.doom();
        let _inside = self.capsule.enter();
        // SAFETY: everything made from the environment held `self`, so it is gone. Null is allowed.
        unsafe { api!(self, ReleaseEnv)(self.env) };
    }
}

/// Drops the source positions and C++ signatures that the runtime puts in front of the cause. They can fill
/// an `ebb_error` by themselves.
fn plain(message: &str) -> String {
    let mut kept = String::new();
    let mut rest = message.trim_end();
    while let Some(mark) = [".cc:", ".h:", ".cpp:"].iter().filter_map(|mark| rest.find(mark)).min() {
        let start = rest[..mark].rfind(' ').map_or(0, |space| space + 1);
        // A signature follows the position if it is a path. It ends with its parameters, and perhaps a template's.
        let after = &rest[mark..];
        let Some(open) = after.find('(').filter(|_| rest[start..].starts_with('/')) else { break };
        let mut depth = 0;
        let end = after[open..].char_indices().find(|&(_, letter)| {
            depth += i32::from("([<".contains(letter)) - i32::from(")]>".contains(letter));
            depth <= 0 && letter == ' '
        });
        let Some((end, _)) = end else { break };
        kept += &rest[..start];
        rest = after[open + end + 1..].trim_start_matches("const ");
        if let Some((_, beyond)) = rest.strip_prefix("[with ").and_then(|template| template.split_once("] "))
        {
            rest = beyond;
        }
    }
    kept + rest
}
