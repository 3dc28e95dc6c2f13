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
    pub known_by: KnownBy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KnownBy {
    /// Only this counts, wherever they are.
    Digest(u128),
    /// Their place counts, against others that have not been hashed either.
    Stamp,
    /// Their place counts against any, since a cache has seen to it that they cannot change and keep their stamp.
    ProvenStamp,
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        use KnownBy::*;
        self.size == other.size
            && match (self.known_by, other.known_by) {
                (Digest(own), Digest(others)) => own == others,
                (Digest(_), Stamp) | (Stamp, Digest(_)) => false,
                _ => (self.stamp, self.offset) == (other.stamp, other.offset),
            }
    }
}

impl ModelKey {
    /// Whether it knows a file in this state by its digest.
    pub fn has_hashed(&self, stamp: Stamp) -> bool {
        self.marks.iter().any(|mark| mark.stamp == Some(stamp) && matches!(mark.known_by, KnownBy::Digest(_)))
    }
}
