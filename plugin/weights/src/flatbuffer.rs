//! The little that is read from a model in the runtime's own `.ort` format, which is a FlatBuffer.

use crate::skeleton::Opset;

// The indices of fields in the runtime's schema.
const SESSION_MODEL: usize = 1;
const MODEL_OPSET_IMPORT: usize = 1;
const OPSET_DOMAIN: usize = 0;
const OPSET_VERSION: usize = 1;

/// The size of an offset, and of the length in front of a string or a vector.
const WORD: usize = 4;
const MOST_OPSETS: usize = 1024;
const LONGEST_DOMAIN: usize = 4096;

/// Whether a file that starts with these bytes is in the format.
pub fn is_ort(head: &[u8]) -> bool {
    head.get(WORD..2 * WORD) == Some(b"ORTM")
}

fn read<const N: usize>(file: &[u8], position: usize) -> Option<[u8; N]> {
    file.get(position..)?.first_chunk().copied()
}

/// Where the offset at `position` leads.
fn follow(file: &[u8], position: usize) -> Option<usize> {
    Some(position + u32::from_le_bytes(read(file, position)?) as usize)
}

/// Where field `index` of the table at `table` is, if it is there.
fn field(file: &[u8], table: usize, index: usize) -> Option<usize> {
    let vtable = table.checked_add_signed(-(i32::from_le_bytes(read(file, table)?) as isize))?;
    // A vtable is 16-bit numbers: its own size, the table's, and then the offset of each field or 0.
    let number =
        |nth: usize| read(file, vtable + 2 * nth).map(|number| usize::from(u16::from_le_bytes(number)));
    let nth = 2 + index;
    if 2 * nth >= number(0)? {
        return None;
    }
    number(nth).filter(|&offset| offset != 0).map(|offset| table + offset)
}

/// A string or a vector.
struct List {
    start: usize,
    len: usize,
}

fn list(file: &[u8], table: usize, index: usize) -> Option<List> {
    let position = follow(file, field(file, table, index)?)?;
    Some(List { start: position + WORD, len: u32::from_le_bytes(read(file, position)?) as usize })
}

fn opset(file: &[u8], table: usize) -> Option<Opset> {
    let mut opset = Opset::default();
    if let Some(domain) = list(file, table, OPSET_DOMAIN) {
        opset.domain = file.get(domain.start..domain.start + domain.len.min(LONGEST_DOMAIN))?.into();
    }
    if let Some(position) = field(file, table, OPSET_VERSION) {
        opset.version = i64::from_le_bytes(read(file, position)?);
    }
    Some(opset)
}

/// The operator sets that the model imports. `None` if it is corrupt on the way to them.
pub fn opsets(file: &[u8]) -> Option<Vec<Opset>> {
    let session = follow(file, 0)?;
    let model = follow(file, field(file, session, SESSION_MODEL)?)?;
    let tables = list(file, model, MODEL_OPSET_IMPORT)?;
    (0..tables.len.min(MOST_OPSETS))
        .map(|index| opset(file, follow(file, tables.start + WORD * index)?))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_opsets_of_a_whole_file_and_of_no_part_of_it() {
        // Three tables share this vtable, and have two fields each: the session, the model and one opset.
        let vtable = [8u16, 16, 4, 8].map(u16::to_le_bytes).concat();
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let tables = words(&[8, 0, 4, 20, 0, 4, 1, 4, 40, 12, 17, 0, 2]);
        let file = [&words(&[16]), &b"ORTM"[..], &vtable, &tables, b"ml"].concat();
        assert!(is_ort(&file));
        assert_eq!(opsets(&file), Some(vec![Opset { domain: b"ml".into(), version: 17 }]));
        assert_eq!(opsets(&file[..file.len() - 1]), None);
        assert_eq!(opsets(&file[..30]), None);
    }
}
