//! What the property tests share.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::data::Element;

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Every element type but strings.
pub fn numeric_elements() -> Vec<Element> {
    ebb_host::DType::ALL.iter().copied().map(Element).filter(|&element| element != Element::STRING).collect()
}

pub fn numeric_element() -> impl Strategy<Value = Element> {
    select(numeric_elements())
}
