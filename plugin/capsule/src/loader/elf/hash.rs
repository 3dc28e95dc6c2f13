//! The two kinds of hash table through which a library's symbols are found by name.

use super::memory::{LE, Memory, Word};
use object::LittleEndian;
use object::elf::{self, GnuHashHeader, HashHeader};
use std::ffi::CStr;
use std::iter;

/// A symbol's name, hashed once for every library that is asked.
pub struct Name<'a> {
    pub(super) text: &'a CStr,
    gnu_hash: u32,
}

impl<'a> Name<'a> {
    pub fn new(text: &'a CStr) -> Self {
        Self { text, gnu_hash: elf::gnu_hash(text.to_bytes()) }
    }
}

/// In both kinds, a bucket holds the index of the first symbol of a chain, or 0.
pub enum HashTable<'a> {
    /// A chain is a run of symbols. `chains` has the hash of each from `first_symbol` on, with the lowest bit
    /// set for the last of a chain.
    Gnu { first_symbol: usize, buckets: &'a [Word], chains: &'a [Word] },
    /// `chains` has the next symbol for each.
    Classic { buckets: &'a [Word], chains: &'a [Word] },
}

const END_OF_CHAIN: u32 = 1;

fn number(word: &Word) -> usize {
    word.get(LE) as usize
}

fn chain_start(buckets: &[Word], hash: u32) -> Option<usize> {
    Some(number(&buckets[(hash as usize).checked_rem(buckets.len())?])).filter(|&start| start != 0)
}

impl<'a> HashTable<'a> {
    pub fn parse_classic(memory: &impl Memory<'a>, address: usize) -> Option<Self> {
        let header: &HashHeader<LittleEndian> = memory.one(address)?;
        let bucket_count = number(&header.bucket_count);
        let words =
            memory.array(address + size_of_val(header), bucket_count + number(&header.chain_count))?;
        let (buckets, chains) = words.split_at(bucket_count);
        Some(Self::Classic { buckets, chains })
    }

    pub fn parse_gnu(memory: &impl Memory<'a>, address: usize) -> Option<Self> {
        let header: &GnuHashHeader<LittleEndian> = memory.one(address)?;
        let first_symbol = number(&header.symbol_base);
        let buckets_address = address + size_of_val(header) + size_of::<u64>() * number(&header.bloom_count);
        let buckets: &[Word] = memory.array(buckets_address, number(&header.bucket_count))?;
        let chains_address = buckets_address + size_of_val(buckets);

        // The table does not say how long it is: it ends where the last chain does.
        let mut count = 0;
        if let Some(last_chain) = buckets.iter().map(number).max().filter(|&start| start != 0) {
            let link = |index| memory.one::<Word>(chains_address + size_of::<Word>() * index);
            let mut last = last_chain.checked_sub(first_symbol)?;
            while link(last)?.get(LE) & END_OF_CHAIN == 0 {
                last += 1;
            }
            count = last + 1;
        }
        Some(Self::Gnu { first_symbol, buckets, chains: memory.array(chains_address, count)? })
    }

    /// The number of symbols, which nothing else in a mapped library tells.
    pub fn symbol_count(&self) -> usize {
        match self {
            Self::Gnu { first_symbol, chains, .. } => first_symbol + chains.len(),
            Self::Classic { chains, .. } => chains.len(),
        }
    }

    /// The first answer that `accept` gives for the index of a symbol that may be called `name`.
    pub fn find<T>(&self, name: &Name, accept: impl Fn(usize) -> Option<T>) -> Option<T> {
        match *self {
            Self::Gnu { first_symbol, buckets, chains } => {
                let start = chain_start(buckets, name.gnu_hash)?;
                for (index, link) in (start..).zip(chains.get(start.checked_sub(first_symbol)?..)?) {
                    let link = link.get(LE);
                    if link | END_OF_CHAIN == name.gnu_hash | END_OF_CHAIN
                        && let Some(found) = accept(index)
                    {
                        return Some(found);
                    }
                    if link & END_OF_CHAIN != 0 {
                        break;
                    }
                }
                None
            }
            Self::Classic { buckets, chains } => {
                let start = chain_start(buckets, elf::hash(name.text.to_bytes()));
                // A corrupt chain may be a loop.
                iter::successors(start, |&index| chains.get(index).map(number).filter(|&next| next != 0))
                    .take(chains.len())
                    .find_map(accept)
            }
        }
    }
}
