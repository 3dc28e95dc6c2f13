//! What an engine or a model costs.

use ebb_ffi::ebb_memory;

/// Declares [`Memory`], so that its fields are listed once. Each has the same name in `ebb_memory`.
macro_rules! memory {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// What an engine or a model costs. `live_bytes` is `weights_bytes + scratch_bytes + result_bytes`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Memory {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Memory {
            pub(crate) fn from_raw(raw: ebb_memory) -> Self {
                Self { $($field: Field::from_raw(raw.$field),)* }
            }

            /// Each field's name and value, for the command and the Java binding. It is not a stable API.
            #[doc(hidden)]
            pub fn fields(&self) -> impl Iterator<Item = (&'static str, Option<u64>)> + use<> {
                [$((stringify!($field), self.$field.value()),)*].into_iter()
            }
        }
    };
}

memory! {
    /// Allocated and not freed: tensors, weights and the runtime's own objects. Limits apply to this.
    live_bytes: u64,
    /// The most that `live_bytes` has been since the start, the load or the last reset.
    peak_bytes: u64,
    /// File-backed weights.
    mapped_bytes: u64,
    /// Weights and graphs; for an engine, also the runtime's own state.
    weights_bytes: u64,
    /// Held by runs under way, and what operators keep between runs.
    scratch_bytes: u64,
    /// Outputs and values that you hold.
    result_bytes: u64,
    /// Free, and kept for the next run until [`trim`](crate::Engine::trim). 0 for a model.
    cached_bytes: u64,
    /// Private heap that is backed by memory: live, cached and the allocator's slack.
    committed_bytes: u64,
    /// Address space: heap, mapped weights, stacks and, for an engine, the runtime's code.
    reserved_bytes: u64,
    /// The limit in force.
    limit_bytes: Option<u64>,
    /// Threads that Ebb has started for it. Callers are not counted.
    threads: u32,
}

/// The type of a field of [`Memory`].
trait Field {
    /// Its type in `ebb_memory`.
    type Raw;
    fn from_raw(raw: Self::Raw) -> Self;
    fn value(self) -> Option<u64>;
}

impl Field for u64 {
    type Raw = Self;

    fn from_raw(raw: Self) -> Self {
        raw
    }

    fn value(self) -> Option<u64> {
        Some(self)
    }
}

impl Field for u32 {
    type Raw = Self;

    fn from_raw(raw: Self) -> Self {
        raw
    }

    fn value(self) -> Option<u64> {
        Some(self.into())
    }
}

/// A limit. The ABI gives the largest number for none.
impl Field for Option<u64> {
    type Raw = u64;

    fn from_raw(raw: u64) -> Self {
        (raw != u64::MAX).then_some(raw)
    }

    fn value(self) -> Option<u64> {
        self
    }
}
