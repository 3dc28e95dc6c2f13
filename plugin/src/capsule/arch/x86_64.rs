//! Everything that is particular to x86-64.

use super::linker::Relocation;
use super::locals;
use std::arch::{asm, is_x86_feature_detected, naked_asm, x86_64::__cpuid};

pub const MACHINE: u16 = 62;
pub const LIBRARY_FOLDERS: [&str; 2] = ["/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu"];

/// What an ELF relocation type asks for, or the name of one that the linker cannot apply.
pub fn relocation(kind: u32) -> Result<Relocation, &'static str> {
    Ok(match kind {
        0 => Relocation::Nothing,
        1 | 6 | 7 => Relocation::Address,
        8 => Relocation::Relative,
        16 => Relocation::TlsModule,
        17 => Relocation::TlsOffset,
        36 => Relocation::TlsDescriptor,
        37 => Relocation::Indirect,
        2 => return Err("R_X86_64_PC32"),
        5 => return Err("R_X86_64_COPY"),
        10 => return Err("R_X86_64_32"),
        18 => return Err("R_X86_64_TPOFF64, static thread-local storage"),
        _ => return Err("unknown"),
    })
}

/// Gives functions C names inside the plugin. `#[no_mangle]` would export them.
macro_rules! hidden {
    ($($name:literal => $function:path,)*) => {$(
        std::arch::global_asm!(
            concat!(".globl ", $name, "\n.hidden ", $name, "\n.type ", $name, ", @function\n", $name, ":"),
            "jmp {}",
            sym $function,
        );
    )*};
}
pub(super) use hidden;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at fs:0, and it never changes for a thread.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

/// MXCSR and the x87 control word.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatMode(u32, u16);

impl FloatMode {
    pub const DEFAULT: Self = Self(0x1f80, 0x037f);

    /// Sets this mode, and gives the one before.
    #[inline]
    pub fn install(self) -> Self {
        let mut old = Self(0, 0);
        // SAFETY: the values came from the processor or are constants, and the plugin's Rust code does no
        // floating-point arithmetic. Pending x87 exceptions are cleared before any is unmasked.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut old.0, in(reg) &raw mut old.1, options(nostack));
            if old.0 != self.0 {
                asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack, readonly));
            }
            if old.1 != self.1 {
                asm!("fnclex", "fldcw [{}]", in(reg) &raw const self.1, options(nostack, readonly));
            }
        }
        old
    }
}

/// Treats denormal numbers as zero until the call ends.
pub fn flush_denormals() {
    FloatMode(FloatMode::DEFAULT.0 | 0x8040, FloatMode::DEFAULT.1).install();
}

/// Everything about the processor that can change how weights are packed.
pub fn cpu_features() -> Vec<u64> {
    let (basic, extended) = (__cpuid(1), __cpuid(7));
    // The kernel may withhold registers that the processor has.
    let usable = [is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512f")].map(u32::from);
    [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx, usable[0], usable[1]]
        .map(u64::from)
        .into()
}

/// Asks an indirect function which implementation to use.
///
/// # Safety
/// `resolver` is such a function, in a relocated module.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// The plugin's own thread-locals go through `__tls_get_addr`, which is wrapped at link time.
pub fn adopt_own_thread_locals() -> bool {
    true
}

/// The function of a TLS descriptor. It takes the descriptor in rax, gives an offset from the thread pointer
/// in rax, and must keep every other register.
#[unsafe(naked)]
pub unsafe extern "C" fn tls_descriptor() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp r, rdi, rsi, rdx, rcx, r8, r9, r10, r11", "push \\r", ".endr",
        "sub rsp, 512",
        "and rsp, -16",
        "fxsave [rsp]",
        "mov rdi, [rax + 8]",
        "call {}",
        "sub rax, fs:0",
        "fxrstor [rsp]",
        "lea rsp, [rbp - 64]",
        ".irp r, r11, r10, r9, r8, rcx, rdx, rsi, rdi", "pop \\r", ".endr",
        "pop rbp",
        "ret",
        sym locals::address,
    )
}
