//! What a snapshot says besides its pages. Only the build that wrote it reads it, so it may change freely.

use crate::error::{Error, Result};
use crate::loader::Image;
use ebb_sys::linker::find_symbol;
use ebb_sys::own_image;
use serde::{Deserialize, Serialize};
use std::ffi::CString;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The address of the stubs.
    pub stubs: usize,
    /// What each leads to.
    pub targets: Vec<Target>,
    pub modules: Vec<SavedModule>,
    /// The modules' writable segments.
    pub segments: Vec<Extent>,
    /// The builds of libc and its parts.
    pub libc: Vec<u64>,
    pub heap: SavedHeap,
    /// The files that are mapped, each as a whole.
    pub files: Vec<MappedFile>,
    pub served: Vec<ServedPart>,
    pub outside_words: Vec<OutsideWord>,
    pub threads: Vec<SavedThread>,
    /// The address of each pthread key's destructor, if it has one.
    pub keys: Vec<Option<usize>>,
    /// The variables of the environment that the library has looked for.
    pub variables: Vec<CString>,
    pub has_optional_registers: bool,
}

/// The function that a stub leads to.
#[derive(Serialize, Deserialize)]
pub enum Target {
    /// The one that the process has for this import. It may be another than the draft's: a preloaded library's, say.
    /// `module` is an index of [`Image::modules`], and `symbol` one of that module's dynamic symbols.
    OfLibc { module: usize, symbol: usize },
    /// The one at this offset in the library that this crate is part of.
    Own { offset: usize },
}

impl Target {
    pub fn own(function: usize) -> Self {
        Self::Own { offset: function.wrapping_sub(own_image::head().as_ptr().addr()) }
    }

    /// Its address in this process, where `image` has the draft's libraries.
    pub fn find(&self, image: &Image) -> Result<usize> {
        match *self {
            Self::OfLibc { module, symbol } => {
                let import = image.modules().nth(module).and_then(|module| module.dynamic().symbol(symbol));
                let import = import.ok_or_else(|| Error::outdated("it was made with other libraries"))?;
                find_symbol(image.libc_parts(), import.name, import.version_name()).ok_or_else(|| {
                    Error::outdated(format!("it calls {:?}, which this process lacks", import.name))
                })
            }
            Self::Own { offset } => Ok(own_image::head().as_ptr().addr().wrapping_add(offset)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedModule {
    pub address: usize,
    pub file: LibraryFile,
    /// The indices of its relocations whose values are outside the site.
    pub outward: Vec<usize>,
}

/// What a module's file is known by. A copy of it that keeps its time, as in a container's image, is the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LibraryFile {
    pub build: u64,
    pub size: u64,
    /// In seconds.
    pub modified: i64,
}

/// Pages, and where the snapshot's file has them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    pub address: usize,
    pub len: usize,
    pub offset: u64,
}

/// Whom a block or a thread is charged to. As a number, it is an index of pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Owner {
    Capsule,
    Account,
}

#[derive(Serialize, Deserialize)]
pub struct SavedHeap {
    pub blocks: Extent,
    /// A `Unit` for each unit of those. Its address is of no use.
    pub units: Extent,
    /// The bytes that each owner has.
    pub live: [usize; 2],
}

#[derive(Serialize, Deserialize)]
pub struct MappedFile {
    /// Which of the caller's it is.
    pub index: usize,
    pub address: usize,
    pub len: usize,
}

/// What the library got when it mapped part of a served file. All of it is the account's.
#[derive(Serialize, Deserialize)]
pub enum ServedPart {
    /// `file` is an index of [`Contents::files`].
    Mapped {
        address: usize,
        len: usize,
        file: usize,
    },
    Copied {
        address: usize,
    },
}

/// A word that holds one of the addresses which [`outside_addresses`](super::record::outside_addresses) lists.
#[derive(Serialize, Deserialize)]
pub struct OutsideWord {
    pub address: usize,
    pub index: usize,
}

#[derive(Serialize, Deserialize)]
pub struct SavedThread {
    pub function: usize,
    pub argument: usize,
    /// The address at which the library keeps its id.
    pub id_place: usize,
    pub least_stack: usize,
    pub owner: Owner,
}
