//! The packed tables of relocations that Android's toolchains write, by default in newer ones. They are read on any system,
//! so that the tests and the fuzzer of every build reach this.
#![forbid(unsafe_code)]

use object::elf::{self, DynamicTag, Rela64};
use object::{Bytes, I64, LittleEndian, U64};

/// The tags of the start and the size of a table for [`unpack`], which `--pack-dyn-relocs=android` makes.
pub const GROUPED: [DynamicTag; 2] = [elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ];

/// The tag of such a table that stands for `DT_REL`, which is for 32-bit processors.
pub const GROUPED_REL: DynamicTag = elf::DT_ANDROID_REL;

/// The tags that `DT_RELR` and `DT_RELRSZ` had before they were standard.
pub const EARLY_RELR: [DynamicTag; 2] = [elf::DT_ANDROID_RELR, elf::DT_ANDROID_RELRSZ];

/// A few bytes can stand for any number of relocations, so there is a limit. ONNX Runtime has under a tenth of it.
pub const MOST: usize = 1 << 20;

// The flags of a group.
const SHARES_INFO: i64 = 1;
const SHARES_STRIDE: i64 = 2;
const SHARES_ADDEND: i64 = 4;
const HAS_ADDENDS: i64 = 8;

/// The relocations of a table. `None` if it is corrupt, or has more than [`MOST`].
///
/// After its mark, a table is signed LEB128 numbers: the count, an address to start from, and then groups. A group has its
/// size, its flags, the fields that its members share, and the other fields of each member. An address is given as a stride
/// from the one before, and an addend as a change.
pub fn unpack(table: &[u8]) -> Option<Vec<Rela64<LittleEndian>>> {
    let mut numbers = Bytes(table.strip_prefix(b"APS2")?);
    let mut next = || numbers.read_sleb128().ok();
    let count = usize::try_from(next()?).ok().filter(|&count| count <= MOST)?;
    let (mut address, mut addend) = (next()?, 0i64);

    let mut relocations = Vec::new();
    relocations.try_reserve_exact(count).ok()?;
    while relocations.len() < count {
        let size = usize::try_from(next()?).ok().filter(|&size| size <= count - relocations.len())?;
        let flags = next()?;
        let has = |wanted: i64| flags & wanted == wanted;
        let stride = if has(SHARES_STRIDE) { Some(next()?) } else { None };
        let info = if has(SHARES_INFO) { Some(next()?) } else { None };
        if !has(HAS_ADDENDS) {
            addend = 0;
        } else if has(SHARES_ADDEND) {
            addend = addend.wrapping_add(next()?);
        }
        for _ in 0..size {
            address = address.wrapping_add(stride.or_else(&mut next)?);
            let info = info.or_else(&mut next)?;
            if has(HAS_ADDENDS) && !has(SHARES_ADDEND) {
                addend = addend.wrapping_add(next()?);
            }
            relocations.push(Rela64 {
                r_offset: U64::new(LittleEndian, address as u64),
                r_info: U64::new(LittleEndian, info as u64),
                r_addend: I64::new(LittleEndian, addend),
            });
        }
    }
    Some(relocations)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn table_of(numbers: &[i64]) -> Vec<u8> {
        let mut table = b"APS2".to_vec();
        for mut number in numbers.iter().copied() {
            while !(-64..64).contains(&number) {
                table.push(number as u8 | 0x80);
                number >>= 7;
            }
            table.push(number as u8 & 0x7f);
        }
        table
    }

    fn fields_of(table: &[u8]) -> Option<Vec<[i64; 3]>> {
        let fields = |rela: Rela64<LittleEndian>| {
            let [address, info] = [rela.r_offset, rela.r_info].map(|field| field.get(LittleEndian) as i64);
            [address, info, rela.r_addend.get(LittleEndian)]
        };
        Some(unpack(table)?.into_iter().map(fields).collect())
    }

    #[test]
    fn a_table_that_claims_too_much_is_refused() {
        let one_group = |count, size| table_of(&[count, 0, size, SHARES_INFO | SHARES_STRIDE, 8, 1]);
        assert_eq!(fields_of(&one_group(2, 2)), Some(vec![[8, 1, 0], [16, 1, 0]]));
        let too_many = MOST as i64 + 1;
        for (count, size) in [(too_many, too_many), (-1, 1), (2, 3), (2, -1), (2, 1), (2, 0)] {
            assert_eq!(fields_of(&one_group(count, size)), None, "{count} {size}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_grouping_gives_back_what_was_packed(
            groups in prop::collection::vec((0..16i64, prop::collection::vec(any::<[i64; 3]>(), 1..5)), 1..6),
        ) {
            let count = groups.iter().map(|(_, members)| members.len() as i64).sum();
            let (mut numbers, mut expected) = (vec![count, 0], Vec::new());
            let (mut address, mut addend) = (0i64, 0i64);
            for (flags, members) in groups {
                let shared = [SHARES_STRIDE, SHARES_INFO, SHARES_ADDEND].map(|flag| flags & flag != 0);
                let stored = if flags & HAS_ADDENDS != 0 { 0..3 } else { 0..2 };
                let first = members[0];
                numbers.extend([members.len() as i64, flags]);
                numbers.extend(stored.clone().filter(|&field| shared[field]).map(|field| first[field]));
                let before = addend;
                for member in members {
                    numbers.extend(stored.clone().filter(|&field| !shared[field]).map(|field| member[field]));
                    let value = |field: usize| if shared[field] { first[field] } else { member[field] };
                    address = address.wrapping_add(value(0));
                    let from = if shared[2] { before } else { addend };
                    addend = if stored.contains(&2) { from.wrapping_add(value(2)) } else { 0 };
                    expected.push([address, value(1), addend]);
                }
            }
            let table = table_of(&numbers);
            prop_assert_eq!(fields_of(&table), Some(expected));
            prop_assert_eq!(fields_of(&table[..table.len() - 1]), None);
        }
    }
}
