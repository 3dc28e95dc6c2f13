//! Everything that is particular to x86-64.

use super::Relocation;
use object::elf;
use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};
use std::arch::{asm, is_x86_feature_detected};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The `e_machine` of this architecture's libraries.
pub const MACHINE: elf::Machine = elf::EM_X86_64;
/// The name of glibc's linker.
pub const GLIBC_LINKER: &std::ffi::CStr = c"ld-linux-x86-64.so.2";
/// Where Debian keeps this architecture's libraries.
pub const GLIBC_FOLDERS: [&str; 2] = ["/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu"];

/// The subfolders for libraries that need more than any x86-64 has, and that this processor can run. Best first.
pub fn library_subfolders() -> &'static [&'static str] {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2"),
        has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe"),
        has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
    ];
    let reached = levels.iter().take_while(|&&is_reached| is_reached).count();
    &["glibc-hwcaps/x86-64-v4", "glibc-hwcaps/x86-64-v3", "glibc-hwcaps/x86-64-v2"][levels.len() - reached..]
}

/// What a relocation type asks for, or the name of one that cannot be applied to a private library.
#[inline]
pub fn relocation(kind: elf::RelocationType) -> Result<Relocation, &'static str> {
    Ok(match kind {
        elf::R_X86_64_NONE => Relocation::Nothing,
        elf::R_X86_64_64 => Relocation::Address,
        elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT => Relocation::BareAddress,
        elf::R_X86_64_RELATIVE => Relocation::Relative,
        elf::R_X86_64_DTPMOD64 => Relocation::TlsModule,
        elf::R_X86_64_DTPOFF64 => Relocation::TlsOffset,
        elf::R_X86_64_TLSDESC => Relocation::TlsDescriptor,
        elf::R_X86_64_IRELATIVE => Relocation::Indirect,
        elf::R_X86_64_PC32 => return Err("R_X86_64_PC32"),
        elf::R_X86_64_COPY => return Err("R_X86_64_COPY"),
        elf::R_X86_64_32 => return Err("R_X86_64_32"),
        elf::R_X86_64_TPOFF64 => return Err("R_X86_64_TPOFF64, static thread-local storage"),
        _ => return Err("unknown"),
    })
}

/// Gives functions C names that only this library's own code can link to. `#[no_mangle]` would export them.
#[macro_export]
macro_rules! hidden_symbols {
    ($($name:literal => $function:path,)*) => {$(
        ::std::arch::global_asm!(
            concat!(".globl ", $name, "\n.hidden ", $name, "\n.type ", $name, ", @function\n", $name, ":"),
            "jmp {}",
            sym $function,
        );
    )*};
}

/// The body of a naked function at which a program starts. It calls `$main`, which does not return, with the address of
/// the number of its arguments.
#[macro_export]
macro_rules! start_program {
    ($main:path) => {
        ::std::arch::naked_asm!("xor ebp, ebp", "mov rdi, rsp", "and rsp, -16", "call {}", "ud2", sym $main)
    };
}

/// The body of a naked function that has one to three integer arguments. It goes on to `$target`, which gets
/// those and then the address that the call returns to.
#[macro_export]
macro_rules! pass_return_address {
    (after 1 to $target:path) => { $crate::pass_return_address!(in "rsi" to $target) };
    (after 2 to $target:path) => { $crate::pass_return_address!(in "rdx" to $target) };
    (after 3 to $target:path) => { $crate::pass_return_address!(in "rcx" to $target) };
    (in $register:literal to $target:path) => {
        ::std::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $target)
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
            "2:",
            "mov eax, offset .Lnumber",
            "movd xmm4, eax",
            "jmp {target}",
            ".org 2b + {size}, 0xcc",
            ".set .Lnumber, .Lnumber + 1",
            ".endr",
            count = const $count,
            size = const $crate::arch::STUB_SIZE,
            target = sym $target,
        )
    };
}

/// The code of a function that goes on to the one whose address is stored `distance` bytes after its own start.
pub fn jump_through(distance: u16) -> [u8; super::STUB_SIZE] {
    const LEN: i32 = 10;
    let [a, b, c, d] = (i32::from(distance) - LEN).to_le_bytes();
    // endbr64; jmp [rip + distance - LEN]; int3...
    [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, a, b, c, d, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc]
}

/// The state of AMX's tiles, which a process must ask the kernel for before it uses them.
const TILE_DATA: u64 = 18;

