//! The items of a snapshot, kept in a memory file so that writing them allocates nothing.
//!
//! Each is a tag, a number, a stack pointer, and a text after its length. An item that lacks one has zero
//! there.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::probes::{Item, RECORD_NAME};
use super::procfs;

const MAPPING: u8 = b'm';
const THREAD: u8 = b't';
const DESCRIPTOR: u8 = b'd';
const KEY: u8 = b'k';

/// All that comes before the text.
const HEADER_SIZE: usize = size_of::<u8>() + size_of::<i32>() + size_of::<u64>() + size_of::<u16>();

#[derive(Debug)]
pub struct Record(File);

impl Record {
    pub fn new() -> io::Result<Self> {
        procfs::memory_file(RECORD_NAME).map(Self)
    }

    pub fn append(&self, item: Item<'_>) -> io::Result<()> {
        match item {
            Item::Mapping(line) => self.write(MAPPING, 0, 0, line),
            Item::Thread { id, stack, name } => self.write(THREAD, id, stack, name),
            Item::Descriptor { number, target } => self.write(DESCRIPTOR, number, 0, target),
            Item::Key(number) => self.write(KEY, number as i32, 0, b""),
        }
    }

    fn write(&self, tag: u8, number: i32, stack: u64, text: &[u8]) -> io::Result<()> {
        let mut header = io::Cursor::new([0; HEADER_SIZE]);
        header.write_all(&[tag])?;
        header.write_all(&number.to_ne_bytes())?;
        header.write_all(&stack.to_ne_bytes())?;
        header.write_all(&(text.len() as u16).to_ne_bytes())?;
        (&self.0).write_all(header.get_ref())?;
        (&self.0).write_all(text)
    }

    /// The bytes to [`parse`].
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.0.metadata()?.len() as usize];
        self.0.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }
}

pub fn parse(mut bytes: &[u8]) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    while let Some(item) = take_item(&mut bytes) {
        items.push(item);
    }
    items
}

fn take_item<'a>(bytes: &mut &'a [u8]) -> Option<Item<'a>> {
    let [tag] = take(bytes)?;
    let number = i32::from_ne_bytes(take(bytes)?);
    let stack = u64::from_ne_bytes(take(bytes)?);
    let length = u16::from_ne_bytes(take(bytes)?);
    let text = bytes.split_off(..length.into())?;
    match tag {
        MAPPING => Some(Item::Mapping(text)),
        THREAD => Some(Item::Thread { id: number, stack, name: text }),
        DESCRIPTOR => Some(Item::Descriptor { number, target: text }),
        KEY => Some(Item::Key(number as u32)),
        _ => None,
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
