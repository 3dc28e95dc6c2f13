//! Execution providers: those that are built into the runtime, and those that plugin libraries bring.

use crate::api::{Api, copy_text};
use crate::error::{Result, bail, error};
use crate::runtime::Runtime;
use ort_sys::{OrtEpDevice, OrtSession, OrtSessionOptions};
use std::ffi::{CStr, CString};
use std::{ptr, slice};

/// The provider that every runtime has.
pub const CPU_PROVIDER: &CStr = c"CPUExecutionProvider";

/// The option that picks among the devices of a plugin's provider.
const DEVICE: &CStr = c"ebb.device";

/// The names that `SessionOptionsAppendExecutionProvider` has taken for longest.
const SHORT_NAMES: [&CStr; 5] = [c"AZURE", c"OpenVINO", c"QNN", c"VitisAI", c"XNNPACK"];

/// A provider, and its options as keys and values.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub struct Provider {
    pub name: CString,
    pub options: Vec<(CString, CString)>,
}

impl Provider {
    /// Whether its name stands for `other`. Case and the ending "ExecutionProvider" do not count.
    pub fn is_called(&self, other: &CStr) -> bool {
        stem(&self.name) == stem(other)
    }
}

fn stem(name: &CStr) -> String {
    name.to_string_lossy().to_ascii_lowercase().trim_end_matches("executionprovider").into()
}

/// Has the runtime load a plugin library, and ask it for its devices.
pub fn register_provider_library(runtime: &Runtime, path: &CStr) -> Result<()> {
    if !runtime.is_at_least(23) {
        bail!(Unsupported, "plugin libraries need ONNX Runtime 1.23 or later");
    }
    // SAFETY: the table has the entry, the path is a C string, and to name a library is to trust its code.
    runtime.enter(|api| unsafe {
        call!(api, RegisterExecutionProviderLibrary(runtime.env(), path.as_ptr(), path.as_ptr()))
    })
}

/// Each device that the runtime knows, with the name of its provider.
fn devices(runtime: &Runtime, api: Api) -> Result<Vec<(CString, *const OrtEpDevice)>> {
    if !runtime.is_at_least(23) {
        return Ok(Vec::new());
    }
    let mut list = ptr::null();
    // SAFETY: the table has the entries. The list is the environment's, and has `count` devices.
    unsafe {
        let count = get!(api, GetEpDevices(runtime.env(), &raw mut list))?;
        let named = |device| (copy_text(function!(api.table(), EpDevice_EpName)(device)), device);
        Ok((0..count).map(|index| named(*list.add(index))).collect())
    }
}

/// The names of those that are built into the runtime.
fn built_in(api: Api) -> Result<Vec<CString>> {
    let mut list = ptr::null_mut();
    // SAFETY: the list has `count` C strings, at least the CPU's, and they are copied before it is released.
    unsafe {
        let count = get!(api, GetAvailableProviders(&raw mut list))?;
        let names = slice::from_raw_parts(list, count as usize).iter().map(|&name| copy_text(name)).collect();
        call!(api, ReleaseAvailableProviders(list, count))?;
        Ok(names)
    }
}

