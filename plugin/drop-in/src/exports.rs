//! What the library exports, which is what the runtime's builds do.

use crate::instance::Instance;
use crate::report::say;
use crate::thunks::{SUCCESS, Word, in_capsule};
use crate::{entries, tables};
use ebb_engine::{DROP_IN_MARK, Status};
use ebb_guest::{Context, catch_panic};
use ort_sys::{OrtApi, OrtApiBase, OrtErrorCode};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

/// An ELF note, which a linker puts in the first page.
#[repr(C, align(4))]
struct Note {
    name_size: u32,
    content_size: u32,
    kind: u32,
    name: [u8; 16],
}

/// Keeps the search for the runtime from taking this library, or any copy of it, for that.
#[used]
#[unsafe(link_section = ".note.ebb")]
static MARK: Note = Note { name_size: 16, content_size: 0, kind: 1, name: DROP_IN_MARK };

/// What the host gets if the runtime cannot be started.
static NO_RUNTIME: OrtApiBase = {
    extern "system" fn no_table(_version: u32) -> *const OrtApi {
        ptr::null()
    }
    extern "system" fn no_version() -> *const c_char {
        c"0.0.0".as_ptr()
    }
    OrtApiBase { GetApi: no_table, GetVersionString: no_version }
};

/// Starts the runtime, unless an earlier call has.
#[unsafe(no_mangle)]
extern "C" fn OrtGetApiBase() -> *const OrtApiBase {
    let base = ebb_guest::call_as_is(|context| catch_panic(|| base(context)).ok().flatten());
    let base = base.unwrap_or_else(|refusal| cannot_start(Status::of_refusal(refusal).1));
    base.map_or(&NO_RUNTIME, ptr::with_exposed_provenance)
}

fn base(context: &Context) -> Option<Word> {
    let engine = match Instance::get_or_start(context, OrtGetApiBase as *const ()) {
        Ok(instance) => &instance.engine,
        Err(error) => return cannot_start(error.message()),
    };
    // SAFETY: neither of its functions throws, and `entries` has their handlers.
    let base = unsafe {
        tables::copy_of(engine.library(), engine.runtime().base().expose_provenance(), &entries::BASE)
    };
    (base != 0).then_some(base)
}

/// A client asks several times, and each is tried anew, but the reason is given once.
fn cannot_start(reason: &str) -> Option<Word> {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    if !HAS_SAID.swap(true, Relaxed) {
        say(format_args!("the drop-in for ONNX Runtime cannot start: {reason}"));
    }
    None
}

/// Calls the runtime's export of this name, which adds a provider to options. A build without it has no such provider.
///
/// # Safety
/// The export, if there is one, takes these arguments and returns a status.
unsafe fn append_provider(name: &CStr, options: *mut c_void, number: c_int) -> Word {
    type Append = unsafe extern "C" fn(*mut c_void, c_int) -> Word;
    const ABSENT: &CStr = c"this build of ONNX Runtime does not have that execution provider";
    // SAFETY: the thread is in the capsule, the caller vouches for the export, and the message is copied.
    let status = in_capsule(|_, instance| unsafe {
        let Some(function) = instance.engine.library().export(name) else {
            let create_status = (&raw const (*instance.engine.runtime().table()).CreateStatus).read();
            return create_status(OrtErrorCode::ORT_FAIL, ABSENT.as_ptr()).0.expose_provenance();
        };
        mem::transmute::<*const c_void, Append>(function)(options, number)
    });
    // Without a runtime there can be no options.
    status.unwrap_or(SUCCESS)
}

/// The number asks for an arena, which a lean session does not have.
#[unsafe(no_mangle)]
unsafe extern "C" fn OrtSessionOptionsAppendExecutionProvider_CPU(options: *mut c_void, _: c_int) -> Word {
    // SAFETY: those are the arguments of the runtime's function.
    unsafe { append_provider(c"OrtSessionOptionsAppendExecutionProvider_CPU", options, 0) }
}

/// Defines the exports of the providers that only some builds have. They fail, but a client that was linked against
/// such a build needs them to start at all.
macro_rules! providers {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(options: *mut c_void, number: c_int) -> Word {
            let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default();
            // SAFETY: those are the arguments of the runtime's function.
            unsafe { append_provider(name, options, number) }
        }
    )*};
}

providers! {
    OrtSessionOptionsAppendExecutionProvider_CUDA
    OrtSessionOptionsAppendExecutionProvider_Dnnl
    OrtSessionOptionsAppendExecutionProvider_MIGraphX
    OrtSessionOptionsAppendExecutionProvider_Nnapi
    OrtSessionOptionsAppendExecutionProvider_ROCM
    OrtSessionOptionsAppendExecutionProvider_Tensorrt
}
