//! Functions that keep state in libc between calls. The host must not see the library's use of them, so the
//! capsules have that state apart, and share it with each other as libraries would.

use super::dates;
use ebb_guest::lock;
use libc::{time_t, tm};
use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

/// A variable that only libc and the library read and write. It starts as zeros.
struct Shared<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: Rust only passes its address on. The library must keep threads apart, as it must with libc's own.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    fn get(&self) -> *mut T {
        self.0.get().cast()
    }
}

pub unsafe extern "C" fn strtok(text: *mut c_char, delimiters: *const c_char) -> *mut c_char {
    static REST: Shared<*mut c_char> = Shared::new();
    // SAFETY: the arguments have the contract of `strtok`'s.
    unsafe { libc::strtok_r(text, delimiters, REST.get()) }
}

static DATE: Shared<tm> = Shared::new();
/// What `asctime_r` asks for.
static DATE_TEXT: Shared<[c_char; 26]> = Shared::new();

pub extern "C" fn gmtime(time: &time_t) -> *mut tm {
    // SAFETY: there is room for the date.
    unsafe { dates::gmtime_r(time, DATE.get()) }
}

pub extern "C" fn localtime(time: &time_t) -> *mut tm {
    // SAFETY: there is room for the date.
    unsafe { dates::localtime_r(time, DATE.get()) }
}

pub unsafe extern "C" fn asctime(date: *const tm) -> *mut c_char {
    // SAFETY: the library passes a date, and there is room for the text.
    unsafe { libc::asctime_r(date, DATE_TEXT.get().cast()) }
}

pub extern "C" fn ctime(time: &time_t) -> *mut c_char {
    // SAFETY: there is room for the text.
    unsafe { libc::ctime_r(time, DATE_TEXT.get().cast()) }
}

/// More room than `struct random_data` and `struct drand48_data` need.
type Generator = [u64; 8];

unsafe extern "C" {
    fn initstate_r(seed: c_uint, table: *mut c_void, size: usize, generator: *mut Generator) -> c_int;
    fn random_r(generator: *mut Generator, out: &mut i32) -> c_int;
    fn srand48_r(seed: c_long, generator: *mut Generator) -> c_int;
    fn drand48_r(generator: *mut Generator, out: &mut f64) -> c_int;
    fn lrand48_r(generator: *mut Generator, out: &mut c_long) -> c_int;
    fn mrand48_r(generator: *mut Generator, out: &mut c_long) -> c_int;
}

static RANDOM: Shared<Generator> = Shared::new();
/// It guards `RANDOM` too, since these functions may be called on several threads at once.
static IS_SEEDED: Mutex<bool> = Mutex::new(false);

fn seed_random(is_seeded: &mut bool, seed: c_uint) {
    /// Its size chooses the algorithm, and this one gives the numbers that libc's `random` does.
    type Table = [i32; 32];
    static TABLE: Shared<Table> = Shared::new();
    // SAFETY: the caller has the lock, and the generator is zeros or has been set up before.
    unsafe { initstate_r(seed, TABLE.get().cast(), size_of::<Table>(), RANDOM.get()) };
    *is_seeded = true;
}

pub extern "C" fn srandom(seed: c_uint) {
    seed_random(&mut lock(&IS_SEEDED), seed);
}

pub extern "C" fn random() -> c_long {
    let mut is_seeded = lock(&IS_SEEDED);
    if !*is_seeded {
        seed_random(&mut is_seeded, 1);
    }
    let mut number = 0;
    // SAFETY: the generator is set up, and locked.
    unsafe { random_r(RANDOM.get(), &mut number) };
    number.into()
}

static RAND48: Shared<Generator> = Shared::new();

pub extern "C" fn srand48(seed: c_long) {
    // SAFETY: there is room for the generator.
    unsafe { srand48_r(seed, RAND48.get()) };
}

fn draw48<T: Default>(draw: unsafe extern "C" fn(*mut Generator, &mut T) -> c_int) -> T {
    let mut number = T::default();
    // SAFETY: the generator is seeded, or is zeros, which these functions take too.
    unsafe { draw(RAND48.get(), &mut number) };
    number
}

pub extern "C" fn drand48() -> f64 {
    draw48(drand48_r)
}

pub extern "C" fn lrand48() -> c_long {
    draw48(lrand48_r)
}

pub extern "C" fn mrand48() -> c_long {
    draw48(mrand48_r)
}