/// Whether the process has asked for, and got, the registers that not every process may use.
pub fn has_optional_registers() -> bool {
    const ARCH_GET_XCOMP_PERM: u64 = 0x1022;
    let mut permitted = 0u64;
    // SAFETY: the request writes one word, or fails on a kernel that does not know it.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_GET_XCOMP_PERM, &raw mut permitted) };
    permitted >> TILE_DATA & 1 != 0
}

/// Asks for those registers. False if they are refused.
pub fn request_optional_registers() -> bool {
    const ARCH_REQ_XCOMP_PERM: u64 = 0x1023;
    // SAFETY: the request takes no memory.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, TILE_DATA) == 0 }
}

/// The system calls by which a library asks about those registers.
pub const CALLS_FOR_OPTIONAL_REGISTERS: [std::ffi::c_long; 1] = [libc::SYS_arch_prctl];

/// A number that tells this thread from every other living one. It is never 0.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at fs:0, and it never changes for a thread.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

/// A thread's rounding, treatment of denormal numbers, and floating-point traps.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatMode {
    mxcsr: u32,
    x87_control: u16,
}

impl FloatMode {
    /// What a process starts with.
    pub const DEFAULT: Self = Self { mxcsr: 0x1f80, x87_control: 0x037f };
    /// The default, but with denormal numbers treated as zero, as operands and as results.
    pub const FLUSH_DENORMALS: Self = Self { mxcsr: Self::DEFAULT.mxcsr | 0x8040, ..Self::DEFAULT };

    /// Sets this mode, and gives the one before. Rust assumes the default mode, so do no floating-point
    /// arithmetic in Rust under another.
    #[inline]
    pub fn install(self) -> Self {
        let mut previous = Self { mxcsr: 0, x87_control: 0 };
        let Self { mxcsr, x87_control } = &mut previous;
        // SAFETY: stores the two registers in fields of their sizes.
        unsafe { asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) mxcsr, in(reg) x87_control, options(nostack)) };
        if previous.mxcsr != self.mxcsr {
            // SAFETY: every mode is a constant or came from the processor, so no reserved bit is set.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &self.mxcsr, options(nostack, readonly)) };
        }
        if previous.x87_control != self.x87_control {
            // SAFETY: pending exceptions are cleared before any is unmasked, so none is raised.
            unsafe { asm!("fnclex", "fldcw [{}]", in(reg) &self.x87_control, options(nostack, readonly)) };
        }
        previous
    }
}

/// The requests of `prctl` whose answers are among [`cpu_features`].
pub const FEATURE_REQUESTS: [std::ffi::c_int; 0] = [];

/// Everything about the processor that can change which code a library picks. Stored keys hold these words in
/// this order, so new ones go at the end.
pub fn cpu_features() -> impl Iterator<Item = u64> {
    let basic = __cpuid(1);
    let extended = __cpuid(7);
    // The kernel may withhold registers that the processor has.
    let may_use_avx = is_x86_feature_detected!("avx").into();
    let may_use_avx512 = is_x86_feature_detected!("avx512f").into();
    // SAFETY: the instruction exists wherever `xsave` is usable.
    let usable_registers = if is_x86_feature_detected!("xsave") { unsafe { _xgetbv(0) } } else { 0 };
    // It has AVX-VNNI, AVX512-BF16 and AVX10, and is all zeros on a processor that lacks it.
    let further = __cpuid_count(7, 1);
    [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx, may_use_avx, may_use_avx512]
        .into_iter()
        .chain([further.eax, further.ebx, further.ecx, further.edx])
        .map(u64::from)
        .chain([usable_registers])
}

/// Asks an indirect function which implementation to use.
///
/// # Safety
/// `resolver` is the address of such a function, in a relocated module.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    // SAFETY: a resolver takes no arguments on this architecture.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, rsi",
        "mov rsi, rsp",
        "mov rsp, rdx",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Whether Rust's own thread-locals use TLS descriptors here. If not, they call `__tls_get_addr`.
pub const OWN_TLS_USES_DESCRIPTORS: bool = false;

/// The `xsave` components that compiled code can keep values in across a call of a TLS descriptor: x87, SSE,
/// AVX, the three of AVX-512, and APX's extra general registers.
#[doc(hidden)]
pub const SAVED_COMPONENTS: u32 = 1 << 19 | 0b1110_0111;

