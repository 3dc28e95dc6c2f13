//! Everything that is particular to aarch64.
//!
//! No instruction is ever written to memory, so the instruction cache needs no care: the kernel keeps it right for
//! mapped files. Private modules are mapped without `PROT_BTI`, so their branches are not checked, and each
//! function written here starts with `bti c` (`hint 34`) in case the plugin's are. Signed return addresses
//! (PAC) need nothing from a linker.

use super::Relocation;
use object::elf;
use std::arch::asm;
use std::ffi::c_int;

/// The `e_machine` of this architecture's libraries.
pub const MACHINE: elf::Machine = elf::EM_AARCH64;
/// The name of glibc's linker.
pub const GLIBC_LINKER: &std::ffi::CStr = c"ld-linux-aarch64.so.1";
/// Where Debian keeps this architecture's libraries.
pub const GLIBC_FOLDERS: [&str; 2] = ["/usr/lib/aarch64-linux-gnu", "/lib/aarch64-linux-gnu"];

/// The subfolders for libraries that need a particular processor. glibc defines none for aarch64.
pub fn library_subfolders() -> &'static [&'static str] {
    &[]
}

/// What a relocation type asks for, or the name of one that cannot be applied to a private library.
#[inline]
pub fn relocation(kind: elf::RelocationType) -> Result<Relocation, &'static str> {
    Ok(match kind {
        elf::R_AARCH64_NONE => Relocation::Nothing,
        elf::R_AARCH64_ABS64 | elf::R_AARCH64_GLOB_DAT | elf::R_AARCH64_JUMP_SLOT => Relocation::Address,
        elf::R_AARCH64_RELATIVE => Relocation::Relative,
        elf::R_AARCH64_TLS_DTPMOD => Relocation::TlsModule,
        elf::R_AARCH64_TLS_DTPREL => Relocation::TlsOffset,
        elf::R_AARCH64_TLSDESC => Relocation::TlsDescriptor,
        elf::R_AARCH64_IRELATIVE => Relocation::Indirect,
        elf::R_AARCH64_COPY => return Err("R_AARCH64_COPY"),
        elf::R_AARCH64_TLS_TPREL => return Err("R_AARCH64_TLS_TPREL, static thread-local storage"),
        _ => return Err("unknown"),
    })
}

/// Gives functions C names that only this library's own code can link to. `#[no_mangle]` would export them.
#[macro_export]
macro_rules! hidden_symbols {
    ($($name:literal => $function:path,)*) => {$(
        ::std::arch::global_asm!(
            ".p2align 2",
            concat!(".globl ", $name, "\n.hidden ", $name, "\n.type ", $name, ", %function\n", $name, ":"),
            "hint 34",
            "b {}",
            sym $function,
        );
    )*};
}

/// The body of a naked function at which a program starts. It calls `$main`, which does not return, with the address of
/// the number of its arguments.
#[macro_export]
macro_rules! start_program {
    ($main:path) => {
        ::std::arch::naked_asm!("hint 34", "mov x29, 0", "mov x0, sp", "bl {}", "brk 1", sym $main)
    };
}

/// The body of a naked function that has one to three integer arguments. It goes on to `$target`, which gets
/// those and then the address that the call returns to.
#[macro_export]
macro_rules! pass_return_address {
    (after 1 to $target:path) => { $crate::pass_return_address!(in "x1" to $target) };
    (after 2 to $target:path) => { $crate::pass_return_address!(in "x2" to $target) };
    (after 3 to $target:path) => { $crate::pass_return_address!(in "x3" to $target) };
    (in $register:literal to $target:path) => {
        ::std::arch::naked_asm!("hint 34", concat!("mov ", $register, ", x30"), "b {}", sym $target)
    };
}

/// The body of a naked function that is `$count` functions, [`STUB_SIZE`](crate::arch::STUB_SIZE) bytes apart. Each
/// goes on to `$target` with its arguments, and with its own number as the bits of the fifth floating-point one.
#[macro_export]
macro_rules! numbered_stubs {
    ($count:expr, $target:path) => {
        ::std::arch::naked_asm!(
            ".set .Lnumber, 0",
            ".rept {count}",
            "hint 34",
            "mov x9, .Lnumber",
            "fmov d4, x9",
            "b {target}",
            ".set .Lnumber, .Lnumber + 1",
            ".endr",
            count = const $count,
            target = sym $target,
        )
    };
}

/// The code of a function that goes on to the one whose address is stored `distance` bytes after its own start. That is
/// a multiple of 8.
pub fn jump_through(distance: u16) -> [u8; super::STUB_SIZE] {
    let words_after_load = u32::from(distance) / 4 - 1;
    // bti c; ldr x16, . + 4 * words_after_load; br x16; brk 1
    let code: [u32; 4] = [0xd503_245f, 0x5800_0010 | words_after_load << 5, 0xd61f_0200, 0xd420_0020];
    std::array::from_fn(|index| code[index / 4].to_le_bytes()[index % 4])
}

