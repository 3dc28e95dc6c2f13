//! Proxies, for the API's objects that are a version and then functions: allocators and operators. And calling the
//! host's code for the runtime.

use crate::instance::Instance;
use crate::thunks::Word;
use ebb_capsule::call_host;
use ebb_guest::lock;
use std::collections::BTreeSet;
use std::ptr;
use std::sync::Mutex;

/// The index of a field among the words of a struct.
macro_rules! field {
    ($type:ty, $name:ident) => {
        std::mem::offset_of!($type, $name) / size_of::<usize>()
    };
}
pub(crate) use field;

/// More than any such object has. The runtime takes the functions of later versions as optional, and finds null.
const FIELDS: usize = 32;

/// Stands in for an object, with other functions.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Proxy {
    /// What its user sees: the version, and then the functions.
    fields: [Word; FIELDS],
    pub original: Word,
    /// The original's functions, by field. They are copied, since the host's object may be gone before the proxy.
    pub original_functions: [Word; FIELDS],
}

/// Nothing tells when the runtime has finished with a proxy, so most stay. One that is equal is used again.
static KEPT: Mutex<BTreeSet<Box<Proxy>>> = Mutex::new(BTreeSet::new());

/// # Safety
/// `object` is a live allocator or operator.
pub unsafe fn version_of(object: Word) -> u32 {
    // SAFETY: both start with their version.
    unsafe { ptr::with_exposed_provenance::<u32>(object).read() }
}

/// # Safety
/// `object` is a live allocator or operator that has this field.
#[inline]
pub unsafe fn function_of(object: Word, field: usize) -> Word {
    // SAFETY: the word is part of the object.
    unsafe { ptr::with_exposed_provenance::<Word>(object).add(field).read() }
}

impl Proxy {
    /// Its functions up to the field `last` are what `replace` makes of each field's index and function. One that is
    /// null stays so.
    ///
    /// # Safety
    /// `original` is a live allocator or operator that has the field `last`.
    pub unsafe fn of(original: Word, last: usize, mut replace: impl FnMut(usize, Word) -> Word) -> Self {
        let mut proxy = Self { fields: [0; _], original, original_functions: [0; _] };
        // SAFETY: the original is live.
        proxy.fields[0] = unsafe { version_of(original) } as Word;
        for field in 1..=last {
            // SAFETY: the original has this field.
            let function = unsafe { function_of(original, field) };
            proxy.original_functions[field] = function;
            proxy.fields[field] = if function == 0 { 0 } else { replace(field, function) };
        }
        proxy
    }

    /// # Safety
    /// `address` is that of a kept proxy, which is not released while the result is in use.
    #[inline]
    pub unsafe fn at<'a>(address: Word) -> &'a Self {
        // SAFETY: a kept proxy stays where it is, and never changes.
        unsafe { &*ptr::with_exposed_provenance(address) }
    }

    /// Gives it an address, which lasts unless it is [released](Self::release).
    pub fn keep(self) -> Word {
        self.keep_among(usize::MAX).expect("there is room for it")
    }

    /// The same, unless it is new and `most` are kept already.
    pub fn keep_among(self, most: usize) -> Option<Word> {
        let mut kept = lock(&KEPT);
        if kept.len() < most && !kept.contains(&self) {
            kept.insert(Box::new(self.clone()));
        }
        kept.get(&self).map(|proxy| ptr::from_ref(&**proxy).expose_provenance())
    }

    /// Frees a kept proxy, and gives its original.
    ///
    /// # Safety
    /// `address` is that of one, and is not used again.
    pub unsafe fn release(address: Word) -> Word {
        // SAFETY: it is copied before it is freed.
        let proxy = unsafe { Self::at(address) }.clone();
        lock(&KEPT).remove(&proxy);
        proxy.original
    }
}

/// Whether a function that the runtime was given may be called. Once the library is being unloaded the host's
/// destructors have run, so only an operator library's may, until its own have. Leaked objects then stay leaked.
#[inline]
pub fn is_still_there(function: Word) -> bool {
    !Instance::is_unloading() || Instance::has_code_at(function)
}

/// Calls a function for the runtime, which gets any exception. It gives 0 if that is no longer there.
///
/// # Safety
/// The function takes these arguments. The runtime has called the caller, and no Rust function in between has
/// anything to drop.
pub unsafe fn call_or_throw(function: Word, arguments: [Word; 4]) -> Word {
    if !is_still_there(function) {
        return 0;
    }
    // SAFETY: the caller vouches for the call.
    match unsafe { call_host(function, arguments) } {
        Ok(answer) => answer,
        // SAFETY: the caller vouches for its own frames, and this one has nothing to drop.
        Err(exception) => unsafe { exception.throw_to_library() },
    }
}

/// The last field that [`method_of_host`] has a function for.
pub const MOST_METHODS: usize = 21;

/// For a proxy of the host's object: the function that calls the original's `field`, with the original in the proxy's
/// place as the first argument.
pub fn method_of_host(field: usize) -> Word {
    type Method = unsafe extern "C-unwind" fn(&Proxy, Word, Word) -> Word;
    unsafe extern "C-unwind" fn method<const FIELD: usize>(proxy: &Proxy, second: Word, third: Word) -> Word {
        // SAFETY: the runtime passes the proxy that it found this in, and the arguments of the original's function.
        unsafe { call_or_throw(proxy.original_functions[FIELD], [proxy.original, second, third, 0]) }
    }
    macro_rules! methods {
        ($($field:literal)*) => { [$(method::<$field>),*] };
    }
    /// A static, so that each has one address.
    static METHODS: [Method; MOST_METHODS] = methods!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21);
    METHODS[field - 1] as Word
}