/// The bytes that `xsave` needs for those; 0 if there is only `fxsave`.
#[doc(hidden)]
pub static XSAVE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Must be called before the first use of a function that [`tls_descriptor!`](crate::tls_descriptor) defines.
pub fn prepare_tls_descriptors() {
    const STATE_LEAF: u32 = 0xd;
    const LEGACY_AREA_AND_HEADER: u32 = 512 + 64;
    if XSAVE_SIZE.load(Relaxed) != 0 || !is_x86_feature_detected!("xsave") {
        return;
    }
    let components = SAVED_COMPONENTS & __cpuid_count(STATE_LEAF, 0).eax;
    let ends = (2..u32::BITS).filter(|component| components >> component & 1 != 0).map(|component| {
        let layout = __cpuid_count(STATE_LEAF, component);
        layout.ebx + layout.eax // Its offset and its size.
    });
    XSAVE_SIZE.store(ends.fold(LEGACY_AREA_AND_HEADER, u32::max) as usize, Relaxed);
}

/// Defines `$name` as the function of a TLS descriptor. `$address` is an `extern "C"` function from the
/// descriptor's argument to the variable's address.
///
/// Such a function takes the descriptor in rax, gives an offset from the thread pointer in rax, and must keep
/// every other register.
#[macro_export]
macro_rules! tls_descriptor {
    ($visibility:vis $name:ident, $address:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            ::std::arch::naked_asm!(
                "push rbp",
                "mov rbp, rsp",
                ".irp r, rbx, rdi, rsi, rdx, rcx, r8, r9, r10, r11", "push \\r", ".endr",
                "mov rdi, [rax + 8]",
                "mov rbx, [rip + {size}@GOTPCREL]",
                "mov rbx, [rbx]",
                "test rbx, rbx",
                "jz 2f",
                "sub rsp, rbx",
                "and rsp, -64",
                // `xsave` leaves most of its header alone, and `xrstor` needs that to be zero.
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "mov qword ptr [rsp + 512 + 8 * \\n], 0", ".endr",
                "mov eax, {components}",
                "xor edx, edx",
                "xsave [rsp]",
                "call {address}",
                "mov rbx, rax",
                "mov eax, {components}",
                "xor edx, edx",
                "xrstor [rsp]",
                "mov rax, rbx",
                "jmp 3f",
                "2:",
                "sub rsp, 512",
                "and rsp, -16",
                "fxsave [rsp]",
                "call {address}",
                "fxrstor [rsp]",
                "3:",
                "sub rax, fs:0",
                "lea rsp, [rbp - 72]",
                ".irp r, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rbx", "pop \\r", ".endr",
                "pop rbp",
                "ret",
                size = sym $crate::arch::XSAVE_SIZE,
                components = const $crate::arch::SAVED_COMPONENTS,
                address = sym $address,
            )
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::arch::x86_64::__m256i;
    use std::mem::transmute;

    extern "C" fn clear_vector_registers(argument: usize) -> usize {
        // SAFETY: the test runs only with AVX, and every vector register is declared as lost.
        unsafe { asm!("vzeroall", clobber_abi("C")) };
        argument
    }
    crate::tls_descriptor!(descriptor_function, clear_vector_registers);

    #[target_feature(enable = "avx")]
    fn hold_across_the_call(mut vector: __m256i, argument: usize) -> (__m256i, usize) {
        let descriptor = [descriptor_function as *const () as usize, argument];
        let offset;
        // SAFETY: this is how compiled code calls a descriptor.
        unsafe { asm!("call [rax]", inout("rax") &descriptor => offset, inout("ymm3") vector) };
        (vector, offset)
    }

    #[test]
    fn a_tls_descriptor_keeps_the_upper_halves_of_avx_registers() {
        assert!(is_x86_feature_detected!("avx"), "this test needs AVX");
        prepare_tls_descriptors();
        let lanes = [1u64, 2, 3, 4];
        // SAFETY: the processor has AVX, and a vector is four such lanes.
        let (kept, offset) = unsafe {
            let (vector, offset) = hold_across_the_call(transmute::<[u64; 4], __m256i>(lanes), 0x1234);
            (transmute::<__m256i, [u64; 4]>(vector), offset)
        };
        assert_eq!(kept, lanes);
        assert_eq!(offset.wrapping_add(thread_pointer()), 0x1234);
    }
}
