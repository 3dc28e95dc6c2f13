//! What ONNX Runtime needs of its capsule.

use ebb_capsule::{Overrun, Profile, Request};

pub static PROFILE: Profile = Profile {
    entry: c"OrtGetApiBase",
    // Official builds from 1.29 start an uploader and write a device id unless this is set.
    environment: &[(c"ORT_DISABLE_TELEMETRY", c"1")],
    safe_imports: include_str!("safe_imports.txt"),
    may_refuse,
    // It builds its operator schemas. Page faults for them would be a quarter of its start-up time.
    start_up_bytes: 8 << 20,
};

/// The runtime turns the refusal of a tensor into an exception, which it handles on the calling thread. Other
/// blocks include small ones that are never checked for null, so those are refused only when they are huge.
///
/// No exception is survived while the calling thread does its share of a parallel loop, because the workers
/// use its stack. Blocks asked for there are scratch for a slice of the work, so where there are workers only a
/// block that is large next to the limit is refused.
fn may_refuse(overrun: &Overrun) -> bool {
    let may_be_in_parallel_loop = overrun.has_workers && overrun.size < overrun.limit / 8;
    let least_size = match overrun.request {
        Request::Refusable => 0,
        Request::Aligned => 16 << 20,
        Request::Plain => 1 << 30,
    };
    !may_be_in_parallel_loop && overrun.size >= least_size
}
