//! Copies of the runtime's tables, whose entries are thunks.
//!
//! A table does not say how long it is, and grows with each release. So it is taken to go on for as long as its words
//! are the runtime's functions. If that is too far, the surplus is only never called.

use crate::thunks::{Handler, Word, thunk_for};
use ebb_engine::Module;
use ebb_guest::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// What is known of one kind of table.
pub struct Kind {
    /// The most entries that it can have.
    pub most: usize,
    /// The handler of the entry with this index.
    pub handler: fn(usize) -> Option<Handler>,
}

/// By the address of the original.
static COPIES: Mutex<BTreeMap<Word, Box<[Word]>>> = Mutex::new(BTreeMap::new());

/// The copy of the table at `original`, which is made the first time. Null for null, and if there are too many thunks.
///
/// # Safety
/// Those of the table's functions that are ever called are as [`thunk_for`] asks, with the handlers of `kind`.
pub unsafe fn copy_of(runtime: &Module, original: Word, kind: &Kind) -> Word {
    let mut copies = lock(&COPIES);
    if original != 0 && !copies.contains_key(&original) {
        let words = (0..kind.most).map_while(|index| runtime.word_at(original + index * size_of::<Word>()));
        let entries = words.take_while(|&word| word == 0 || runtime.has_code_at(word));
        let thunks = entries.enumerate().map(|(index, function)| match function {
            0 => Some(0),
            // SAFETY: the caller vouches for the function and its handler.
            _ => unsafe { thunk_for(function, (kind.handler)(index)) },
        });
        copies.extend(thunks.collect::<Option<_>>().map(|copy| (original, copy)));
    }
    copies.get(&original).map_or(0, |copy| copy.as_ptr().expose_provenance())
}

/// The copy of a table that the host has been given already, or else the table itself.
pub fn as_the_host_knows(original: Word) -> Word {
    lock(&COPIES).get(&original).map_or(original, |copy| copy.as_ptr().expose_provenance())
}
