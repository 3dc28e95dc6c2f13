//! A table from ids to objects, in which a stale, forged or damaged id finds nothing.
//!
//! An id is a slot's index and the number of times that the slot has been used, salted and scrambled. Its lowest bit is a
//! mark of the caller's choice, which can be read without the table. Only `insert` allocates, so objects can still be removed when the system has no more memory.
#![forbid(unsafe_code)]

const INDEX_BITS: u32 = 24;
/// An odd factor keeps this bit as it is.
const MARK: u64 = 1;
/// These are each other's inverse. Multiplying keeps ids that differ by little from both being live.
const SCRAMBLE: u64 = 0x9E37_79B9_7F4A_7C15;
const UNSCRAMBLE: u64 = 0xF1DE_83E1_9937_733D;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

struct Slot<T> {
    generation: u64,
    is_marked: bool,
    content: Content<T>,
}

enum Content<T> {
    Live(T),
    Vacant { next_vacant: usize },
}

/// Whether an id was given with a mark.
#[inline]
pub fn is_marked(id: u64) -> bool {
    id & MARK != 0
}

pub struct HandleTable<T> {
    slots: Vec<Slot<T>>,
    /// The head of a list through the vacant slots, which ends at `slots.len()`.
    first_vacant: usize,
    /// Keeps the ids of one load of the plugin from being those of the next.
    salt: u64,
}

impl<T> HandleTable<T> {
    pub const fn new() -> Self {
        Self { slots: Vec::new(), first_vacant: 0, salt: 0 }
    }

    /// The most objects that it has held at once.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Has no effect once an id has been given out.
    pub fn salt_with(&mut self, salt: impl FnOnce() -> u64) {
        if self.slots.is_empty() {
            self.salt = salt() & !MARK;
        }
    }

    #[inline]
    fn id_of(&self, index: usize) -> u64 {
        let Slot { generation, is_marked, .. } = self.slots[index];
        (((generation << INDEX_BITS | index as u64) << 1 | u64::from(is_marked)) ^ self.salt)
            .wrapping_mul(SCRAMBLE)
    }

    /// The generation and the index in an id.
    #[inline]
    fn unscramble(&self, id: u64) -> u64 {
        (id.wrapping_mul(UNSCRAMBLE) ^ self.salt) >> 1
    }

    #[inline]
    fn index_of(&self, id: u64) -> Option<usize> {
        let index = self.unscramble(id) as usize % (1 << INDEX_BITS);
        (index < self.slots.len() && self.id_of(index) == id).then_some(index)
    }

