//! Data as a stream of bytes. Both ends are the same build on the same machine, so the format has no version and no tags
//! but those of enums. There are no frames either: a tensor goes from its place to the socket, and from that to its new one.
#![forbid(unsafe_code)]

mod plain;
mod stream;

pub use plain::put_bytes;
pub use stream::{Broken, Inbox, Put, Reader, Sink, Source, Take, Writer};

/// Implements [`Put`] and [`Take`] for a struct, from its fields. With `if`, one that fails the test is malformed.
macro_rules! fields {
    ($type:ty { $($field:ident),* } $(if $is_valid:expr)?) => {
        impl $crate::wire::Put for $type {
            fn put(&self, to: &mut $crate::wire::Writer) {
                $(to.put(&self.$field);)*
            }
        }

        impl $crate::wire::Take for $type {
            fn take(from: &mut $crate::wire::Reader) -> Result<Self, $crate::wire::Broken> {
                let taken = Self { $($field: from.take()?),* };
                $(if !$is_valid(&taken) {
                    return Err($crate::wire::Broken::Malformed);
                })?
                Ok(taken)
            }
        }
    };
}

/// The same for an enum, from a number for each variant and the fields of that.
macro_rules! variants {
    ($type:ty { $($number:literal $variant:ident { $($field:ident),* })* }) => {
        impl $crate::wire::Put for $type {
            fn put(&self, to: &mut $crate::wire::Writer) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        to.put::<u8>(&$number);
                        $(to.put($field);)*
                    }
                )*}
            }
        }

        impl $crate::wire::Take for $type {
            fn take(from: &mut $crate::wire::Reader) -> Result<Self, $crate::wire::Broken> {
                match from.take::<u8>()? {
                    $($number => Ok(Self::$variant { $($field: from.take()?),* }),)*
                    _ => Err($crate::wire::Broken::Malformed),
                }
            }
        }
    };
}

pub(crate) use {fields, variants};
