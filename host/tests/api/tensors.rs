//! What tensors accept and refuse. No plugin is needed.

use crate::*;
use ebb_host::{Buffer, DType, DynTensor, DynView};

const WRONG: ErrorKind = ErrorKind::InvalidArgument;

#[test]
fn data_must_fill_the_shape() {
    assert_fails(Tensor::new([2, 3], [0u8; 5]), WRONG, &["[2, 3]", "6", "5"]);
    assert_fails(Buffer::new(&[2], &mut [0u8; 1]), WRONG, &["2", "1"]);
    assert_fails(DynTensor::from_strings([2], ["one"]), WRONG, &["2", "1"]);
    assert_fails(DynTensor::from_bytes(DType::Int4, [3], &[0]), WRONG, &["int4[3]", "2 bytes"]);
    assert_fails(DynTensor::from_bytes(DType::String, [1], &[0; 16]), WRONG, &["strings"]);
    assert_fails(Tensor::new([1; 65], [0u8]), WRONG, &["64", "65"]);
    assert_fails(Tensor::new([0, usize::MAX], [0u8; 0]), WRONG, &["overflows"]);
}

#[test]
fn sizes_agree_with_wide_arithmetic() {
    let mut random = random(3);
    for _ in 0..20_000 {
        let dtype = DType::ALL[random(DType::ALL.len())];
        let shape: Vec<usize> = (0..random(4)).map(|_| random(5) << random(36)).collect();
        let product = |least| shape.iter().map(|&size| size.max(least) as u128).product::<u128>();
        let expected = dtype.bits().map(|bits| (product(0) * u128::from(bits)).div_ceil(8));
        let expected = expected.filter(|&bytes| bytes.max(product(1)) <= i64::MAX as u128);
        assert_eq!(dtype.size_bytes(&shape).ok().map(|bytes| bytes as u128), expected, "{dtype}{shape:?}");
        assert_eq!(
            (DType::from_code(dtype.code()), DType::from_name(dtype.name())),
            (Some(dtype), Some(dtype))
        );
    }
}

#[test]
fn borrowed_bytes_must_be_aligned_and_owned_ones_need_not_be() {
    let words = Tensor::new([2], [0x0707_0707u32; 2]).unwrap();
    let odd = &DynView::from(&words).bytes().unwrap()[1..5];
    assert_fails(DynView::from_bytes(DType::Uint32, &[1], odd), WRONG, &["multiple of 4"]);
    assert_eq!(
        DynTensor::from_bytes(DType::Uint32, [1], odd).unwrap().typed::<u32>().unwrap().data(),
        [0x0707_0707]
    );
}

#[test]
fn forgetting_the_type_copies_nothing() {
    let tensor = Tensor::new([1], [[1f64, 2.0]]).unwrap();
    let start = tensor.data().as_ptr();
    let tensor = DynTensor::from(tensor);
    assert_eq!(
        (tensor.dtype(), tensor.typed::<[f64; 2]>().unwrap().data().as_ptr()),
        (DType::Complex128, start)
    );
    assert!(tensor.strings().is_none());
}

#[test]
fn strings_hold_any_bytes() {
    let strings = [&b""[..], b"a\0b", b"\xff"];
    let copy = DynTensor::from_strings([3], strings).unwrap().view().to_tensor();
    assert!(copy.strings().unwrap().eq(strings) && copy.bytes().is_none());
    assert_ne!(copy, DynTensor::from_strings([3], ["", "a", "b"]).unwrap());
}

#[cfg(feature = "ndarray")]
#[test]
fn arrays_convert_in_row_major_order() {
    let array = ndarray::array![[1, 2], [3, 4], [5, 6]];
    let view = TensorView::from_array(&array).unwrap();
    assert_eq!((view.data().as_ptr(), view.as_array()), (array.as_ptr(), array.view().into_dyn()));
    assert_fails(TensorView::from_array(&array.t()), WRONG, &["row-major"]);
    assert_eq!(Tensor::from_array(array.clone().reversed_axes()), Tensor::new([2, 3], [1, 3, 5, 2, 4, 6]));
    let row = Tensor::from_array(array.index_axis_move(ndarray::Axis(0), 1)).unwrap();
    assert_eq!(row.into_array(), ndarray::array![3, 4].into_dyn());
}
