//! NumPy's `.npy` files.

use std::io::{self, Write};

use ebb_host::DType;

use crate::data::{Array, Class, Element, Scalar, count};
use crate::error::{Failure, Result, refuse};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The magic and the version come first, and then the header's length: two bytes in version 1, and four later.
const VERSION_1_PREFIX: usize = MAGIC.len() + 2 + size_of::<u16>();
const VERSION_2_PREFIX: usize = MAGIC.len() + 2 + size_of::<u32>();
/// The data starts at a multiple of this.
const DATA_ALIGNMENT: usize = 64;
/// The size of a character in NumPy's text, which is UTF-32.
const CHARACTER: usize = 4;

const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::Int8),
    ("i2", DType::Int16),
    ("i4", DType::Int32),
    ("i8", DType::Int64),
    ("u1", DType::Uint8),
    ("u2", DType::Uint16),
    ("u4", DType::Uint32),
    ("u8", DType::Uint64),
    ("f2", DType::Float16),
    ("f4", DType::Float32),
    ("f8", DType::Float64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

struct Header {
    big_endian: bool,
    /// The type without its byte order: `f4`, `U12`.
    code: String,
    fortran_order: bool,
    shape: Vec<usize>,
    data_offset: usize,
}

/// Reads a whole `.npy` file.
pub fn read(mut bytes: Vec<u8>) -> Result<Array> {
    let header = read_header(&bytes)?;
    bytes.drain(..header.data_offset);
    let numeric = CODES.iter().find(|(code, _)| *code == header.code).map(|&(_, dtype)| Element(dtype));
    let characters = |kind| header.code.strip_prefix(kind).and_then(|size| size.parse::<u32>().ok());
    // The size of an element, and of the words in it that have a byte order.
    let (size, word) = match (numeric, characters('S'), characters('U')) {
        (Some(element), ..) => (element.bits() / 8, element.part().bits() / 8),
        (_, Some(size @ 1..), _) => (size as usize, 1),
        (_, _, Some(size @ 1..)) => (size as usize * CHARACTER, CHARACTER),
        _ if header.code.starts_with('O') => {
            refuse!(
                "it holds pickled Python objects; save an array of numbers, or of strings with astype(str)"
            )
        }
        _ => refuse!("NumPy's type {:?} has no ONNX equivalent; convert the array with astype", header.code),
    };
    let expected = count(&header.shape)?.saturating_mul(size);
    if bytes.len() != expected {
        let fault = if bytes.len() < expected { "is cut short" } else { "has bytes after its array" };
        refuse!("it {fault}: shape {:?} takes {expected} bytes, and there are {}", header.shape, bytes.len());
    }
    if header.big_endian {
        for word in bytes.chunks_exact_mut(word) {
            word.reverse();
        }
    }
    if header.fortran_order {
        bytes = to_row_major(&bytes, &header.shape, size);
    }
    match numeric {
        Some(element) => Array::from_bytes(element, header.shape, bytes),
        None => {
            let mut strings = Array::empty(Element::STRING);
            for padded in bytes.chunks_exact(size) {
                strings.push(read_string(padded, word)?)?;
            }
            strings.reshape(header.shape)
        }
    }
}

fn read_header(bytes: &[u8]) -> Result<Header> {
    let (start, length) = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (VERSION_1_PREFIX, u16::from_le_bytes([a, b]).into()),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (VERSION_2_PREFIX, u32::from_le_bytes([a, b, c, d]) as usize),
        Some(&[major @ 4..=255, ..]) => {
            refuse!("it has version {major} of the .npy format; 1 to 3 are known")
        }
        Some(_) => refuse!("its .npy header is damaged or cut short"),
        None => refuse!("it is not a .npy file: it does not start with NumPy's signature"),
    };
    let Some(text) = bytes.get(start..start + length) else { refuse!("its .npy header is cut short") };
    let text: String = String::from_utf8_lossy(text).replace('"', "'").split_whitespace().collect();
    let after = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, value)| value);
    if after("descr").is_some_and(|descr| descr.starts_with('[')) {
        refuse!("it holds a structured array; save a plain array for each input");
    }
    let parse = || {
        let descr = after("descr")?.strip_prefix('\'')?.split_once('\'')?.0;
        let sizes = after("shape")?.strip_prefix('(')?.split_once(')')?.0;
        let order = after("fortran_order")?;
        Some(Header {
            big_endian: descr.starts_with('>'),
            code: descr.trim_start_matches(['<', '>', '|', '=']).into(),
            fortran_order: order.split([',', '}']).next()?.to_lowercase().parse().ok()?,
            // Python 2 wrote long integers with an L.
            shape: sizes
                .split_terminator(',')
                .map(|size| size.trim_end_matches('L').parse().ok())
                .collect::<Option<_>>()?,
            data_offset: start + length,
        })
    };
    parse().ok_or_else(|| Failure::input(format!("its .npy header is damaged: {text:.100}")))
}

