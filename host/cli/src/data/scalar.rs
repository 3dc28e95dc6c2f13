//! Single elements of every ONNX type, and which conversions between them keep their meaning.
//!
//! A real number may be rounded to a narrower float, as every framework does. Nothing else may change: a
//! fraction never becomes an integer, nothing wraps or overflows, and an integer array stays exact.

use std::fmt;

use ebb_host::DType::{self, *};
use half::{bf16, f16};

/// An ONNX element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element(pub DType);

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    Text,
}

/// The value of one element.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
    Text(Vec<u8>),
}

impl Element {
    pub const FLOAT32: Self = Self(Float32);
    pub const INT8: Self = Self(Int8);
    pub const UINT8: Self = Self(Uint8);
    pub const INT64: Self = Self(Int64);
    pub const STRING: Self = Self(DType::String);

    /// The width of one element; 0 for strings.
    pub fn bits(self) -> usize {
        self.0.bits().unwrap_or(0) as usize
    }

    pub fn class(self) -> Class {
        match self.0 {
            Bool => Class::Bool,
            Int2 | Int4 | Int8 | Int16 | Int32 | Int64 => Class::Signed,
            Uint2 | Uint4 | Uint8 | Uint16 | Uint32 | Uint64 => Class::Unsigned,
            Complex64 | Complex128 => Class::Complex,
            DType::String => Class::Text,
            _ => Class::Float,
        }
    }

    /// The value of an element's bits. Strings have none.
    pub fn decode(self, bits: u128) -> Scalar {
        let unused = 128 - self.bits();
        match self.class() {
            Class::Bool => Scalar::Bool(bits != 0),
            Class::Signed => Scalar::Int((bits << unused) as i128 >> unused),
            Class::Unsigned | Class::Text => Scalar::Int(bits as i128),
            Class::Float => Scalar::Float(self.float(bits as u64)),
            Class::Complex => {
                let part = self.part();
                Scalar::Complex(part.float(bits as u64), part.float((bits >> part.bits()) as u64))
            }
        }
    }

    /// The bits of `value`, or `None` if this type cannot keep its meaning.
    pub fn encode(self, value: &Scalar) -> Option<u128> {
        let whole = || match *value {
            Scalar::Bool(flag) => Some(flag.into()),
            Scalar::Int(number) => Some(number),
            Scalar::Float(real) | Scalar::Complex(real, 0.0) if real.fract() == 0.0 => Some(real as i128),
            _ => None,
        };
        let bits = self.bits();
        match (self.class(), value) {
            (Class::Text, _) | (_, Scalar::Text(_)) => None,
            (Class::Bool, _) => whole().filter(|n| (0..=1).contains(n)).map(|n| n as u128),
            (Class::Unsigned, _) => whole().filter(|n| n >> bits == 0).map(|n| n as u128),
            (Class::Signed, _) => {
                whole().filter(|n| matches!(n >> (bits - 1), 0 | -1)).map(|n| n as u128 & ((1 << bits) - 1))
            }
            (Class::Complex, &Scalar::Complex(real, imaginary)) => {
                let part = self.part();
                Some(u128::from(part.round(real)?) | u128::from(part.round(imaginary)?) << part.bits())
            }
            (Class::Complex, _) => self.part().encode(value),
            (Class::Float, &Scalar::Float(real) | &Scalar::Complex(real, 0.0)) => {
                self.round(real).map(u128::from)
            }
            (Class::Float, _) => {
                let number = whole()?;
                self.round(number as f64).filter(|&bits| self.float(bits) as i128 == number).map(u128::from)
            }
        }
    }

    /// The type of a complex number's halves.
    pub fn part(self) -> Self {
        match self.0 {
            Complex64 => Self(Float32),
            Complex128 => Self(Float64),
            _ => self,
        }
    }

    fn float(self, bits: u64) -> f64 {
        match (self.0, bits) {
            (Float64, _) => f64::from_bits(bits),
            (Float32, _) => f32::from_bits(bits as u32).into(),
            (Float16, _) => f16::from_bits(bits as u16).to_f64(),
            (Bfloat16, _) => bf16::from_bits(bits as u16).to_f64(),
            (Float8E5M2, _) => f16::from_bits((bits as u16) << 8).to_f64(),
            (Float8E4M3Fn, 0x7f | 0xff) | (Float8E8M0, 0xff) => f64::NAN,
            (Float8E4M3Fnuz | Float8E5M2Fnuz, 0x80) => f64::NAN,
            (Float8E4M3Fn, _) => Minifloat { exponent_bits: 4, fraction_bits: 3, bias: 7 }.decode(bits),
            (Float8E4M3Fnuz, _) => Minifloat { exponent_bits: 4, fraction_bits: 3, bias: 8 }.decode(bits),
            (Float8E5M2Fnuz, _) => Minifloat { exponent_bits: 5, fraction_bits: 2, bias: 16 }.decode(bits),
            (Float4E2M1, _) => Minifloat { exponent_bits: 2, fraction_bits: 1, bias: 1 }.decode(bits),
            // Float8E8M0 is only a biased exponent.
            _ => 2f64.powi(bits as i32 - 127),
        }
    }

