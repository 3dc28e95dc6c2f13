//! What the two ends say to each other.
//!
//! The *control* socket carries one byte and a descriptor for each new *channel*, and in the other direction a
//! [`Farewell`]. A channel is a socket with a thread of the helper's at its other end, and serves one call at a time:
//!
//! | Who | Says |
//! |---|---|
//! | Helper | Once, as if it were a reply, the kernel's number for its thread |
//! | Host | A [`Preamble`] and a [`Request`], perhaps with a descriptor |
//! | Helper | Any number of [`Message`]s, up to one that is `Failed` or `Done`. After `Done`, the reply that the request names. |
//! | Host | One byte for each message of progress |
//!
//! To stop a call, the host hangs up its direction of the channel. It still gets the answer.

mod array;
mod content;
mod farewell;
mod replies;
mod requests;
mod strings;

pub use array::Array;
pub use content::{Content, ContentOf, Part};
pub use farewell::{Cause, Farewell};
pub use replies::{DescriptionOf, Fingerprint, Given, LoadReply, Message};
pub use requests::*;
pub use strings::Strings;

/// What the helper's last argument is.
pub const HELPER_NAME: &std::ffi::CStr = c"ebb-helper";

/// The number that the control socket has in the helper. It follows the standard streams.
pub const CONTROL: std::os::fd::RawFd = 3;

/// The most bytes of text in a [`Message`].
pub const LONGEST_MESSAGE: usize = 8 << 10;

/// For how long each end looks for the other's next word before it sleeps. Waking a thread takes longer than a small run.
pub const SPIN: std::time::Duration = std::time::Duration::from_micros(60);
