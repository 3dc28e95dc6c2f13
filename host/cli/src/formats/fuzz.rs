//! Seeded mutation of valid files: a reader may refuse one, but never panics or gives a malformed array.

use std::io::{Cursor, Write};

use ebb_host::{DType, Dimension, ValueType};
use fastrand::Rng;
use prost::Message;

use super::*;
use crate::data::{Array, Data, Element, Expected, Scalar};

const TOKENS: [&[u8]; 16] = [
    b"0",
    b"-1",
    b"99999999999999999999",
    b"4294967296,",
    b"1e999",
    b"\"",
    b",",
    b";",
    b"\n",
    b"[",
    b"{\"data\":",
    b"NaN",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\xe2\x88\x92",
    b"U9",
    b"\0",
];

fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let token = random.choice(TOKENS).unwrap();
        let (length, replacement) = match random.u8(..10) {
            0 => (bytes.len(), vec![]),
            1..3 => (random.usize(..8), vec![]),
            3..6 => (1, vec![random.u8(..)]),
            6..8 => (token.len(), token.into()),
            _ => (0, token.into()),
        };
        bytes.splice(start..bytes.len().min(start + length), replacement);
    }
    bytes
}

fn fuzz(original: &[u8], read: impl Fn(&[u8], &ValueType) -> Result<Data>) {
    let shape = Some(vec![Dimension::Free, Dimension::Fixed(3)]);
    let tensor = |dtype| ValueType::Tensor { dtype, shape: shape.clone() };
    assert_eq!(read(original, &tensor(DType::Float32)).unwrap(), Data::Tensor(sample()));
    let mut accepted = 0;
    for seed in 0..10_000 {
        let mut random = Rng::with_seed(seed);
        let inner = tensor(if random.bool() { DType::Float32 } else { *random.choice(DType::ALL).unwrap() });
        let declared = match random.u8(..8) {
            0 => ValueType::Sequence(inner.into()),
            1 => ValueType::Optional(inner.into()),
            2 => ValueType::Map { key: DType::Int64, value: inner.into() },
            _ => inner,
        };
        if let Ok(Data::Tensor(array)) =
            read(&mutate(original, &mut random), &declared).and_then(|data| data.conform(&declared))
        {
            assert_eq!(Array::from(array.to_tensor().unwrap().view()), array, "seed {seed}");
            assert_eq!(array.shape()[1], 3, "seed {seed}");
            accepted += 1;
        }
    }
    assert!((20..9000).contains(&accepted), "{accepted} accepted: the mutations do not test much");
}

fn sample() -> Array {
    Array::from_values(Element::FLOAT32, vec![2, 3], (1..=6).map(Scalar::Int)).unwrap()
}

fn npy_file(array: &Array) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write(array, &mut bytes).unwrap();
    bytes
}

#[test]
fn npy_files() {
    fuzz(&npy_file(&sample()), |bytes, _| npy::read(bytes.into()).map(Data::Tensor));
}

#[test]
fn npz_files() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&npy_file(&sample())).unwrap();
    fuzz(archive.finish().unwrap().get_ref(), |bytes, _| {
        npy::Archive::open(bytes)?.read("x").map(Data::Tensor)
    });
}

#[test]
fn protobuf_files() {
    let float_data = vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    fuzz(
        &proto::TensorProto { dims: vec![2, 3], data_type: 1, float_data, ..Default::default() }
            .encode_to_vec(),
        proto::read,
    );
}

#[test]
fn json_files() {
    let read = |bytes: &[u8], declared: &ValueType| json::parse(&Text::decode(bytes)?)?.to_data(declared);
    fuzz(b"[[1, 2.0, 3], [4, \"5\", 6]]", read);
    fuzz(br#"{"shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}"#, read);
}

#[test]
fn csv_files() {
    fuzz(b"Title\r\na;b;c\r\n1;2,0;\"3\"\r\n4;5;6\r\n", |bytes, declared| {
        let (text, options) = (Text::decode(bytes)?, csv::Options::default());
        Ok(Data::Tensor(csv::read(&text, "x", csv::Part::Whole, &Expected::tensor(declared)?, &options)?.0))
    });
}

#[test]
fn random_arrays_survive_npy_and_json() {
    for seed in 0..2000 {
        let mut random = Rng::with_seed(seed);
        let element = Element(*random.choice(DType::ALL).unwrap());
        if element == Element::STRING {
            continue;
        }
        let shape: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(1..4)).collect();
        let values = (0..shape.iter().product())
            .map(|_: usize| element.decode(random.u128(..) >> (128 - element.bits())));
        let array = Array::from_values(element, shape.clone(), values.collect::<Vec<_>>()).unwrap();
        // Text is compared because NaN differs from itself.
        let text = |array: Array| Data::Tensor(array).to_json().to_string();
        assert_eq!(
            text(npy::read(npy_file(&array)).unwrap().convert(element).unwrap()),
            text(array.clone()),
            "seed {seed}"
        );
        if element.part() == element {
            let node = json::parse(&Text::decode(text(array.clone()).as_bytes()).unwrap()).unwrap();
            let again = node.to_data(&ValueType::Tensor { dtype: element.0, shape: None }).unwrap();
            assert_eq!(again.to_json().to_string(), text(array), "seed {seed}");
        }
    }
}

#[test]
fn limits_are_refused_before_the_work() {
    let deep = json::parse(&Text::decode(&[b'['; 100_000]).unwrap()).unwrap_err();
    assert!(deep.message.contains("recursion limit"), "{deep}");
    assert_eq!(read_limited(io::repeat(1), 0, 100).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    assert_eq!(
        read_limited(io::repeat(1), u64::MAX, MAX_BINARY_BYTES).unwrap_err().kind(),
        io::ErrorKind::FileTooLarge
    );
}
