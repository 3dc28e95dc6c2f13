//! What two loads in one engine must have in common in order to be one.

use ebb_weights::Stamp;

/// The options of a load, and the content of its model.
#[derive(PartialEq)]
pub struct ModelKey {
    /// Spelled out.
    pub options: String,
    /// Of the model's own bytes, and then of each file of its external data.
    pub marks: Vec<Mark>,
}

/// What some bytes are known by.
pub struct Mark {
    /// Their file and its state, unless they are the caller's memory.
    pub stamp: Option<Stamp>,
    /// Where they start in that.
    pub offset: u64,
    pub size: u64,
    /// If they have been hashed, only this counts.
    pub digest: Option<u128>,
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        let is_same_place = || (self.stamp, self.offset) == (other.stamp, other.offset);
        self.size == other.size && self.digest == other.digest && (self.digest.is_some() || is_same_place())
    }
}

impl ModelKey {
    /// Whether it knows a file in this state by its digest.
    pub fn has_hashed(&self, stamp: Stamp) -> bool {
        self.marks.iter().any(|mark| mark.stamp == Some(stamp) && mark.digest.is_some())
    }
}
