//! Decodes a text file.

use super::limits::{MAX_TEXT_BYTES, too_large};
use crate::error::{Result, refuse};

/// The content of a text file.
pub struct Text {
    pub content: String,
    /// The first line that was not valid Unicode, and was read as Latin-1.
    guessed_line: Option<usize>,
}

impl Text {
    /// Decodes UTF-8 or UTF-16. Anything else is read as Latin-1, which does no harm to numbers.
    pub fn decode(bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            refuse!("{}; save it as .npy", too_large(MAX_TEXT_BYTES));
        }
        let mut guessed_line = None;
        // Without a byte-order mark, UTF-16 shows in the zero byte of a first character that is ASCII.
        let mut content = match bytes[..] {
            [0xff, 0xfe, ..] | [1..0x80, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes)?,
            [0xfe, 0xff, ..] | [0, 1..0x80, ..] => decode_utf16(&bytes, u16::from_be_bytes)?,
            _ => String::from_utf8(bytes).unwrap_or_else(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                guessed_line = Some(valid.split(|&byte| byte == b'\n').count());
                error.as_bytes().iter().copied().map(char::from).collect()
            }),
        };
        let marks = content.len() - content.trim_start_matches('\u{feff}').len();
        content.drain(..marks);
        if content.trim().is_empty() {
            refuse!("it is empty");
        }
        Ok(Self { content, guessed_line })
    }

    /// Strings reach the model, so their encoding must not be a guess.
    pub fn require_unicode(&self) -> Result<()> {
        match self.guessed_line {
            Some(line) => refuse!("line {line} is neither UTF-8 nor UTF-16; save the file as UTF-8"),
            None => Ok(()),
        }
    }
}

fn decode_utf16(bytes: &[u8], to_unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().copied().map(to_unit)).collect() {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => refuse!("it starts like UTF-16 text, but is not valid as that"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_16_is_read_with_and_without_its_mark() {
        for text in ["größe;1", "\u{feff}größe;1"] {
            for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
                let decoded = Text::decode(bytes).unwrap();
                assert_eq!(decoded.content, "größe;1");
                decoded.require_unicode().unwrap();
            }
        }
        for damaged in [&b"\xff\xfea"[..], b"a\0\0\xd8"] {
            assert!(Text::decode(damaged.into()).is_err_and(|failure| failure.message.contains("UTF-16")));
        }
    }

    #[test]
    fn other_bytes_are_latin_1_but_no_strings() {
        let decoded = Text::decode(b"x\n1\xa0234,5;gr\xf6\xdfe".into()).unwrap();
        assert_eq!(decoded.content, "x\n1\u{a0}234,5;größe");
        assert!(decoded.require_unicode().unwrap_err().message.contains("line 2"));
    }
}