fn to_row_major(bytes: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let mut ordered = vec![0; bytes.len()];
    for (mut source, element) in bytes.chunks_exact(size).enumerate() {
        let mut target = 0;
        for &length in shape {
            target = target * length + source % length;
            source /= length;
        }
        ordered[target * size..][..size].copy_from_slice(element);
    }
    ordered
}

/// NumPy pads strings with zeros, and stores text as UTF-32.
fn read_string(padded: &[u8], word: usize) -> Result<Scalar> {
    let used = padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last + 1).next_multiple_of(word));
    if word == 1 {
        return Ok(Scalar::Text(padded[..used].into()));
    }
    let words = padded[..used].as_chunks().0.iter();
    let text: Option<String> = words.map(|&word| char::from_u32(u32::from_le_bytes(word))).collect();
    text.map(|text| Scalar::Text(text.into())).ok_or_else(|| Failure::input("a string is not valid Unicode"))
}

/// Writes a numeric array. A type that NumPy lacks is widened to one that holds all of its values.
pub fn write(array: &Array, mut out: impl Write) -> io::Result<()> {
    let Some((code, _)) = CODES.iter().find(|(_, dtype)| *dtype == array.element().0) else {
        let wider = match array.element().class() {
            Class::Signed => Element::INT8,
            Class::Unsigned => Element::UINT8,
            _ => Element::FLOAT32,
        };
        return write(
            &array.clone().convert(wider).map_err(|failure| io::Error::other(failure.message))?,
            out,
        );
    };
    let order = if array.element().bits() == 8 { '|' } else { '<' };
    let sizes: String = array.shape().iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The header is padded with spaces, and ends in a newline.
    let length = (VERSION_1_PREFIX + header.len() + 1).next_multiple_of(DATA_ALIGNMENT) - VERSION_1_PREFIX;
    let version = [1, 0];
    let header = format!("{header:width$}\n", width = length - 1);
    out.write_all(&[MAGIC, &version, &(length as u16).to_le_bytes(), header.as_bytes()].concat())?;
    out.write_all(array.bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
    }

    #[test]
    fn headers_of_other_writers_are_read() {
        let data = [1, 0, 2, 0];
        let expected = Array::from_bytes(Element(DType::Int16), vec![1, 2], data.into()).unwrap();
        for header in [
            "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n",
            "{'descr': '=i2', 'fortran_order': False, 'shape': (1, 2)}",
            "{'descr': 'i2', 'fortran_order': False, 'shape': (1, 2)}",
            r#"{"shape": (1,2,), "fortran_order": false, "descr": "|i2"}"#,
        ] {
            assert_eq!(read(file(header, &data)).unwrap(), expected, "{header}");
        }
    }

    #[test]
    fn hostile_shapes_are_refused() {
        for (shape, message) in [("(4294967296, 4294967296, 4)", "too large"), (&"[".repeat(1000), "damaged")]
        {
            let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
            let failure = read(file(&header, &[])).unwrap_err();
            assert!(failure.message.contains(message), "{failure}");
        }
    }
}
