//! The protobuf wire format: reading fields without reading their content, and writing them.
//!
//! This file uses nothing else of the plugin, so that `tests/fuzz` can include it.

use std::io;
use std::ops::Range;

#[derive(Debug)]
pub enum Problem {
    Io(io::Error),
    Corrupt(String),
}

pub type Result<T> = std::result::Result<T, Problem>;

pub fn corrupt<T>(message: String) -> Result<T> {
    Err(Problem::Corrupt(message))
}

pub enum Content {
    Number(u64),
    Bytes(Range<u64>),
    Fixed,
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

const WINDOW: u64 = 8 << 10;
/// The longest name or path that is read.
const LONGEST_TEXT: u64 = 4096;

impl<'a> Reader<'a> {
    pub fn new(read_at: ReadAt<'a>, len: u64) -> Self {
        Self { read_at, len, window: Vec::new(), window_start: 0 }
    }

    /// At most `WINDOW` bytes, within the source.
    pub fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start > range.end || range.end > self.len || range.end - range.start > WINDOW {
            return corrupt(format!("it is truncated: it has {} bytes and needs {}", self.len, range.end));
        }
        if range.start < self.window_start || range.end > self.window_start + self.window.len() as u64 {
            self.window.resize(WINDOW.min(self.len - range.start) as usize, 0);
            self.window_start = range.start;
            (self.read_at)(range.start, &mut self.window).map_err(Problem::Io)?;
        }
        Ok(&self.window[(range.start - self.window_start) as usize..(range.end - self.window_start) as usize])
    }

    pub fn text(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.end - range.start > LONGEST_TEXT {
            return corrupt(format!(
                "a name at byte {} is longer than the limit of {LONGEST_TEXT} bytes",
                range.start
            ));
        }
        self.bytes(range)
    }

    /// Takes a number off the front of `rest`.
    pub fn varint(&mut self, rest: &mut Range<u64>) -> Result<u64> {
        let (start, mut value) = (rest.start, 0);
        for (index, &byte) in self.bytes(start..rest.end.min(start + 10))?.iter().enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                rest.start += index as u64 + 1;
                return Ok(value);
            }
        }
        corrupt(format!("it is truncated or corrupt: the number at byte {start} does not end"))
    }

    /// Takes a field off the front of `rest`, which is what is left of a message.
    pub fn field(&mut self, rest: &mut Range<u64>) -> Result<Option<Field>> {
        let start = rest.start;
        if rest.is_empty() {
            return Ok(None);
        }
        let tag = self.varint(rest)?;
        let (len, content) = match tag & 7 {
            0 if tag >> 3 != 0 => (0, Content::Number(self.varint(rest)?)),
            1 if tag >> 3 != 0 => (8, Content::Fixed),
            5 if tag >> 3 != 0 => (4, Content::Fixed),
            2 if tag >> 3 != 0 => {
                let len = self.varint(rest)?;
                (len, Content::Bytes(rest.start..rest.start.saturating_add(len)))
            }
            _ => {
                return corrupt(format!(
                    "it is corrupt or not an ONNX model: byte {start} does not start a protobuf field"
                ));
            }
        };
        let left = rest.end - rest.start;
        if len > left {
            return corrupt(format!(
                "it is truncated or corrupt: the field at byte {start} claims {len} bytes, and {left} are left"
            ));
        }
        rest.start += len;
        Ok(Some(Field { number: tag >> 3, content, span: start..rest.start }))
    }
}

fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    varint(&mut out, field << 3);
    varint(&mut out, value);
    out
}

/// What goes in front of `len` bytes of a field.
pub fn header(field: u64, len: u64) -> Vec<u8> {
    let mut out = number(field, len);
    out[0] |= 2;
    out
}

pub fn bytes(field: u64, content: &[u8]) -> Vec<u8> {
    [&header(field, content.len() as u64), content].concat()
}
