//! The calling thread's thread-locals of a capsule's library, as one run of bytes. The user of a library can find a flag
//! in that by watching it.
//!
//! The run is the library's ELF thread-locals. If it has none, it is a window on each of its first emulated ones.

use super::c_library::emulated_thread_local;
use crate::scope::Scope;

const WINDOW: usize = 64;
const WINDOWS: usize = 32;

impl Scope<'_> {
    /// A byte of this thread's thread-locals of the capsule's library. `None` past their end.
    pub fn thread_local_byte(&self, offset: usize) -> Option<u8> {
        let library = self.state.images.first().root();
        let size = library.thread_local_layout().size();
        if size == 0 {
            return (offset < WINDOWS * WINDOW).then(|| self.emulated_byte(offset));
        }
        // SAFETY: the byte is inside the block, which was initialized and lasts as long as the scope.
        (offset < size).then(|| unsafe { self.locals.block(library).add(offset).read_volatile() })
    }

    /// A copy of this thread's thread-locals of the capsule's library.
    ///
    /// # Safety
    /// No other thread writes to them meanwhile. One could, if the library has shared their address.
    pub unsafe fn thread_local_bytes(&self) -> Vec<u8> {
        let library = self.state.images.first().root();
        match library.thread_local_layout().size() {
            0 => (0..WINDOWS * WINDOW).map(|offset| self.emulated_byte(offset)).collect(),
            // SAFETY: the block has that size and was initialized, and nothing writes to it during the copy.
            size => unsafe { std::slice::from_raw_parts(self.locals.block(library), size) }.to_vec(),
        }
    }

    /// It is 0 past the end of its variable's block, and until the thread has used the variable.
    fn emulated_byte(&self, offset: usize) -> u8 {
        let variable =
            emulated_thread_local(self, offset / WINDOW).filter(|bytes| offset % WINDOW < bytes.len());
        // SAFETY: the byte is in a block that lasts as long as the thread's locals.
        variable.map_or(0, |bytes| unsafe { bytes.cast::<u8>().add(offset % WINDOW).read_volatile() })
    }
}
