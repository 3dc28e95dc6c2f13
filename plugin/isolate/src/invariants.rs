//! What must hold of anything that a helper sends. The unit tests and `plugin/fuzz` both check it.

use crate::protocol::{Array, Content, Farewell, Given, LoadReply, Message, Part};
use crate::wire::{Broken, Inbox, Reader, Source};
use ebb_engine::{EngineDescription, Type};
use ebb_ffi::ebb_memory;
use std::hint::black_box;

const BUDGET: usize = 4 << 20;

/// Bytes that arrive a few at a time.
struct Trickle<'a>(&'a [u8]);

impl Source for Trickle<'_> {
    fn receive(&mut self, to: &mut [u8]) -> Result<usize, Broken> {
        let count = to.len().min(self.0.len()).min(1 + self.0.len() % 61);
        to[..count].copy_from_slice(self.0.split_off(..count).expect("it has that many"));
        if count == 0 { Err(Broken::Closed) } else { Ok(count) }
    }
}

/// Reads `input` as the kind of reply that its first byte picks, and then reads all that a caller could reach in that.
/// False if it is refused.
///
/// # Panics
/// If a tensor is not as its shape says, or a description breaks a rule of the ABI, or the budget was passed.
pub fn read_reply(input: &[u8]) -> bool {
    let Some((kind, reply)) = input.split_first() else { return false };
    let (mut source, mut inbox) = (Trickle(reply), Inbox::default());
    let mut from = Reader::new(&mut source, &mut inbox, BUDGET);
    let read = match kind % 7 {
        0 => from.take().map(|content| check_content(&content)),
        1 => from
            .take::<Vec<Given>>()
            .map(|all| all.iter().flat_map(|given| &given.content).for_each(check_content)),
        2 => from.take().map(|reply| check_model(&reply)),
        3 => from.take::<EngineDescription>().map(drop),
        4 => from.take::<Message>().map(drop),
        5 => from.take::<ebb_memory>().map(drop),
        _ => {
            let mut words = [[0; _]; _];
            from.fill(words.as_flattened_mut()).map(|()| _ = black_box(Farewell::from_words(words)))
        }
    };
    read.is_ok()
}

fn check_content(content: &Content) {
    assert!(content.size() <= BUDGET);
    match content {
        Content::One(part) => check_part(part),
        _ => {
            (0..content.count()).for_each(|index| check_part(&content.element(index).expect("it is counted")))
        }
    }
}

fn check_part(part: &Part) {
    match part {
        Part::Tensor(array) => check_array(array),
        Part::Map(halves) => halves.iter().for_each(|half| check_array(half)),
    }
}

fn check_array(array: &Array) {
    let Ok(tensor) = array.view() else { return };
    // This is the check that the plugin makes of a caller's tensor.
    // SAFETY: it points into the array, which outlives it.
    unsafe { ebb_ort::Tensor::new(&tensor.as_raw()) }.expect("a caller could pass it back");
    let text: usize = tensor.texts().map(|string| black_box(string.to_vec()).len()).sum();
    assert_eq!(array.size(), tensor.addresses().len() + text);
    black_box(Array::copy_of(&tensor));
}