/// Whether the process has asked for, and got, the registers that not every process may use. There are none.
pub fn has_optional_registers() -> bool {
    false
}

/// Asks for those registers. False if they are refused.
pub fn request_optional_registers() -> bool {
    false
}

/// The system calls by which a library asks about those registers.
pub const CALLS_FOR_OPTIONAL_REGISTERS: [std::ffi::c_long; 0] = [];

/// A number that tells this thread from every other living one. It is never 0.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register that never changes for a thread.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

/// A thread's rounding, treatment of denormal numbers, and floating-point traps.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatMode {
    fpcr: u64,
    fpsr: u64,
}

impl FloatMode {
    /// What a process starts with.
    pub const DEFAULT: Self = Self { fpcr: 0, fpsr: 0 };
    /// The default, but with denormal numbers treated as zero, as operands and as results.
    pub const FLUSH_DENORMALS: Self = Self { fpcr: 1 << 24, ..Self::DEFAULT };

    /// Sets this mode, and gives the one before. Rust assumes the default mode, so do no floating-point
    /// arithmetic in Rust under another.
    #[inline]
    pub fn install(self) -> Self {
        let mut previous = Self::DEFAULT;
        // SAFETY: only reads the two registers.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) previous.fpcr, out(reg) previous.fpsr, options(nostack))
        };
        if previous != self {
            // SAFETY: every mode is a constant or came from the processor, so no reserved bit is set.
            unsafe {
                asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.fpcr, in(reg) self.fpsr, options(nostack))
            };
        }
        previous
    }
}

fn hardware_capabilities() -> [u64; 2] {
    // SAFETY: reads the auxiliary vector.
    [libc::AT_HWCAP, libc::AT_HWCAP2].map(|entry| unsafe { libc::getauxval(entry) })
}

/// The requests of `prctl` whose answers are among [`cpu_features`]: `PR_SVE_GET_VL` and `PR_SME_GET_VL`.
pub const FEATURE_REQUESTS: [c_int; 2] = [51, 64];

/// Everything about the processor that can change which code a library picks. Stored keys hold these words in
/// this order, so new ones go at the end.
pub fn cpu_features() -> impl Iterator<Item = u64> {
    // SAFETY: both requests only read, and one that the kernel does not know gives -1.
    let vector_lengths = FEATURE_REQUESTS.map(|request| unsafe { libc::prctl(request) } as u64);
    hardware_capabilities().into_iter().chain(vector_lengths)
}

/// Asks an indirect function which implementation to use.
///
/// # Safety
/// `resolver` is the address of such a function, in a relocated module.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    /// Set in the first argument to say that there is a second.
    const HAS_ARGUMENT: u64 = 1 << 62;
    /// The struct's own size, then both words of capabilities.
    type Argument = [u64; 3];
    let [first, second] = hardware_capabilities();
    // SAFETY: this is the signature with which glibc calls a resolver.
    let resolver = unsafe { std::mem::transmute::<usize, extern "C" fn(u64, &Argument) -> usize>(resolver) };
    resolver(first | HAS_ARGUMENT, &[size_of::<Argument>() as u64, first, second])
}

/// Calls `function` on the stack that ends at `top`, with `argument` and with the address at which the free part of
/// the present stack ends. The frame pointer links the two stacks, for debuggers.
///
/// # Safety
/// `top` is a multiple of 16, with a stack below it that nothing else uses. It is sound to call `function` with
/// `argument`, and it does not unwind.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(
    argument: *mut std::ffi::c_void,
    function: unsafe extern "C" fn(*mut std::ffi::c_void, usize),
    top: usize,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov x9, x1",
        "mov x1, sp",
        "mov sp, x2",
        "blr x9",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Whether Rust's own thread-locals use TLS descriptors here. If not, they call `__tls_get_addr`.
pub const OWN_TLS_USES_DESCRIPTORS: bool = true;

/// Must be called before the first use of a function that [`tls_descriptor!`](crate::tls_descriptor) defines.
/// The registers to keep have a fixed size here, so there is nothing to find out.
pub fn prepare_tls_descriptors() {}

/// Defines `$name` as the function of a TLS descriptor. `$address` is an `extern "C"` function from the
/// descriptor's argument to the variable's address.
///
/// Such a function takes the descriptor in x0, gives an offset from the thread pointer in x0, and must keep
/// every other register.
#[macro_export]
macro_rules! tls_descriptor {
    ($visibility:vis $name:ident, $address:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            ::std::arch::naked_asm!(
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
