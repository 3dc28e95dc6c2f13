//! The little that is read from a model in the runtime's own `.ort` format, which is a FlatBuffer.
//!
//! This file uses nothing else of the plugin, so that `tests/fuzz` can include it.

/// Whether a file that starts with these bytes is in the format.
pub fn is_ort(head: &[u8]) -> bool {
    head.get(4..8) == Some(b"ORTM")
}

fn read<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn follow(bytes: &[u8], at: usize) -> Option<usize> {
    Some(at + u32::from_le_bytes(read(bytes, at)?) as usize)
}

/// Where field `index` of the table at `table` is, if it is there.
fn field(bytes: &[u8], table: usize, index: usize) -> Option<usize> {
    let layout = table.checked_add_signed(-(i32::from_le_bytes(read(bytes, table)?) as isize))?;
    let entry = |at| read(bytes, layout + at).map(|entry| usize::from(u16::from_le_bytes(entry)));
    let at = 4 + 2 * index;
    (at < entry(0)?).then(|| entry(at))?.filter(|&offset| offset != 0).map(|offset| table + offset)
}

/// The start and the length of the string or vector that field `index` refers to.
fn list(bytes: &[u8], table: usize, index: usize) -> Option<(usize, usize)> {
    let at = follow(bytes, field(bytes, table, index)?)?;
    Some((at + 4, u32::from_le_bytes(read(bytes, at)?) as usize))
}

/// The operator sets that the model imports: `InferenceSession.model.opset_import` in the schema.
pub fn opsets(bytes: &[u8]) -> Option<Vec<(Vec<u8>, i64)>> {
    let model = follow(bytes, field(bytes, follow(bytes, 0)?, 1)?)?;
    let (first, count) = list(bytes, model, 1)?;
    let opset = |index| {
        let table = follow(bytes, first + 4 * index)?;
        let domain =
            list(bytes, table, 0).map_or(Some(&[][..]), |(at, len)| bytes.get(at..at + len.min(4096)))?;
        let version = field(bytes, table, 1).map_or(Some(0), |at| read(bytes, at).map(i64::from_le_bytes))?;
        Some((domain.into(), version))
    };
    (0..count.min(1024)).map(opset).collect()
}
