//! Proxies, for the API's objects that are a version and then functions: allocators and operators.
//!
//! A proxy has other functions than its original, and the original's address just before its own:
//!
//! ```text
//! word:   -1         0         1 ..= last    then
//!         original | version | functions   | nulls
//!                  ^ the proxy's address
//! ```

use crate::instance::Instance;
use crate::thunks::Word;
use ebb_capsule::call_host;
use ebb_guest::lock;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

/// The index of a field among the words of a struct.
macro_rules! field {
    ($type:ty, $name:ident) => {
        std::mem::offset_of!($type, $name) / size_of::<usize>()
    };
}
pub(crate) use field;

/// Null, for the functions of later versions. The runtime takes each as optional.
const PADDING: usize = 16;

struct Proxies {
    /// The words of each, the original's address first, by the proxy's address.
    words: BTreeMap<Word, Box<[Word]>>,
    /// The newest for each original.
    by_original: BTreeMap<Word, Word>,
}

static PROXIES: Mutex<Proxies> = Mutex::new(Proxies { words: BTreeMap::new(), by_original: BTreeMap::new() });

/// # Safety
/// `object` is a live allocator or operator that has this field.
#[inline]
pub unsafe fn function_of(object: Word, field: usize) -> Word {
    // SAFETY: the word is part of the object.
    unsafe { ptr::with_exposed_provenance::<Word>(object).add(field).read() }
}

/// # Safety
/// `object` is a live allocator or operator.
pub unsafe fn version_of(object: Word) -> u32 {
    // SAFETY: both start with their version.
    unsafe { ptr::with_exposed_provenance::<u32>(object).read() }
}

/// A proxy whose fields up to `last` are what `replace` makes of each field's index and function, unless that is null.
/// It stays until it is [removed](remove), and is used again for a like object at the same address.
///
/// # Safety
/// `original` is a live allocator or operator that has the field `last`.
pub unsafe fn make(original: Word, last: usize, replace: impl Fn(usize, Word) -> Word) -> Word {
    // SAFETY: the original has these fields.
    let functions = (1..=last).map(|field| match unsafe { function_of(original, field) } {
        0 => 0,
        function => replace(field, function),
    });
    // SAFETY: the original is live.
    let version = unsafe { version_of(original) } as Word;
    let words: Box<[Word]> = [original, version].into_iter().chain(functions).chain([0; PADDING]).collect();

    let mut proxies = lock(&PROXIES);
    if let Some(&earlier) = proxies.by_original.get(&original)
        && proxies.words.get(&earlier) == Some(&words)
    {
        return earlier;
    }
    let proxy = words.as_ptr().expose_provenance() + size_of::<Word>();
    proxies.words.insert(proxy, words);
    proxies.by_original.insert(original, proxy);
    proxy
}

/// The original, if `object` is a proxy.
pub fn behind(object: Word) -> Option<Word> {
    lock(&PROXIES).words.get(&object).map(|words| words[0])
}

/// The same, without a search.
///
/// # Safety
/// `proxy` is one.
#[inline]
pub unsafe fn original_of(proxy: Word) -> Word {
    // SAFETY: `make` put it there.
    unsafe { ptr::with_exposed_provenance::<Word>(proxy).sub(1).read() }
}

/// Gives the original, if `object` was a proxy.
///
/// # Safety
/// `object` is not used again.
pub unsafe fn remove(object: Word) -> Option<Word> {
    let mut proxies = lock(&PROXIES);
    let original = proxies.words.remove(&object)?[0];
    proxies.by_original.remove(&original);
    Some(original)
}

/// Calls a function of the host's for the runtime, which gets any exception. Once the library is being unloaded it
/// calls only the capsule's own code, and otherwise gives 0: the host's leaked objects stay leaked.
///
/// # Safety
/// The function takes these arguments. The runtime has called the caller, and no Rust function in between has
/// anything to drop.
pub unsafe fn call_or_throw(function: Word, arguments: [Word; 4]) -> Word {
    if Instance::is_unloading() && !Instance::has_code_at(function) {
        return 0;
    }
    // SAFETY: the caller vouches for the call.
    match unsafe { call_host(function, arguments) } {
        Ok(answer) => answer,
        // SAFETY: the caller vouches for its own frames, and this one has nothing to drop.
        Err(exception) => unsafe { exception.throw_to_library() },
    }
}

/// The same, for the function in a field of the host's `object`. It calls nothing during the unloading.
///
/// # Safety
/// As for [`call_or_throw`]. The object has this field, and is live unless the library is being unloaded.
pub unsafe fn call_field(object: Word, field: usize, arguments: [Word; 4]) -> Word {
    // SAFETY: the object is read only while it is live.
    unsafe { if Instance::is_unloading() { 0 } else { call_or_throw(function_of(object, field), arguments) } }
}

/// The last field that [`method_of_host`] has a function for.
pub const MOST_METHODS: usize = 21;

/// For a proxy of the host's object: the function that calls the original's `field`, with the original in the proxy's
/// place as the first argument.
pub fn method_of_host(field: usize) -> Word {
    unsafe extern "C-unwind" fn method<const FIELD: usize>(proxy: Word, second: Word, third: Word) -> Word {
        // SAFETY: the runtime passes the proxy that it found this in, whose original has the field.
        unsafe {
            let original = original_of(proxy);
            call_field(original, FIELD, [original, second, third, 0])
        }
    }
    macro_rules! methods {
        ($($field:literal)*) => { [$(method::<$field> as *const ()),*] };
    }
    let methods: [_; MOST_METHODS] = methods!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21);
    methods[field - 1] as Word
}
