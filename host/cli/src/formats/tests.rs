//! What holds across the formats. `../../fuzz` gives the readers damaged files.

use std::io::{self, Cursor, Write};

use ebb_host::{DType, Dimension, ValueType};
use proptest::collection::vec;
use proptest::prelude::*;
use prost::Message;
use serde_json::json;

use super::*;
use crate::data::{Array, Data, Element, Expected, Scalar};
use crate::testing::{numeric_element, seeded};

fn npy_file(array: &Array) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write(array, &mut bytes).unwrap();
    bytes
}

fn read_json(bytes: &[u8], declared: &ValueType) -> Data {
    let document = json::Document::parse(Text::decode(bytes.into()).unwrap()).unwrap();
    json::read(&document, "x", declared).unwrap().conform(declared).unwrap()
}

#[test]
fn every_format_gives_the_same_array() {
    let sample = Array::from_values(Element::FLOAT32, vec![2, 3], (1..=6).map(Scalar::Int)).unwrap();
    let shape = Some(vec![Dimension::Free, Dimension::Fixed(3)]);
    let declared = ValueType::Tensor { dtype: DType::Float32, shape };

    assert_eq!(npy::read(npy_file(&sample)).unwrap(), sample);

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&npy_file(&sample)).unwrap();
    assert_eq!(npz::Archive::open(archive.finish().unwrap().get_ref()).unwrap().read("x").unwrap(), sample);

    let text = Text::decode(b"Title\r\na;b;c\r\n1;2,0;\"3\"\r\n4;5;6\r\n".into()).unwrap();
    let expected = Expected::tensor(&declared).unwrap();
    assert_eq!(
        csv::Sheet::new(text)
            .unwrap()
            .read("x", csv::Part::Whole, &expected, &Default::default())
            .unwrap()
            .array,
        sample
    );

    let sample = Data::Tensor(sample);
    let tensor = proto::TensorProto {
        dims: vec![2, 3],
        data_type: DType::Float32.code(),
        float_data: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        ..Default::default()
    };
    assert_eq!(proto::read(tensor.encode_to_vec(), Some(&declared)).unwrap(), sample);
    assert_eq!(read_json(b"[[1, 2.0, 3], [4, \"5\", 6]]", &declared), sample);
    assert_eq!(read_json(br#"{"shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}"#, &declared), sample);
}

#[test]
fn json_is_sliced_whatever_its_strings_and_spaces() {
    let strings = ValueType::Tensor { dtype: DType::String, shape: None };
    let text = br#" { "y" : {"x": [",", 1e3]} , "\u0078" :	[ [ "],[" , "\"" ] ,[":NaN","\\"] ] } "#;
    assert_eq!(json!(read_json(text, &strings)), json!([["],[", "\""], [":NaN", "\\"]]));
    let floats = ValueType::Tensor { dtype: DType::Float32, shape: None };
    assert_eq!(
        json!(read_json(b"[1,NaN][-Infinity,true]\n", &floats)),
        json!([[1.0, "NaN"], ["-Infinity", 1.0]])
    );
    assert_eq!(json!(read_json(b"1 2\n3", &floats)), json!([1.0, 2.0, 3.0]));
}

/// An array of any numeric type and up to three dimensions, with any bits in its elements.
fn any_array() -> impl Strategy<Value = Array> {
    (numeric_element(), vec(1..4usize, 0..4)).prop_flat_map(|(element, shape)| {
        vec(any::<u128>(), shape.iter().product::<usize>()).prop_map(move |words| {
            let values = words.into_iter().map(|word| element.decode(word >> (128 - element.bits())));
            Array::from_values(element, shape.clone(), values).unwrap()
        })
    })
}

/// Arrays are compared as this, because NaN differs from itself.
fn json_text(array: Array) -> String {
    json!(Data::Tensor(array)).to_string()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_array_survives_npy_and_json(array in any_array()) {
        let element = array.element();
        let text = json_text(array.clone());
        prop_assert_eq!(&json_text(npy::read(npy_file(&array)).unwrap().convert(element).unwrap()), &text);
        let is_complex = element.part() != element;
        if !is_complex {
            let again = read_json(text.as_bytes(), &ValueType::Tensor { dtype: element.0, shape: None });
            prop_assert_eq!(json!(again).to_string(), text);
        }
    }
}

#[test]
fn limits_are_refused_before_the_work() {
    let deep = json::Document::parse(Text::decode(vec![b'['; 100_000]).unwrap()).unwrap_err();
    assert!(deep.message.contains("recursion limit"), "{deep}");
    assert_eq!(read_limited(io::repeat(1), 0, 100).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    assert_eq!(
        read_limited(io::repeat(1), u64::MAX, MAX_BINARY_BYTES).unwrap_err().kind(),
        io::ErrorKind::FileTooLarge
    );
}
