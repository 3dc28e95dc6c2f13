//! What a load needs to know of a model besides its weights, whichever its format.

use crate::declared::Declared;
use crate::nesting::Depths;
use crate::random::Randomness;
use crate::skeleton::Opset;
use serde::{Deserialize, Serialize};

/// What is known of a model before the runtime sees it. Only one that is within the limits of nesting has this.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The operator sets that it imports.
    pub opsets: Vec<Opset>,
    /// What it declares of its inputs and outputs.
    pub declared: Declared,
    /// How deep it nests.
    pub depths: Depths,
    /// How it gets random numbers.
    pub randomness: Randomness,
}
