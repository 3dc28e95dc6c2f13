//! The processor. Each architecture has one file, and they all define the same names.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::*;

/// The bytes from one function of [`numbered_stubs!`](crate::numbered_stubs) to the next.
pub const STUB_SIZE: usize = 16;

/// What an ELF relocation asks for, whatever the architecture calls it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relocation {
    /// No change.
    Nothing,
    /// The module's base plus the addend.
    Relative,
    /// A symbol's address plus the addend.
    Address,
    /// A symbol's address. The addend means something else, such as where `-z mark-plt` put the PLT entry.
    BareAddress,
    /// What the function at the base plus the addend returns.
    Indirect,
    /// The id of the module that defines a thread-local.
    TlsModule,
    /// A thread-local's offset among those of its module.
    TlsOffset,
    /// A function that finds a thread-local, and its argument.
    TlsDescriptor,
}
