//! `rand` and its like, with the state that libc would share with the host kept apart. Bionic's `random` cannot be given
//! a state of the caller's, so its numbers are those of `lrand48` here.

use ebb_guest::lock;
use std::ffi::{c_long, c_uint};
use std::sync::Mutex;

type Generator = [u16; 3];

/// As POSIX has it.
const fn seeded(seed: u32) -> Generator {
    [0x330e, seed as u16, (seed >> 16) as u16]
}

static RANDOM: Mutex<Generator> = Mutex::new(seeded(1));
static RAND48: Mutex<Generator> = Mutex::new(seeded(0x1234_abcd));

unsafe extern "C" {
    safe fn erand48(generator: &mut Generator) -> f64;
    safe fn nrand48(generator: &mut Generator) -> c_long;
    safe fn jrand48(generator: &mut Generator) -> c_long;
}

pub extern "C" fn srandom(seed: c_uint) {
    *lock(&RANDOM) = seeded(seed);
}

pub extern "C" fn random() -> c_long {
    nrand48(&mut lock(&RANDOM))
}

pub extern "C" fn srand48(seed: c_long) {
    *lock(&RAND48) = seeded(seed as u32);
}

pub extern "C" fn drand48() -> f64 {
    erand48(&mut lock(&RAND48))
}

pub extern "C" fn lrand48() -> c_long {
    nrand48(&mut lock(&RAND48))
}

pub extern "C" fn mrand48() -> c_long {
    jrand48(&mut lock(&RAND48))
}
