//! Checked reads of a library's bytes, by address.

use object::LittleEndian;
use object::pod::{self, Pod};
use std::ffi::CStr;
use std::ops::Range;

pub const LE: LittleEndian = LittleEndian;
/// No address or size in a library may pass this, so sums of them cannot overflow.
pub const LARGEST: u64 = 1 << 36;

pub type Word = object::U32<LittleEndian>;

/// The message for a library whose `part` makes no sense.
pub fn corrupt(part: &str) -> String {
    format!("the library is corrupt: bad {part}")
}

/// The string at `offset` in a string table.
pub fn string(strings: &[u8], offset: usize) -> Option<&CStr> {
    CStr::from_bytes_until_nul(strings.get(offset..)?).ok()
}

pub trait Memory<'a> {
    /// From `address` to the end of the stored part of its segment, or `len` bytes if that is fewer.
    fn up_to(&self, address: usize, len: usize) -> Option<&'a [u8]>;

    fn array<T: Pod>(&self, address: usize, count: usize) -> Option<&'a [T]> {
        if count == 0 {
            return Some(&[]);
        }
        let bytes = self.up_to(address, count.checked_mul(size_of::<T>())?)?;
        pod::slice_from_bytes(bytes, count).ok().map(|(items, _)| items)
    }

    /// As many items as fit in these addresses.
    fn table<T: Pod>(&self, addresses: Range<usize>) -> Option<&'a [T]> {
        self.array(addresses.start, addresses.len() / size_of::<T>())
    }

    fn one<T: Pod>(&self, address: usize) -> Option<&'a T> {
        self.array(address, 1)?.first()
    }
}
