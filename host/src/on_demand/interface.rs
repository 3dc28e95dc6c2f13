//! Whether one model can serve the requests that were written for another.

use crate::{Dimension, Error, ErrorKind, ModelInfo, Port, Result, ValueType};

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

pub fn check(old: &ModelInfo, new: &ModelInfo) -> Result<()> {
    let required = |port: &&Port| !matches!(port.value_type, ValueType::Optional(_));
    let added = new.inputs.iter().filter(required).find(|port| old.input(&port.name).is_none());
    let problem = added
        .map(|port| format!("it needs a further input, {:?}", port.name))
        .or_else(|| old.inputs.iter().find_map(|port| compare(Side::Input, port, new.input(&port.name))))
        .or_else(|| old.outputs.iter().find_map(|port| compare(Side::Output, port, new.output(&port.name))));
    problem.map_or(Ok(()), |problem| {
        let message = format!("the new model cannot serve the old one's requests: {problem}");
        Err(Error::new(ErrorKind::InvalidModel, message))
    })
}

fn compare(side: Side, Port { name, value_type: old }: &Port, new: Option<&Port>) -> Option<String> {
    let what = if side == Side::Input { "input" } else { "output" };
    match new.map(|port| &port.value_type) {
        None => Some(format!("it has no {what} {name:?}")),
        Some(new) if !fits(side, old, new) => Some(format!("its {what} {name:?} is {new}, not {old}")),
        Some(_) => None,
    }
}

/// An input must accept all that it did. An output must only not contradict, since exporters differ in how
/// much of its shape they work out.
fn fits(side: Side, old: &ValueType, new: &ValueType) -> bool {
    use ValueType::*;
    let size_fits = |sizes| match sizes {
        (&Dimension::Fixed(old), &Dimension::Fixed(new)) => old == new,
        (_, &Dimension::Fixed(_)) => side == Side::Output,
        _ => true,
    };
    match (old, new) {
        (Tensor { dtype: old_dtype, shape: old }, Tensor { dtype, shape: new }) if old_dtype == dtype => {
            match (old, new) {
                (Some(old), Some(new)) => old.len() == new.len() && old.iter().zip(new).all(size_fits),
                (None, Some(_)) => side == Side::Output,
                (_, None) => true,
            }
        }
        (Sequence(old), Sequence(new)) | (Optional(old), Optional(new)) => fits(side, old, new),
        _ => old == new,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use Dimension::{Fixed, Free, Named};

    fn floats(shape: &[Dimension]) -> ValueType {
        ValueType::Tensor { dtype: DType::Float32, shape: Some(shape.to_vec()) }
    }

    #[test]
    fn inputs_may_widen_and_outputs_must_not_contradict() {
        let old = floats(&[Named("batch".into()), Fixed(4)]);
        for (new, as_input, as_output) in [
            (floats(&[Named("n".into()), Fixed(4)]), true, true),
            (floats(&[Free, Free]), true, true),
            (ValueType::Tensor { dtype: DType::Float32, shape: None }, true, true),
            (floats(&[Fixed(1), Fixed(4)]), false, true),
            (floats(&[Free, Fixed(5)]), false, false),
            (floats(&[Free]), false, false),
            (ValueType::Tensor { dtype: DType::Int64, shape: None }, false, false),
            (ValueType::Sequence(Box::new(old.clone())), false, false),
        ] {
            assert_eq!(
                (fits(Side::Input, &old, &new), fits(Side::Output, &old, &new)),
                (as_input, as_output),
                "{new}"
            );
        }
    }
}
