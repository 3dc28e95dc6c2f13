//! The protobuf wire format: reading fields without reading their content, and writing them.
//!
//! A protobuf library would read every byte, and a model's weights are most of them.

use crate::error::{Error, Result};
use std::io;
use std::ops::Range;

// The wire types, which are the low three bits of a tag.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;
const WIRE_TYPE_BITS: u32 = 3;

const LONGEST_VARINT: u64 = 10;
/// Set in each byte of a varint but its last.
const MORE: u8 = 0x80;

const WINDOW: u64 = 8 << 10;
/// The longest name or path that is read.
pub const LONGEST_TEXT: u64 = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Number(u64),
    /// Where they are.
    Bytes(Range<u64>),
    /// Where its four or eight bytes are.
    Fixed(Range<u64>),
}

pub struct Field {
    pub number: u64,
    pub content: Content,
    /// The whole field, with its tag.
    pub span: Range<u64>,
}

/// Fills a buffer from an offset.
pub type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> io::Result<()>;

/// Reads a source of known length through a small window.
pub struct Reader<'a> {
    read_at: ReadAt<'a>,
    len: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> Reader<'a> {
    pub fn new(read_at: ReadAt<'a>, len: u64) -> Self {
        Self { read_at, len, window: Vec::new(), window_start: 0 }
    }

    /// The outermost message.
    pub fn whole(&self) -> Range<u64> {
        0..self.len
    }

    /// At most `WINDOW` bytes, within the source.
    fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start > range.end || range.end > self.len || range.end - range.start > WINDOW {
            let message = format!("it is truncated: it has {} bytes and needs {}", self.len, range.end);
            return Err(Error::invalid_model(message));
        }
        if range.start < self.window_start || range.end > self.window_start + self.window.len() as u64 {
            self.window.resize(WINDOW.min(self.len - range.start) as usize, 0);
            self.window_start = range.start;
            (self.read_at)(range.start, &mut self.window)
                .map_err(|cause| Error::io("cannot read it", cause))?;
        }
        Ok(&self.window[(range.start - self.window_start) as usize..(range.end - self.window_start) as usize])
    }

    pub fn text(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.end - range.start > LONGEST_TEXT {
            return Err(Error::invalid_model(format!(
                "a name at byte {} is longer than the limit of {LONGEST_TEXT} bytes",
                range.start
            )));
        }
        self.bytes(range)
    }

    /// A name that is only compared with others. One that is very long is cut, and so is taken for any other
    /// that starts alike.
    pub fn name(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.bytes(range.start..range.end.min(range.start + LONGEST_TEXT))?.into())
    }

    pub fn equals(&mut self, range: Range<u64>, text: &[u8]) -> Result<bool> {
        Ok(range.end - range.start == text.len() as u64 && self.bytes(range)? == text)
    }

    /// Any number of bytes.
    pub fn copy(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        for start in range.clone().step_by(WINDOW as usize) {
            copy.extend(self.bytes(start..range.end.min(start + WINDOW))?);
        }
        Ok(copy)
    }

    /// Takes a number off the front of `rest`.
    fn varint(&mut self, rest: &mut Range<u64>) -> Result<u64> {
        let start = rest.start;
        let mut value = 0;
        for (index, &byte) in self.bytes(start..rest.end.min(start + LONGEST_VARINT))?.iter().enumerate() {
            value |= u64::from(byte & !MORE) << (7 * index);
            if byte & MORE == 0 {
                rest.start += index as u64 + 1;
                return Ok(value);
            }
        }
        Err(Error::invalid_model(format!(
            "it is truncated or corrupt: the number at byte {start} does not end"
        )))
    }

    /// Takes a field off the front of `rest`, which is what is left of a message.
    #[inline(always)]
    pub fn field(&mut self, rest: &mut Range<u64>) -> Result<Option<Field>> {
        let Some(field) = self.short_field(rest) else { return self.any_field(rest) };
        rest.start = field.span.end;
        Ok(Some(field))
    }

    /// Takes fields that have no bytes off the front of `rest`, for as long as that is quick.
    #[inline(never)]
    pub fn skip_some_numbers(&self, rest: &mut Range<u64>) {
        let mut left = rest.clone();
        while let Some(Field { content: Content::Number(_) | Content::Fixed(_), span, .. }) =
            self.short_field(&left)
        {
            left.start = span.end;
        }
        *rest = left;
    }

    /// The quick way to the next field, if its tag has one byte, its number or length at most two, and those are
    /// in the window. A forest of decision trees has millions of them.
    #[inline(always)]
    fn short_field(&self, rest: &Range<u64>) -> Option<Field> {
        let start = rest.start;
        let &[tag, low, high] =
            self.window.get(start.checked_sub(self.window_start)? as usize..)?.first_chunk()?;
        let (value, after) = match (low & MORE, high & MORE) {
            (0, _) => (u64::from(low), start + 2),
            (_, 0) => (u64::from(low & !MORE) | u64::from(high) << 7, start + 3),
            _ => return None,
        };
        let (content, end) = match u64::from(tag) % (1 << WIRE_TYPE_BITS) {
            VARINT => (Content::Number(value), after),
            LENGTH_DELIMITED => (Content::Bytes(after..after + value), after + value),
            FIXED_32 => (Content::Fixed(start + 1..start + 5), start + 5),
            _ => return None,
        };
        let number = u64::from(tag) >> WIRE_TYPE_BITS;
        (tag & MORE == 0 && number != 0 && end <= rest.end).then_some(Field {
            number,
            content,
            span: start..end,
        })
    }

    #[inline(never)]
    fn any_field(&mut self, rest: &mut Range<u64>) -> Result<Option<Field>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let start = rest.start;
        let not_a_field = || {
            Error::invalid_model(format!(
                "it is corrupt or not an ONNX model: byte {start} does not start a protobuf field"
            ))
        };
        let tag = self.varint(rest)?;
        let number = tag >> WIRE_TYPE_BITS;
        if number == 0 {
            return Err(not_a_field());
        }
        let content = match tag % (1 << WIRE_TYPE_BITS) {
            VARINT => Content::Number(self.varint(rest)?),
            LENGTH_DELIMITED => {
                let len = self.varint(rest)?;
                Content::Bytes(skip(rest, len, start)?)
            }
            FIXED_64 => Content::Fixed(skip(rest, 8, start)?),
            FIXED_32 => Content::Fixed(skip(rest, 4, start)?),
            _ => return Err(not_a_field()),
        };
        Ok(Some(Field { number, content, span: start..rest.start }))
    }

    /// Takes fields off the front of `rest`, up to the next that has this number and bytes, and gives those.
    pub fn next(&mut self, rest: &mut Range<u64>, number: u64) -> Result<Option<Range<u64>>> {
        while let Some(field) = self.field(rest)? {
            if let Content::Bytes(bytes) = field.content
                && field.number == number
            {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// The bytes of the last field that has this number, which is the one that counts.
    pub fn last(&mut self, mut message: Range<u64>, number: u64) -> Result<Option<Range<u64>>> {
        let mut last = None;
        while let Some(bytes) = self.next(&mut message, number)? {
            last = Some(bytes);
        }
        Ok(last)
    }

    /// The [`name`](Self::name) in the field that has this number; empty if there is none.
    pub fn name_field(&mut self, message: Range<u64>, number: u64) -> Result<Vec<u8>> {
        self.last(message, number)?.map_or(Ok(Vec::new()), |text| self.name(text))
    }

    /// Gives `each` the numbers in one field of a repeated integer, packed or not.
    pub fn numbers(&mut self, content: Content, mut each: impl FnMut(u64)) -> Result<()> {
        match content {
            Content::Number(number) => each(number),
            Content::Bytes(mut packed) => {
                while !packed.is_empty() {
                    each(self.varint(&mut packed)?);
                }
            }
            Content::Fixed(_) => {}
        }
        Ok(())
    }
}

/// Refuses a message that is inside more others than protobuf's own parser allows.
pub fn check_depth(depth: usize) -> Result<()> {
    const DEEPEST: usize = 100;
    if depth > DEEPEST {
        return Err(Error::invalid_model(format!(
            "its messages are nested deeper than the limit of {DEEPEST}"
        )));
    }
    Ok(())
}

/// Takes `len` bytes off the front of `rest`, for the field that starts at `field_start`.
fn skip(rest: &mut Range<u64>, len: u64, field_start: u64) -> Result<Range<u64>> {
    let left = rest.end - rest.start;
    if len > left {
        return Err(Error::invalid_model(format!(
            "it is truncated or corrupt: the field at byte {field_start} claims {len} bytes, and {left} are left"
        )));
    }
    rest.start += len;
    Ok(rest.start - len..rest.start)
}

/// A tag, and the varint that follows it.
fn tagged(field: u64, wire_type: u64, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    for mut varint in [field << WIRE_TYPE_BITS | wire_type, value] {
        while varint >= MORE.into() {
            out.push(varint as u8 | MORE);
            varint >>= 7;
        }
        out.push(varint as u8);
    }
    out
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    tagged(field, VARINT, value)
}

/// What goes in front of `len` bytes of a field.
pub fn header(field: u64, len: u64) -> Vec<u8> {
    tagged(field, LENGTH_DELIMITED, len)
}

pub fn bytes(field: u64, content: &[u8]) -> Vec<u8> {
    [&header(field, content.len() as u64), content].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    #[derive(Clone, Debug, PartialEq)]
    enum Value {
        Number(u64),
        Bytes(Vec<u8>),
    }

    fn fields() -> impl Strategy<Value = Vec<(u64, Value)>> {
        let value = prop_oneof![
            (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| Value::Number(bits >> shift)),
            // Long enough for a message to need several windows.
            (any::<u8>(), 0..3000usize).prop_map(|(byte, len)| Value::Bytes(vec![byte; len])),
        ];
        prop::collection::vec((1..1u64 << 29, value), 1..16)
    }

    fn write(fields: &[(u64, Value)]) -> Vec<u8> {
        let write_one = |(field, value): &(u64, Value)| match value {
            Value::Number(value) => number(*field, *value),
            Value::Bytes(content) => bytes(*field, content),
        };
        fields.iter().flat_map(write_one).collect()
    }

    fn read(message: &[u8]) -> Result<Vec<(u64, Value)>> {
        let read_at = |offset: u64, to: &mut [u8]| {
            to.copy_from_slice(&message[offset as usize..][..to.len()]);
            Ok(())
        };
        let mut reader = Reader::new(&read_at, message.len() as u64);
        let mut rest = 0..message.len() as u64;
        let mut fields = Vec::new();
        while let Some(field) = reader.field(&mut rest)? {
            match field.content {
                Content::Number(value) => fields.push((field.number, Value::Number(value))),
                Content::Bytes(range) => {
                    fields.push((field.number, Value::Bytes(reader.text(range)?.into())))
                }
                Content::Fixed(_) => {}
            }
        }
        Ok(fields)
    }

    #[test]
    fn agrees_with_the_encoding_that_protobuf_documents() {
        assert_eq!(number(1, 150), [0x08, 0x96, 0x01]);
        assert_eq!(bytes(2, b"testing"), b"\x12\x07testing");
        assert_eq!(read(b"\x0d\0\0\0\0\x09\0\0\0\0\0\0\0\0\x08\x01").unwrap(), [(1, Value::Number(1))]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_is_read_back(fields in fields()) {
            prop_assert_eq!(read(&write(&fields)).unwrap(), fields);
        }

        #[test]
        fn a_cut_message_gives_its_whole_fields_or_says_that_it_is_truncated(fields in fields(), cut: Index) {
            let whole = write(&fields);
            let cut = &whole[..cut.index(whole.len())];
            match read(cut) {
                Ok(read) => prop_assert_eq!(write(&read), cut),
                Err(error) => prop_assert!(error.message.contains("truncated"), "{}", error.message),
            }
        }
    }
}