/// The names of those that a runtime offers, with the CPU's last.
pub fn providers_of(runtime: &Runtime) -> Result<Vec<CString>> {
    runtime.enter(|api| {
        let mut names = built_in(api)?;
        for (name, _) in devices(runtime, api)? {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.sort_by_key(|name| **name == *CPU_PROVIDER);
        Ok(names)
    })
}

/// # Safety
/// `session` is live options of `runtime`, which nobody else is using.
pub unsafe fn append(
    runtime: &Runtime,
    api: Api,
    session: *mut OrtSessionOptions,
    provider: &Provider,
) -> Result<()> {
    let options = provider.options.iter().filter(|(key, _)| **key != *DEVICE);
    let (keys, values): (Vec<_>, Vec<_>) = options.map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
    let (count, keys, values) = (keys.len(), keys.as_ptr(), values.as_ptr());
    if let Some(device) = device_for(runtime, api, provider)? {
        // SAFETY: a runtime that has devices has the entry. Each list has the length given, and is copied.
        return unsafe {
            call!(
                api,
                SessionOptionsAppendExecutionProvider_V2(
                    session,
                    runtime.env(),
                    &device,
                    1,
                    keys,
                    values,
                    count
                )
            )
        };
    }
    /// Adds a provider that has a struct of options to itself.
    macro_rules! with_struct {
        ($create:ident, $update:ident, $append:ident, $release:ident) => {
            // SAFETY: both lists have `count` C strings, and the runtime copies what it keeps of them and of the struct.
            unsafe {
                let options = own!(api, $create(), $release)?;
                call!(api, $update(options.get(), keys, values, count))?;
                call!(api, $append(session, options.get()))
            }
        };
    }
    match stem(&provider.name).as_str() {
        "cann" => with_struct!(
            CreateCANNProviderOptions,
            UpdateCANNProviderOptions,
            SessionOptionsAppendExecutionProvider_CANN,
            ReleaseCANNProviderOptions
        ),
        "cuda" => with_struct!(
            CreateCUDAProviderOptions,
            UpdateCUDAProviderOptions,
            SessionOptionsAppendExecutionProvider_CUDA_V2,
            ReleaseCUDAProviderOptions
        ),
        "dnnl" => with_struct!(
            CreateDnnlProviderOptions,
            UpdateDnnlProviderOptions,
            SessionOptionsAppendExecutionProvider_Dnnl,
            ReleaseDnnlProviderOptions
        ),
        "rocm" => with_struct!(
            CreateROCMProviderOptions,
            UpdateROCMProviderOptions,
            SessionOptionsAppendExecutionProvider_ROCM,
            ReleaseROCMProviderOptions
        ),
        "tensorrt" => with_struct!(
            CreateTensorRTProviderOptions,
            UpdateTensorRTProviderOptions,
            SessionOptionsAppendExecutionProvider_TensorRT_V2,
            ReleaseTensorRTProviderOptions
        ),
        _ => {
            let name =
                SHORT_NAMES.into_iter().find(|short| provider.is_called(short)).unwrap_or(&provider.name);
            // SAFETY: the name is a C string and both lists have `count`, all of which the runtime copies.
            unsafe {
                call!(api, SessionOptionsAppendExecutionProvider(session, name.as_ptr(), keys, values, count))
            }
        }
    }
}

/// The device that a plugin's provider is to use. One that is built in gets none unless that is asked for, since a device
/// would override its own options.
fn device_for(runtime: &Runtime, api: Api, provider: &Provider) -> Result<Option<*const OrtEpDevice>> {
    let mut devices = devices(runtime, api)?;
    devices.retain(|(name, _)| *name == provider.name);
    let Some((_, wanted)) = provider.options.iter().rfind(|(key, _)| **key == *DEVICE) else {
        let is_plugins = !built_in(api)?.contains(&provider.name);
        return Ok(devices.first().filter(|_| is_plugins).map(|&(_, device)| device));
    };
    let device = wanted.to_str().ok().and_then(|number| devices.get(number.parse::<usize>().ok()?));
    let unknown = || {
        error!(
            InvalidArgument,
            "option {DEVICE:?} is {wanted:?}, but it lists {} devices, counted from 0",
            devices.len()
        )
    };
    device.map(|&(_, device)| Some(device)).ok_or_else(unknown)
}

/// The provider of each part of a session's graph. `None` if the runtime cannot tell.
///
/// # Safety
/// `session` is a live session of `runtime`.
pub unsafe fn assigned(runtime: &Runtime, api: Api, session: *const OrtSession) -> Option<Vec<CString>> {
    if !runtime.is_at_least(24) {
        return None;
    }
    let mut parts = ptr::null();
    // SAFETY: the table has the entries. The list is the session's, and has `count` parts.
    unsafe {
        let count = get!(api, Session_GetEpGraphAssignmentInfo(session, &raw mut parts)).ok()?;
        let name = |index| Some(copy_text(get!(api, EpAssignedSubgraph_GetEpName(*parts.add(index))).ok()?));
        (0..count).map(name).collect()
    }
}