    /// Whether it has ever given out this id, its mark aside.
    pub fn has_given(&self, id: u64) -> bool {
        let plain = self.unscramble(id);
        let slot = self.slots.get(plain as usize % (1 << INDEX_BITS));
        slot.is_some_and(|slot| (1..=slot.generation).contains(&(plain >> INDEX_BITS)))
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&T> {
        match &self.slots[self.index_of(id)?].content {
            Content::Live(object) => Some(object),
            Content::Vacant { .. } => None,
        }
    }

    /// Stores what `make` gives, and returns its id, which is never 0. `None` if there is no room, or if the
    /// table has just got more and `may_keep_memory` says that it must not keep that.
    pub fn insert(
        &mut self,
        is_marked: bool,
        make: impl FnOnce() -> T,
        may_keep_memory: impl FnOnce() -> bool,
    ) -> Option<u64> {
        if self.first_vacant == self.slots.len() {
            self.add_slot(may_keep_memory)?;
        }
        let index = self.first_vacant;
        if let Content::Vacant { next_vacant } = self.slots[index].content {
            self.first_vacant = next_vacant;
        }
        self.slots[index].content = Content::Live(make());
        self.slots[index].is_marked = is_marked;
        self.slots[index].generation += 1;
        if self.id_of(index) == 0 {
            self.slots[index].generation += 1;
        }
        Some(self.id_of(index))
    }

    #[cold]
    fn add_slot(&mut self, may_keep_memory: impl FnOnce() -> bool) -> Option<()> {
        let count = self.slots.len();
        if count == 1 << INDEX_BITS {
            return None;
        }
        if count == self.slots.capacity() {
            let mut larger = Vec::new();
            if larger.try_reserve_exact((2 * count).max(4)).is_err() || !may_keep_memory() {
                return None;
            }
            larger.append(&mut self.slots);
            self.slots = larger;
        }
        self.slots.push(Slot {
            generation: 0,
            is_marked: false,
            content: Content::Vacant { next_vacant: count + 1 },
        });
        Some(())
    }

    #[inline]
    pub fn remove(&mut self, id: u64) -> Option<T> {
        self.remove_at(self.index_of(id)?)
    }

    #[inline]
    fn remove_at(&mut self, index: usize) -> Option<T> {
        let content = &mut self.slots[index].content;
        match std::mem::replace(content, Content::Vacant { next_vacant: self.first_vacant }) {
            Content::Live(object) => {
                self.first_vacant = index;
                Some(object)
            }
            vacant => {
                *content = vacant;
                None
            }
        }
    }

    /// Takes out the next `wanted` object from the slot `cursor` on, and moves the cursor there.
    pub fn remove_next(&mut self, cursor: &mut usize, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let is_wanted = |slot: &Slot<T>| matches!(&slot.content, Content::Live(object) if wanted(object));
        *cursor += self.slots[*cursor..].iter().position(is_wanted)?;
        self.remove_at(*cursor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeMap;

    #[derive(Clone, Debug)]
    enum Step {
        Insert(u8),
        /// Of any id that was ever given, so perhaps a stale one.
        Remove(Index),
        RemoveAllOdd,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            10 => any::<u8>().prop_map(Step::Insert),
            10 => any::<Index>().prop_map(Step::Remove),
            1 => Just(Step::RemoveAllOdd),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn ids_are_never_reused_and_only_live_ones_find_anything(salt: u64, steps in prop::collection::vec(step(), 0..80)) {
            let mut table = HandleTable::new();
            let mut live = BTreeMap::new();
            let mut ever_given = Vec::new();
            let mut most_live = 0;
            for step in steps {
                table.salt_with(|| salt);
                match step {
                    Step::Insert(object) => {
                        let id = table.insert(object > 99, || object, || true).unwrap();
                        prop_assert_eq!(is_marked(id), object > 99);
                        prop_assert!(id != 0 && !ever_given.contains(&id));
                        ever_given.push(id);
                        live.insert(id, object);
                    }
                    Step::Remove(_) if ever_given.is_empty() => {}
                    Step::Remove(index) => {
                        let id = *index.get(&ever_given);
                        prop_assert_eq!(table.remove(id), live.remove(&id));
                    }
                    Step::RemoveAllOdd => {
                        let mut cursor = 0;
                        while table.remove_next(&mut cursor, |object| object % 2 == 1).is_some() {}
                        live.retain(|_, object| *object % 2 == 0);
                    }
                }
                most_live = most_live.max(live.len());
                prop_assert_eq!(table.slot_count(), most_live);
                for &id in &ever_given {
                    prop_assert_eq!(table.get(id), live.get(&id));
                    prop_assert!(table.has_given(id) && !table.has_given(id ^ 2));
                    prop_assert!([id ^ 1, id ^ 1 << 24, id.wrapping_add(1)].iter().all(|&near| table.get(near).is_none()));
                }
            }
        }
    }

    #[test]
    fn the_generation_that_would_give_id_zero_is_skipped() {
        let mut table = HandleTable::new();
        table.salt_with(|| 2 << INDEX_BITS);
        let id = table.insert(false, || 'a', || true).unwrap();
        assert_ne!(id, 0);
        assert_eq!(table.get(id), Some(&'a'));
        assert_eq!(table.get(0), None);
    }

    #[test]
    fn a_table_that_may_not_grow_still_reuses_its_slots() {
        let mut table = HandleTable::new();
        let ids: Vec<_> = (0..4).map(|object| table.insert(false, || object, || true).unwrap()).collect();
        assert_eq!(table.insert(false, || 4, || false), None);
        assert_eq!(table.remove(ids[1]), Some(1));
        assert!(table.insert(false, || 4, || false).is_some());
    }
}
