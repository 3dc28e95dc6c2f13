//! Everything that is particular to aarch64.
//!
//! The linker writes no instructions, so the instruction cache needs no care: the kernel keeps it right for
//! mapped files. Private modules are mapped without `PROT_BTI`, so their branches are not checked, and each
//! function written here starts with `bti c` (`hint 34`) in case the plugin's are. Signed return addresses
//! (PAC) need nothing from a linker.

use super::linker::{self, Relocation};
use super::{context, locals};
use std::arch::{asm, naked_asm};
use std::ffi::c_int;

pub const MACHINE: u16 = 183;
pub const LIBRARY_FOLDERS: [&str; 2] = ["/usr/lib/aarch64-linux-gnu", "/lib/aarch64-linux-gnu"];

/// What an ELF relocation type asks for, or the name of one that the linker cannot apply.
pub fn relocation(kind: u32) -> Result<Relocation, &'static str> {
    Ok(match kind {
        0 => Relocation::Nothing,
        257 | 1025 | 1026 => Relocation::Address,
        1027 => Relocation::Relative,
        1028 => Relocation::TlsModule,
        1029 => Relocation::TlsOffset,
        1031 => Relocation::TlsDescriptor,
        1032 => Relocation::Indirect,
        1024 => return Err("R_AARCH64_COPY"),
        1030 => return Err("R_AARCH64_TLS_TPREL, static thread-local storage"),
        _ => return Err("unknown"),
    })
}

/// Gives functions C names inside the plugin. `#[no_mangle]` would export them.
macro_rules! hidden {
    ($($name:literal => $function:path,)*) => {$(
        std::arch::global_asm!(
            ".p2align 2",
            concat!(".globl ", $name, "\n.hidden ", $name, "\n.type ", $name, ", %function\n", $name, ":"),
            "hint 34",
            "b {}",
            sym $function,
        );
    )*};
}
pub(super) use hidden;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register that never changes for a thread.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

/// FPCR and FPSR.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatMode(u64, u64);

impl FloatMode {
    pub const DEFAULT: Self = Self(0, 0);

    /// Sets this mode, and gives the one before.
    #[inline]
    pub fn install(self) -> Self {
        let mut old = Self(0, 0);
        // SAFETY: the values came from the processor or are constants, and the plugin's Rust code does no
        // floating-point arithmetic.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) old.0, out(reg) old.1, options(nostack));
            if old != self {
                asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.0, in(reg) self.1, options(nostack));
            }
        }
        old
    }
}

/// Treats denormal numbers as zero until the call ends.
pub fn flush_denormals() {
    FloatMode(1 << 24, 0).install();
}

/// Everything about the processor that can change how weights are packed.
pub fn cpu_features() -> Vec<u64> {
    const PR_SVE_GET_VL: c_int = 51;
    const PR_SME_GET_VL: c_int = 64;
    // SAFETY: these calls only read; an unknown one gives -1.
    unsafe {
        vec![
            libc::getauxval(libc::AT_HWCAP),
            libc::getauxval(libc::AT_HWCAP2),
            libc::prctl(PR_SVE_GET_VL) as u64,
            libc::prctl(PR_SME_GET_VL) as u64,
        ]
    }
}

/// Asks an indirect function which implementation to use.
///
/// # Safety
/// `resolver` is such a function, in a relocated module.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    /// Says that the second argument is there: its own size, then both capability words.
    const HAS_ARGUMENT: u64 = 1 << 62;
    // SAFETY: the caller's promise; the arguments are those that glibc passes.
    unsafe {
        let capabilities = [24, libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)];
        let resolver = std::mem::transmute::<usize, extern "C" fn(u64, &[u64; 3]) -> usize>(resolver);
        resolver(capabilities[1] | HAS_ARGUMENT, &capabilities)
    }
}

/// Points the plugin's own TLS descriptors at the context. They never call `__tls_get_addr`, so wrapping
/// that at link time does not catch them.
pub fn adopt_own_thread_locals() -> bool {
    linker::system::rebind_own_descriptors(own_descriptor as *const () as usize)
}

/// Defines the function of a TLS descriptor. It takes the descriptor in x0, gives an offset from the thread
/// pointer in x0, and must keep every other register. `$address` maps the descriptor's argument to an address.
macro_rules! descriptor_function {
    ($name:ident, $address:path) => {
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                "hint 34",
                "stp x29, x30, [sp, #-16]!",
                "mov x29, sp",
                "sub sp, sp, #672",
                ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18",
                "str x\\n, [sp, #512 + 8 * \\n]",
                ".endr",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "str q\\n, [sp, #16 * \\n]",
                ".endr",
                "ldr x0, [x0, #8]",
                "bl {}",
                "mrs x1, tpidr_el0",
                "sub x0, x0, x1",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "ldr q\\n, [sp, #16 * \\n]",
                ".endr",
                ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18",
                "ldr x\\n, [sp, #512 + 8 * \\n]",
                ".endr",
                "mov sp, x29",
                "ldp x29, x30, [sp], #16",
                "ret",
                sym $address,
            )
        }
    };
}
descriptor_function!(tls_descriptor, locals::address);
descriptor_function!(own_descriptor, context::own_local);
