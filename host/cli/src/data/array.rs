//! A tensor of any element type that the command owns: read from a file, made up, or copied from a result.

use ebb_ffi::EBB_MAX_RANK;
use ebb_host::{DynTensor, DynView};

use super::{Class, Element, Scalar};
use crate::error::{Failure, Result, refuse};

/// The width of the widest element, a `complex128`.
const MAX_BITS: usize = u128::BITS as usize;

/// A dense, row-major tensor whose content always matches its shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    element: Element,
    shape: Vec<usize>,
    /// Little-endian and packed as ONNX packs them. Strings lie end to end.
    bytes: Vec<u8>,
    /// Where each string ends in `bytes`.
    ends: Vec<usize>,
}

/// The number of elements in `shape`.
pub fn count(shape: &[usize]) -> Result<usize> {
    if shape.len() > EBB_MAX_RANK as usize {
        refuse!("a tensor may have {EBB_MAX_RANK} dimensions, and this one has {}", shape.len());
    }
    // Zeros are left out so that no stride can overflow either.
    match shape.iter().try_fold(MAX_BITS, |bits, &size| bits.checked_mul(size.max(1))) {
        Some(_) => Ok(shape.iter().product()),
        None => refuse!("the shape {shape:?} is too large"),
    }
}

impl Array {
    /// Takes the elements as they lie in memory.
    pub fn from_bytes(element: Element, shape: Vec<usize>, mut bytes: Vec<u8>) -> Result<Self> {
        let expected = (count(&shape)? * element.bits()).div_ceil(8);
        if element == Element::STRING {
            refuse!("strings cannot be stored as raw bytes");
        } else if bytes.len() != expected {
            refuse!("{element} {shape:?} takes {expected} bytes, and there are {}", bytes.len());
        } else if element.class() == Class::Bool {
            for byte in &mut bytes {
                *byte = u8::from(*byte != 0);
            }
        }
        Ok(Self { element, shape, bytes, ends: Vec::new() })
    }

    /// An array of one dimension to [`push`](Self::push) to.
    pub fn empty(element: Element) -> Self {
        Self { element, shape: vec![0], bytes: Vec::new(), ends: Vec::new() }
    }

    /// Converts `values`, and names the first that `element` cannot hold.
    pub fn from_values(
        element: Element,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = Scalar>,
    ) -> Result<Self> {
        let mut array = Self::empty(element);
        for (index, value) in values.into_iter().enumerate() {
            array.push(value).map_err(|failure| failure.within(format_args!("element {index}")))?;
        }
        array.reshape(shape)
    }

    /// Appends to an array of one dimension.
    pub fn push(&mut self, value: Scalar) -> Result<()> {
        let width = self.element.bits();
        // How many bits of the last byte are taken, if elements are narrower than a byte.
        let offset = self.shape[0] * width % 8;
        match (self.element.encode(&value), value) {
            (_, Scalar::Text(text)) if self.element == Element::STRING => self.push_string(&text),
            (Some(bits), _) => match self.bytes.last_mut() {
                Some(last) if offset != 0 => *last |= (bits as u8) << offset,
                _ => self.bytes.extend(&bits.to_le_bytes()[..width.div_ceil(8)]),
            },
            (None, value) => {
                refuse!("the model expects {}, which cannot hold {:.60}", self.element, value.to_string())
            }
        }
        self.shape[0] += 1;
        Ok(())
    }

    fn push_string(&mut self, text: &[u8]) {
        self.bytes.extend(text);
        self.ends.push(self.bytes.len());
    }

    fn string(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[index]]
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A view that a run can take, unless the elements are strings or happen not to be aligned.
    pub fn view(&self) -> Option<DynView<'_>> {
        DynView::from_bytes(self.element.0, &self.shape, &self.bytes).ok()
    }

    /// A copy that a run can take.
    pub fn to_tensor(&self) -> Result<DynTensor> {
        Ok(match self.element {
            Element::STRING => DynTensor::from_strings(
                self.shape.clone(),
                (0..self.count()).map(|index| self.string(index)),
            )?,
            element => DynTensor::from_bytes(element.0, self.shape.clone(), &self.bytes)?,
        })
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The element at a row-major `index`, which must be below [`count`](Self::count).
    pub fn get(&self, index: usize) -> Scalar {
        if self.element == Element::STRING {
            return Scalar::Text(self.string(index).into());
        }
        let width = self.element.bits();
        let first_bit = index * width;
        let size = width.div_ceil(8);
        let mut word = [0; MAX_BITS / 8];
        word[..size].copy_from_slice(&self.bytes[first_bit / 8..][..size]);
        let mask = u128::MAX >> (MAX_BITS - width);
        self.element.decode((u128::from_le_bytes(word) >> (first_bit % 8)) & mask)
    }

    pub fn values(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.count()).map(|index| self.get(index))
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: Vec<usize>) -> Result<Self> {
        let expected = count(&shape)?;
        let found = self.count();
        if expected != found {
            refuse!("the shape {shape:?} takes {expected} values, and there are {found}");
        }
        Ok(Self { shape, ..self })
    }

    /// The same values in another type.
    pub fn convert(self, element: Element) -> Result<Self> {
        if element == self.element {
            return Ok(self);
        }
        let is_wider = (8..element.bits()).contains(&self.element.bits());
        if is_wider && self.values().all(|value| element.encode(&value).is_some()) {
            return Ok(self.widen(element));
        }
        Self::from_values(element, self.shape.clone(), self.values())
            .map_err(|failure| Failure::input(format!("{failure} (the file has {})", self.element)))
    }

    /// Converts in place to a type that holds every value. From the end, no element is overwritten unread.
    fn widen(mut self, element: Element) -> Self {
        let size = element.bits() / 8;
        self.bytes.resize(self.count() * size, 0);
        for index in (0..self.count()).rev() {
            let bits = element.encode(&self.get(index)).expect("the caller has checked");
            self.bytes[index * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        Self { element, ..self }
    }
}

impl From<DynView<'_>> for Array {
    fn from(view: DynView<'_>) -> Self {
        let mut array = Self {
            element: Element(view.dtype()),
            shape: view.shape().into(),
            bytes: view.bytes().unwrap_or_default().into(),
            ends: Vec::new(),
        };
        for text in view.strings().into_iter().flatten() {
            array.push_string(text);
        }
        array
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_elements_are_packed_low_bits_first() {
        let values = [1, -2, 7].map(Scalar::Int);
        let array = Array::from_values(Element(ebb_host::DType::Int4), vec![3], values.clone()).unwrap();
        assert_eq!(array.bytes(), [0xe1, 0x07]);
        assert_eq!(array.values().collect::<Vec<_>>(), values);
    }

    #[test]
    fn overflowing_shapes_are_refused_even_when_empty() {
        assert!(count(&[1 << 40, 1 << 40]).is_err() && count(&[0, 1 << 40, 1 << 40]).is_err());
        assert!(count(&[1; 65]).is_err());
    }
}
