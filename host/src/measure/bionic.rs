//! What is asked of Android's C library itself. `glibc.rs` has the same for other systems.

/// The bytes that are in use.
pub fn libc_heap() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::mallinfo() }.uordblks
}

/// Every key that there can be, with those that libc keeps for itself. The highest bit is set in each.
pub fn keys() -> impl Iterator<Item = libc::pthread_key_t> {
    (0..256).map(|number| number | libc::pthread_key_t::MIN)
}
