//! Seeded fuzzing of the plugin's parsers, which are included by path because a cdylib cannot be linked.
//!
//! Each test mutates real inputs for `EBB_FUZZ_ROUNDS` rounds (default 20,000) from `EBB_FUZZ_SEED`. A parser
//! must not panic or hang, and what it accepts must keep its invariants. A debug build also traps overflow.

#[allow(dead_code)]
#[path = "../../src/capsule/linker/cache.rs"]
mod cache;
#[allow(dead_code, unused_imports)]
#[path = "../../src/capsule/linker/elf/mod.rs"]
mod elf;
#[allow(dead_code)]
#[path = "../../src/weights/flatbuffer.rs"]
mod flatbuffer;
#[allow(dead_code)]
#[path = "../../src/weights/skeleton.rs"]
mod skeleton;
#[allow(dead_code)]
#[path = "../../src/weights/wire.rs"]
mod wire;

mod libraries;
mod models;

use std::ops::Range;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("EBB_FUZZ_SEED", 1))
}

/// Shows `accepts` many mutants of `original`, changed within `hot`. Some must pass and some must not, or the
/// mutations are not reaching the parser.
fn fuzz(original: &[u8], hot: &[Range<usize>], accepts: impl Fn(&[u8]) -> bool) {
    assert!(accepts(original), "the original is refused");
    let (mut random, mut bytes, mut outcomes) = (random(), original.to_vec(), [0; 2]);
    for _ in 0..setting("EBB_FUZZ_ROUNDS", 20_000) {
        let mut changed = Vec::new();
        for _ in 0..random.usize(1..=4) {
            let area = hot[random.usize(..hot.len())].clone();
            // Headers sit at the start of an area, so favour it.
            let at = area.start + (random.usize(..area.len()) >> random.usize(..8));
            let span = at..bytes.len().min(at + (1 << random.usize(..4)));
            match random.u8(..5) {
                0 => bytes[span.clone()].fill(0),
                1 => bytes[span.clone()].fill(0xff),
                2 => bytes[at] ^= 1 << random.u8(..8),
                3 => bytes[at] = bytes[at].wrapping_add_signed(random.i8(-8..=8)),
                _ => random.fill(&mut bytes[span.clone()]),
            }
            changed.push(span);
        }
        let len = if random.u8(..8) == 0 { random.usize(..bytes.len()) } else { bytes.len() };
        outcomes[usize::from(accepts(&bytes[..len]))] += 1;
        changed.into_iter().for_each(|span| bytes[span.clone()].copy_from_slice(&original[span]));
    }
    assert!(outcomes.iter().all(|&count| count > 0), "refused and accepted: {outcomes:?}");
}
