//! Knows a model by its content.
//!
//! A model has parts: its own bytes, and each file of its external data. Each is known by its BLAKE3 digest. Hashing
//! is spared only for a part whose stamp is evidence, and for which the caller remembers a digest.

use crate::error::{Error, Result};
use ebb_weights::{Plan, Source, Stamp};
use std::io;
use std::path::Path;

pub type Digest = blake3::Hash;

/// The call that a long read is part of.
pub trait Reading {
    /// Told of each stretch of bytes. It ends the reading by failing.
    fn advance(&self, bytes: u64) -> Result<()>;
}

/// Reading that nothing stops.
pub struct ToTheEnd;

impl Reading for ToTheEnd {
    fn advance(&self, _: u64) -> Result<()> {
        Ok(())
    }
}

/// What a part is to its model.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Model,
    Data,
    /// Code that has a say in what the model means.
    Library,
    /// A file of the cache itself. Ebb never rewrites one, so its stamp only has to show damage, and any will do.
    Cached,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Open(&'a Source<'a>),
    /// Opened for each use, as there may be thousands.
    File(&'a Path, Stamp),
}

/// Bytes that an identity covers.
pub struct Part<'a> {
    pub role: Role,
    pub size: u64,
    /// The stamp and the region, as text, if they are evidence. Equal evidence means equal content.
    pub evidence: Option<String>,
    place: Place<'a>,
}

pub fn unreadable(cause: io::Error) -> Error {
    Error::io("cannot read it", cause)
}

fn changed(path: Option<&Path>) -> Error {
    let name = path.unwrap_or("the model".as_ref()).display();
    crate::error!(Io, "{name} changed while it was in use")
}

/// Hands all of `source` to `take`, a stretch at a time.
pub fn read_through(source: &Source, reading: &dyn Reading, mut take: impl FnMut(&[u8])) -> Result<()> {
    const STRETCH: u64 = 128 << 10;
    let mut buffer = Vec::new();
    for start in (0..source.size()).step_by(STRETCH as usize) {
        let len = STRETCH.min(source.size() - start) as usize;
        if let Some(bytes) = source.in_memory() {
            take(&bytes[start as usize..][..len]);
        } else {
            buffer.resize(len, 0);
            source.read_at(start, &mut buffer).map_err(unreadable)?;
            take(&buffer);
        }
        reading.advance(len as u64)?;
    }
    Ok(())
}

impl<'a> Part<'a> {
    /// The model itself, and then its external data.
    pub fn all_of(plan: &'a Plan) -> Result<Vec<Self>> {
        let data = plan.origins().filter(|origin| origin.is_data);
        let data = data.filter_map(|origin| Some(Self::file(Role::Data, origin.path?, origin.stamp)));
        [Self::model(plan.source())].into_iter().chain(data).collect()
    }

    /// A model's own bytes.
    pub fn model(source: &'a Source<'a>) -> Result<Self> {
        Self::new(Role::Model, Place::Open(source))
    }

    /// A file of the cache.
    pub fn cached(source: &'a Source<'a>) -> Result<Self> {
        Self::new(Role::Cached, Place::Open(source))
    }

    /// A whole file, or a library in a package, which must stay in the state `stamp`.
    pub fn file(role: Role, path: &'a Path, stamp: Stamp) -> Result<Self> {
        Self::new(role, Place::File(path, stamp))
    }

    fn new(role: Role, place: Place<'a>) -> Result<Self> {
        let unread = Self { role, size: 0, evidence: None, place };
        unread.with_source(|source| {
            let good_stamp = source.stamp().filter(|_| role == Role::Cached || source.has_good_stamp());
            let evidence = good_stamp.map(|stamp| format!("{stamp}@{}+{}", source.offset(), source.size()));
            Ok(Self { role, size: source.size(), evidence, place })
        })
    }

    pub fn path(&self) -> Option<&'a Path> {
        match self.place {
            Place::Open(source) => source.path(),
            Place::File(path, _) => Some(path),
        }
    }

    /// `None` for the caller's memory.
    pub fn stamp(&self) -> Option<Stamp> {
        match self.place {
            Place::Open(source) => source.stamp(),
            Place::File(_, stamp) => Some(stamp),
        }
    }

    pub fn with_source<T>(&self, work: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        match self.place {
            Place::Open(source) => work(source),
            Place::File(path, stamp) => {
                let open = if self.role == Role::Library { Source::library } else { Source::open };
                let source = open(path).map_err(|error| Error::from(error).about(path.display()))?;
                if source.stamp() != Some(stamp) {
                    return Err(changed(Some(path)));
                }
                work(&source)
            }
        }
    }

    pub fn check_stamp(&self) -> Result<()> {
        self.with_source(|source| source.check_unchanged().map_err(|_| changed(self.path())))
    }

    /// Whether its evidence holds for whatever is read from now on. That can take a write to its disk.
    pub fn settle(&self, reading: &dyn Reading) -> Result<bool> {
        if self.role == Role::Cached {
            return Ok(self.stamp().inspect(Stamp::wait_for_clock_tick).is_some());
        }
        self.with_source(|source| Ok(source.settle(&|| reading.advance(0).is_err())))
    }

    pub fn hash(&self, reading: &dyn Reading) -> Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        self.with_source(|source| read_through(source, reading, |bytes| _ = hasher.update(bytes)))?;
        self.check_stamp()?;
        Ok(hasher.finalize())
    }
}

/// A part with its digest.
pub struct KnownPart<'a> {
    pub part: Part<'a>,
    pub digest: Digest,
    /// Whether the part's evidence stands for the digest, so that the two may be remembered together.
    pub is_proven: bool,
}

/// The content of some parts.
pub struct Identity<'a>(Vec<KnownPart<'a>>);

impl<'a> Identity<'a> {
    /// `recall` gives the digest that was proven for some evidence. The other parts are hashed, and are settled
    /// first if the caller `will_remember` them.
    pub fn of(
        parts: Vec<Part<'a>>,
        recall: impl Fn(&str) -> Option<Digest>,
        will_remember: bool,
        reading: &dyn Reading,
    ) -> Result<Self> {
        let identify = |part: Part<'a>| {
            if let Some(digest) = part.evidence.as_deref().and_then(&recall) {
                return Ok(KnownPart { part, digest, is_proven: true });
            }
            let is_proven = will_remember && part.settle(reading)?;
            Ok(KnownPart { digest: part.hash(reading)?, part, is_proven })
        };
        parts.into_iter().map(identify).collect::<Result<_>>().map(Self)
    }

    pub fn parts(&self) -> &[KnownPart<'a>] {
        &self.0
    }

    /// Its own parts, and then those of `more`.
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// The same for the same content, wherever that is.
    pub fn digest(&self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        for known in &self.0 {
            hasher.update(&[known.part.role as u8]).update(known.digest.as_bytes());
        }
        hasher.finalize()
    }

    /// Checks that every part still has its content. One that is not proven is hashed again.
    pub fn confirm(&self, reading: &dyn Reading) -> Result<()> {
        for KnownPart { part, digest, is_proven } in &self.0 {
            if *is_proven {
                part.check_stamp()?;
            } else if part.hash(reading)? != *digest {
                return Err(changed(part.path()));
            }
        }
        Ok(())
    }
}
