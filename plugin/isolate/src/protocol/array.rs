//! A tensor in the host's own memory, which no helper can reach.

use crate::wire::{Broken, Put, Reader, Take, Writer, put_bytes};
use ebb_ffi::{EBB_STRING, ebb_bytes};
use ebb_ort::{Layout, Tensor};
use ebb_sys::memory::{Advice, Mapping};
use std::slice;

pub struct Array {
    dtype: i32,
    shape: Vec<i64>,
    elements: Elements,
}

enum Elements {
    /// The type is newer than this plugin, or the shape overflows.
    WithoutSize,
    Plain(Storage),
    /// The views point into the text.
    Strings {
        views: Vec<ebb_bytes>,
        text: Vec<u8>,
    },
}

// SAFETY: its only pointers are to its own text, and nothing in it changes once it is made.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

/// Zeroed bytes, aligned as the runtime's tensors are.
enum Storage {
    Small(Vec<Line>),
    /// It goes back to the system as soon as it drops, and takes no memory until it is filled.
    Large(Mapping),
}

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[expect(dead_code)] [u8; 64]);

impl Storage {
    /// Has `fill` write its first `size` bytes.
    fn new(size: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), Broken>) -> Result<Self, Broken> {
        const LARGE: usize = 1 << 20;
        let mut storage = if size < LARGE {
            let (mut lines, count) = (Vec::new(), size.div_ceil(size_of::<Line>()));
            lines.try_reserve_exact(count).map_err(|_| Broken::NoMemory)?;
            lines.resize(count, Line([0; _]));
            Self::Small(lines)
        } else {
            let mapping = Mapping::anonymous(size).map_err(|_| Broken::NoMemory)?;
            mapping.advise(Advice::HugePages);
            Self::Large(mapping)
        };
        let start = match &mut storage {
            Self::Small(lines) => lines.as_mut_ptr().cast(),
            Self::Large(mapping) => mapping.at(0),
        };
        // SAFETY: it has at least `size` initialized bytes, which nothing else refers to yet.
        fill(unsafe { slice::from_raw_parts_mut(start, size) })?;
        Ok(storage)
    }

    fn start(&self) -> *const u8 {
        match self {
            Self::Small(lines) => lines.as_ptr().cast(),
            Self::Large(mapping) => mapping.at(0),
        }
    }
}

impl Elements {
    /// Points each view, which has its size, at its part of `text`. Panics unless the sizes add up to that.
    fn strings(mut views: Vec<ebb_bytes>, text: Vec<u8>) -> Self {
        let mut rest = text.as_slice();
        for view in &mut views {
            view.data = rest.as_ptr().cast();
            rest = &rest[view.size as usize..];
        }
        Self::Strings { views, text }
    }
}

impl Array {
    /// `None` if the system refuses the memory.
    pub fn copy_of(tensor: &Tensor) -> Option<Self> {
        let Layout { dtype, shape } = tensor.layout();
        let elements = if dtype == EBB_STRING {
            let (mut views, mut text) = (Vec::new(), Vec::new());
            views.try_reserve_exact(tensor.strings().len()).ok()?;
            views.extend_from_slice(tensor.strings());
            text.try_reserve_exact(tensor.texts().map(<[u8]>::len).sum()).ok()?;
            tensor.texts().for_each(|string| text.extend_from_slice(string));
            Elements::strings(views, text)
        } else {
            let copy = |to: &mut [u8]| {
                to.copy_from_slice(tensor.bytes());
                Ok(())
            };
            Elements::Plain(Storage::new(tensor.bytes().len(), copy).ok()?)
        };
        Some(Self { dtype, shape: shape.into(), elements })
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout { dtype: self.dtype, shape: &self.shape }
    }

    /// The bytes of its elements.
    pub fn size(&self) -> usize {
        let text = if let Elements::Strings { text, .. } = &self.elements { text.len() } else { 0 };
        self.layout().size().unwrap_or(0) + text
    }

    pub fn view(&self) -> Result<Tensor<'_>, ebb_ort::Error> {
        let layout = self.layout();
        let data = match &self.elements {
            Elements::WithoutSize => return Err(ebb_ort::Error::without_size(layout)),
            Elements::Plain(storage) => storage.start().cast(),
            Elements::Strings { views, .. } => views.as_ptr().cast(),
        };
        // SAFETY: the elements were made with the layout's size. They are aligned, and last as long as `self`.
        Ok(unsafe { Tensor::from_parts(layout, data, layout.size().unwrap_or(0)) })
    }
}

/// One of the helper's tensors, in the CPU's memory, which reads as an [`Array`].
pub struct ArrayOf<'a>(pub &'a ebb_ort::Value);

impl Put for ArrayOf<'_> {
    fn put(&self, to: &mut Writer) {
        let Some(layout) = self.0.layout() else { return to.abandon() };
        to.put(&layout.dtype);
        to.put(layout.shape);
        let written = match layout.dtype {
            _ if layout.size().is_none() => Ok(()),
            EBB_STRING => self.0.visit_strings(|string| put_bytes(string, to)),
            _ => self.0.tensor().map(|tensor| to.write(tensor.bytes())),
        };
        if written.is_err() {
            to.abandon();
        }
    }
}

impl Take for Array {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        /// About what an empty one takes, with its blocks.
        const OVERHEAD: usize = 256;
        from.spend(OVERHEAD)?;
        let (dtype, shape): (i32, Vec<i64>) = from.take()?;
        let elements = match (Layout { dtype, shape: &shape }).size() {
            None => Elements::WithoutSize,
            Some(size) if dtype == EBB_STRING => {
                let mut text = Vec::new();
                let views = from.list(size / size_of::<ebb_bytes>(), |from| {
                    let len = from.take()?;
                    from.append(len, &mut text)?;
                    Ok(ebb_bytes { size: len as u64, ..ebb_bytes::default() })
                })?;
                Elements::strings(views, text)
            }
            Some(size) => {
                from.spend(size)?;
                Elements::Plain(Storage::new(size, |to| from.fill(to))?)
            }
        };
        Ok(Self { dtype, shape, elements })
    }
}