fn check_model(LoadReply { description, .. }: &LoadReply) {
    assert!(description.required_inputs <= description.inputs.len());
    for port in description.inputs.iter().chain(&*description.outputs) {
        for Type { shape, dimension_names, .. } in
            std::iter::successors(Some(&port.value_type), |outer| outer.element.as_deref())
        {
            assert_eq!(shape.as_ref().map_or(0, Vec::len), dimension_names.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Cause, Strings};
    use crate::wire::{Put, Sink, Take, Writer};
    use ebb_ffi::{EBB_FLOAT32, EBB_KIND_SEQUENCE, EBB_KIND_TENSOR, EBB_STRING};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    /// It takes a few bytes at a time.
    impl Sink for Vec<u8> {
        fn send(&mut self, bytes: &[u8]) -> Result<usize, Broken> {
            let count = bytes.len().min(5000);
            self.extend(&bytes[..count]);
            Ok(count)
        }
    }

    fn bytes_of(item: &impl Put) -> Vec<u8> {
        let (mut sent, mut room) = (Vec::new(), Vec::new());
        let mut to = Writer::new(&mut sent, &mut room);
        to.put(item);
        to.finish().unwrap();
        sent
    }

    fn read<T: Take>(bytes: &[u8]) -> Result<T, Broken> {
        Reader::new(&mut Trickle(bytes), &mut Inbox::default(), BUDGET).take()
    }

    fn tensor(dtype: i32, shape: Vec<i64>, elements: &[u8]) -> Vec<u8> {
        [&bytes_of(&(EBB_KIND_TENSOR, (dtype, shape))), elements].concat()
    }

    /// A sequence of floats and strings, as the kind of reply that it is.
    fn sequences() -> impl Strategy<Value = Vec<u8>> {
        let floats = prop::collection::vec(0..5i64, 0..4).prop_map(|shape| {
            tensor(EBB_FLOAT32, shape.clone(), &vec![7; 4 * shape.iter().product::<i64>() as usize])
        });
        let strings = prop::collection::vec(".{0,5}", 0..4).prop_map(|texts| {
            tensor(EBB_STRING, vec![texts.len() as i64], &texts.iter().flat_map(bytes_of).collect::<Vec<_>>())
        });
        prop::collection::vec(prop_oneof![floats, strings], 0..4)
            .prop_map(|parts| [vec![0], bytes_of(&(EBB_KIND_SEQUENCE, parts.len())), parts.concat()].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_is_read(items: Vec<(Option<i64>, String)>, len in 0..40_000usize) {
            let sent: (String, _) = ((0..len).map(|at| char::from(at as u8)).collect(), items);
            prop_assert_eq!(read(&bytes_of(&sent)), Ok(sent));
        }

        #[test]
        fn strings_reach_the_helper_as_they_were(texts: Vec<String>) {
            let elements: Vec<_> = texts.iter().flat_map(bytes_of).collect();
            let array: Array = read(&[bytes_of(&(EBB_STRING, vec![texts.len() as i64])), elements].concat()).unwrap();
            let original = array.view().unwrap();
            let arrived: Strings = read(&bytes_of(&Strings::copy_of(&original).unwrap())).unwrap();
            let views = arrived.views();
            let raw = ebb_ffi::ebb_tensor { data: views.as_ptr().cast(), ..original.as_raw() };
            prop_assert_eq!(views.len(), texts.len());
            // SAFETY: there is a view for each element, and `arrived` outlives them.
            let copy = unsafe { ebb_ort::Tensor::new(&raw) }.unwrap();
            prop_assert!(copy.texts().eq(texts.iter().map(String::as_bytes)));
        }

        #[test]
        fn a_whole_reply_is_read_and_a_cut_one_is_not(reply in sequences(), cut: Index) {
            prop_assert!(read_reply(&reply));
            prop_assert!(!read_reply(&reply[..cut.index(reply.len())]));
        }

        #[test]
        fn a_changed_reply_breaks_no_rule(mut reply in sequences(), changes: [(Index, u8); 2]) {
            for (place, byte) in changes {
                *place.get_mut(&mut reply) = byte;
                read_reply(&reply);
            }
        }

        #[test]
        fn a_farewell_is_read_as_it_was_said(caller in prop::option::of(1..u32::MAX), signal: i32, is_own_doing: bool) {
            let farewell = Farewell { caller, cause: Cause::Signal { signal, is_own_doing } };
            prop_assert_eq!(Farewell::from_words(farewell.to_words()), Some(farewell));
        }
    }

    #[test]
    fn a_false_size_is_refused_before_anything_is_allocated() {
        assert_eq!(read::<Vec<u64>>(&bytes_of(&usize::MAX)).err(), Some(Broken::NoMemory));
        assert_eq!(read::<String>(&bytes_of(&(BUDGET + 1))).err(), Some(Broken::NoMemory));
        assert_eq!(read::<Content>(&tensor(EBB_FLOAT32, vec![1 << 40], &[])).err(), Some(Broken::NoMemory));
    }
}
