//! `rand` and its like, with the state that libc would share with the host kept apart. They give libc's numbers.

use crate::crt::posix::hidden_state::Shared;
use ebb_guest::lock;
use std::ffi::{c_int, c_long, c_uint, c_void};
use std::sync::Mutex;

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
