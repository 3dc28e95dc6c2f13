//! Finds a library's emulated thread-locals, which are what the NDK compiles them to below API level 29.
//!
//! They need no replacement: the library's own `__emutls_get_address` keeps them in blocks from `malloc`, behind a pthread
//! key. This only reads what that has made.
//!
//! ```text
//! a key's value -> | 1 | count | variable 0 | variable 1 | ...
//!                                    |
//!                                    v
//!      block -> | padding | block | the variable |
//! ```

use crate::scope::Scope;
use std::ptr;

const WORD: usize = size_of::<usize>();
/// The words before the first variable's. With them, a table has a multiple of 16.
const HEADER: usize = 2;
/// The first of those: how often the key's destructor is put off.
const ROUNDS_TO_SKIP: usize = 1;
/// No variable of interest is aligned to more.
const MOST_PADDING: usize = 64;

/// The address of the first variable's word, and the count.
fn table(scope: &Scope) -> Option<(usize, usize)> {
    let heap = &scope.state.heap;
    let values = (0..).map_while(|key| scope.locals.key_value(key)).map(|value| value.get().addr());
    values.filter(|&value| value != 0 && heap.word_at(value) == Some(ROUNDS_TO_SKIP)).find_map(|start| {
        let count = heap.word_at(start + WORD).filter(|count| count % 16 == 16 - HEADER)?;
        Some((start + HEADER * WORD, count))
    })
}

/// One of the calling thread's emulated thread-locals, and what else its block has room for. They are numbered as any
/// thread first uses them. `None` until this one has.
pub fn emulated_thread_local(scope: &Scope, number: usize) -> Option<*const [u8]> {
    let heap = &scope.state.heap;
    let (variables, _) = table(scope).filter(|&(_, count)| number < count)?;
    let start = heap.word_at(variables + number * WORD)?;
    let block = heap.word_at(start.checked_sub(WORD)?)?;
    let before = start.checked_sub(block).filter(|before| (WORD..=WORD + MOST_PADDING).contains(before))?;
    // SAFETY: only such a table leads to a word that points just below itself, and that is the start of a live block.
    let size = unsafe { heap.size_of(ptr::with_exposed_provenance(block)) }?;
    Some(ptr::slice_from_raw_parts(ptr::with_exposed_provenance(start), size.checked_sub(before)?))
}