    /// The nearest value of a float type, unless `real` lies outside its range.
    fn round(self, real: f64) -> Option<u64> {
        let bits = match self.0 {
            Float64 => real.to_bits(),
            Float32 => (real as f32).to_bits().into(),
            Float16 => f16::from_f64(real).to_bits().into(),
            Bfloat16 => bf16::from_f64(real).to_bits().into(),
            _ => return self.search(real),
        };
        (self.float(bits).is_finite() == real.is_finite()).then_some(bits)
    }

    /// Rounds to a type so small that its values can all be tried. A tie goes to the even one.
    fn search(self, real: f64) -> Option<u64> {
        let values = (0..1u64 << self.bits()).map(|bits| (bits, self.float(bits)));
        let same = |value: f64| value.to_bits() == real.to_bits() || value.is_nan() && real.is_nan();
        if let Some((bits, _)) = values.clone().find(|&(_, value)| same(value)) {
            return Some(bits);
        }
        let finite = values.filter(|(_, value)| value.is_finite());
        if !(finite.clone().any(|(_, value)| value <= real) && finite.clone().any(|(_, value)| value >= real))
        {
            return None;
        }
        finite.min_by_key(|&(bits, value)| ((value - real).abs().to_bits(), bits & 1)).map(|(bits, _)| bits)
    }
}

/// The layout of a small float that has no infinity.
struct Minifloat {
    exponent_bits: u32,
    fraction_bits: u32,
    bias: i32,
}

impl Minifloat {
    fn decode(self, bits: u64) -> f64 {
        let Self { exponent_bits, fraction_bits, bias } = self;
        let fraction = (bits & ((1 << fraction_bits) - 1)) as f64 / f64::from(1 << fraction_bits);
        let size = match (bits >> fraction_bits & ((1 << exponent_bits) - 1)) as i32 {
            0 => fraction * 2f64.powi(1 - bias),
            exponent => (1.0 + fraction) * 2f64.powi(exponent - bias),
        };
        if bits >> (exponent_bits + fraction_bits) == 0 { size } else { -size }
    }
}

impl Scalar {
    /// Reads a number that was written as text, for an input of type `element`. Text does not say whether
    /// 16777217 is a count or a measurement, so a float type may round it.
    pub fn from_number(text: &str, element: Element) -> Option<Self> {
        let whole = text.split_once('.').filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
        if !matches!(element.class(), Class::Float | Class::Complex)
            && let Ok(number) = whole.map_or(text, |(whole, _)| whole).parse()
        {
            return Some(Self::Int(number));
        }
        let real: f64 = text.parse().ok()?;
        let overflowed = real.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        (!overflowed).then_some(Self::Float(real))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(real) => write!(f, "{real:?}"),
            Self::Complex(real, imaginary) => write!(f, "{real:?}{imaginary:+?}i"),
            Self::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => write!(f, "{text:?}"),
                Err(_) => write!(f, "\"{}\"", bytes.escape_ascii()),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{numeric_elements, seeded};

    proptest! {
        #![proptest_config(seeded(600))]

        #[test]
        fn any_value_of_every_type_survives_decoding_and_encoding(word: u128) {
            for element in numeric_elements() {
                let value = element.decode(word >> (128 - element.bits()));
                let again = element.decode(element.encode(&value).expect("its own value"));
                prop_assert_eq!(value.to_string(), again.to_string(), "{}", element);
            }
        }
    }

    #[test]
    fn small_floats_have_the_largest_values_that_onnx_gives() {
        for (dtype, largest) in [
            (Float8E4M3Fn, 448.0),
            (Float8E4M3Fnuz, 240.0),
            (Float8E5M2, 57344.0),
            (Float8E5M2Fnuz, 57344.0),
            (Float4E2M1, 6.0),
        ] {
            let element = Element(dtype);
            assert_eq!(
                element.decode(element.encode(&Scalar::Float(largest)).unwrap()),
                Scalar::Float(largest)
            );
            assert_eq!(element.encode(&Scalar::Float(largest * 1.2)), None, "{element}");
        }
        assert_eq!(Element(Float4E2M1).encode(&Scalar::Float(2.5)), Some(0b100));
    }

    #[test]
    fn conversions_that_lose_meaning_are_refused() {
        for (dtype, value) in [
            (Int64, Scalar::Float(1.5)),
            (Int64, Scalar::Float(f64::NAN)),
            (Int64, Scalar::Float(1e300)),
            (Int8, Scalar::Int(128)),
            (Int4, Scalar::Int(-9)),
            (Uint64, Scalar::Int(-1)),
            (Bool, Scalar::Int(2)),
            (Float32, Scalar::Int(16_777_217)),
            (Float32, Scalar::Float(1e39)),
            (Float16, Scalar::Float(7e4)),
            (Float32, Scalar::Complex(1.0, 1.0)),
            (Float32, Scalar::Text(b"1".into())),
        ] {
            assert_eq!(Element(dtype).encode(&value), None, "{value} as {}", Element(dtype));
        }
        assert_eq!(Element::FLOAT32.encode(&Scalar::Float(0.1)), Some(0.1f32.to_bits().into()));
        assert_eq!(
            Scalar::from_number("9007199254740993.0", Element::INT64),
            Some(Scalar::Int((1 << 53) + 1))
        );
        assert_eq!(Scalar::from_number("1e999", Element::FLOAT32), None);
    }
}
