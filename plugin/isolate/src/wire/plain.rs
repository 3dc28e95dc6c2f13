//! Numbers, text and lists.

use super::stream::{Broken, Put, Reader, Take, Writer};
use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Put for $number {
            fn put(&self, to: &mut Writer) {
                to.write(&self.to_ne_bytes());
            }
        }

        impl Take for $number {
            fn take(from: &mut Reader) -> Result<Self, Broken> {
                let mut bytes = [0; _];
                from.fill(&mut bytes)?;
                Ok(Self::from_ne_bytes(bytes))
            }
        }
    )*};
}
numbers!(u8, i32, u32, i64, u64, usize);

impl Put for () {
    fn put(&self, _: &mut Writer) {}
}

impl Take for () {
    fn take(_: &mut Reader) -> Result<Self, Broken> {
        Ok(())
    }
}

impl Put for bool {
    fn put(&self, to: &mut Writer) {
        to.put(&u8::from(*self));
    }
}

impl Take for bool {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        [false, true].get(usize::from(from.take::<u8>()?)).copied().ok_or(Broken::Malformed)
    }
}

impl<T: Put> Put for Option<T> {
    fn put(&self, to: &mut Writer) {
        to.put(&self.is_some());
        self.iter().for_each(|item| to.put(item));
    }
}

impl<T: Take> Take for Option<T> {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        from.take::<bool>()?.then(|| from.take()).transpose()
    }
}

impl<A: Put, B: Put> Put for (A, B) {
    fn put(&self, to: &mut Writer) {
        to.put(&self.0);
        to.put(&self.1);
    }
}

impl<A: Take, B: Take> Take for (A, B) {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        Ok((from.take()?, from.take()?))
    }
}

impl<T: Put> Put for [T] {
    fn put(&self, to: &mut Writer) {
        to.put(&self.len());
        self.iter().for_each(|item| to.put(item));
    }
}

impl<T: Put> Put for Vec<T> {
    fn put(&self, to: &mut Writer) {
        to.put(self.as_slice());
    }
}

impl<T: Take> Take for Vec<T> {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        let count = from.take()?;
        from.list(count, Reader::take)
    }
}

impl<T: Put + ?Sized> Put for Arc<T> {
    fn put(&self, to: &mut Writer) {
        to.put(&**self);
    }
}

impl<T: Take> Take for Arc<[T]> {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        from.take::<Vec<T>>().map(Self::from)
    }
}

/// Writes a length and then the bytes, which as a `[u8]` would go one by one.
pub fn put_bytes(bytes: &[u8], to: &mut Writer) {
    to.put(&bytes.len());
    to.write(bytes);
}

/// What the smallest block takes, which a shorter item is charged too.
const LEAST_BLOCK: usize = 64;

/// Implements both traits for what is a length and bytes on the wire. `$make` gives `None` for bytes that will not do.
macro_rules! blobs {
    ($($type:ty: $bytes:expr, $make:expr;)*) => {$(
        impl Put for $type {
            fn put(&self, to: &mut Writer) {
                let bytes: fn(&Self) -> &[u8] = $bytes;
                put_bytes(bytes(self), to);
            }
        }

        impl Take for $type {
            fn take(from: &mut Reader) -> Result<Self, Broken> {
                let (len, mut bytes) = (from.take()?, Vec::new());
                from.spend(LEAST_BLOCK.saturating_sub(len))?;
                from.append(len, &mut bytes)?;
                $make(bytes).ok_or(Broken::Malformed)
            }
        }
    )*};
}
blobs! {
    CString: |text| text.to_bytes(), |bytes| CString::new(bytes).ok();
    String: |text| text.as_bytes(), |bytes| String::from_utf8(bytes).ok();
    PathBuf: |path| path.as_os_str().as_bytes(), |bytes| Some(OsString::from_vec(bytes).into());
}
