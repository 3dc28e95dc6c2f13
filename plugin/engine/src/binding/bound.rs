//! A binding's arguments: checking them, changing them, and one run of them.

use crate::bail;
use crate::error::Result;
use crate::model::Model;
use crate::operation::Operation;
use crate::outputs::{Output, Outputs};
use crate::ports::{check_inputs, check_outputs, check_overlaps, find};
use crate::run_options::RunOptions;
use crate::value::HeldValue;
use ebb_ffi::EBB_KIND_OPTIONAL;
use ebb_guest::Context;
use ebb_ort::{BoundFeed, BoundInput, BoundOutput, Few, Type};
use std::ffi::CStr;

/// Inputs and outputs that last.
#[expect(missing_docs)]
pub struct Arguments {
    pub inputs: Vec<BoundInput<HeldValue>>,
    pub outputs: Vec<BoundOutput>,
}

/// An output of one run that is an input of the next.
#[expect(missing_docs)]
pub struct Feedback<'a> {
    pub output: &'a CStr,
    pub input: &'a CStr,
}

/// What `bind` is given.
pub struct BindRequest<'a> {
    /// No outputs means all.
    pub arguments: Arguments,
    /// Those of each run.
    pub options: RunOptions<'a>,
    /// The outputs that become inputs.
    pub feedback: Vec<Feedback<'a>>,
    /// Whether it can be submitted.
    pub is_background: bool,
}

/// A [`Feedback`], by numbers.
struct Wire {
    /// Among the model's outputs.
    port: usize,
    /// Among the binding's inputs.
    input: usize,
}

pub struct Bound {
    arguments: ebb_ort::Binding<HeldValue>,
    /// The port of each output.
    ports: Few<usize>,
    wires: Vec<Wire>,
    in_place: bool,
    /// What the last run that succeeded gave.
    values: Option<Few<Output>>,
}

fn unwrapped(of: &Type) -> &Type {
    of.element.as_deref().filter(|_| of.kind == EBB_KIND_OPTIONAL).unwrap_or(of)
}

/// Chooses the output if it has not been, and finds both ends.
fn connect(model: &Model, arguments: &mut Arguments, &Feedback { output, input }: &Feedback) -> Result<Wire> {
    let loaded = &model.loaded;
    let port = find(&loaded.outputs, output, 0, "output")?;
    let given = &loaded.outputs[port].value_type;
    let taken = &loaded.inputs[find(&loaded.inputs, input, 0, "input")?].value_type;
    if (unwrapped(given).kind, unwrapped(given).dtype) != (unwrapped(taken).kind, unwrapped(taken).dtype) {
        bail!(
            InvalidArgument,
            "output {output:?} is {given}, and cannot be fed back to {input:?}, which is {taken}"
        );
    }
    let Some(index) = arguments.inputs.iter().position(|bound| *bound.name == *input) else {
        bail!(InvalidArgument, "input {input:?} is fed back, and must be given a value for the first run");
    };
    match arguments.outputs.iter().find(|bound| *bound.name == *output) {
        Some(bound) => check_can_be_fed_back(bound)?,
        None => arguments.outputs.push(BoundOutput { name: output.into(), buffer: None }),
    }
    Ok(Wire { port, input: index })
}

fn check_can_be_fed_back(BoundOutput { name, buffer }: &BoundOutput) -> Result<()> {
    if buffer.is_some() {
        bail!(
            InvalidArgument,
            "output {name:?} is fed back, so it cannot have a buffer; see EBB_RUN_IN_PLACE"
        );
    }
    Ok(())
}

impl Bound {
    pub fn new(
        model: &Model,
        mut arguments: Arguments,
        feedback: &[Feedback],
        in_place: bool,
    ) -> Result<Self> {
        let loaded = &model.loaded;
        if arguments.outputs.is_empty() {
            let all = loaded.outputs.iter().map(|port| BoundOutput { name: port.name.clone(), buffer: None });
            arguments.outputs.extend(all);
        }
        let mut wires = Vec::<Wire>::new();
        for feedback in feedback {
            let wire = connect(model, &mut arguments, feedback)?;
            if wires.iter().any(|earlier| earlier.input == wire.input) {
                bail!(InvalidArgument, "input {:?} is fed back twice", feedback.input);
            }
            wires.push(wire);
        }
        let inputs: Vec<_> = arguments.inputs.iter().map(BoundInput::view).collect();
        let fetches: Vec<_> = arguments.outputs.iter().map(BoundOutput::view).collect();
        check_inputs(&loaded.inputs, loaded.required_inputs, &inputs)?;
        let ports = check_outputs(&loaded.outputs, &fetches)?;
        check_overlaps(&inputs, &fetches, in_place)?;
        let arguments = ebb_ort::Binding::new(&loaded.session, arguments.inputs, arguments.outputs);
        Ok(Self { arguments, ports, wires, in_place, values: None })
    }

    /// Replaces the arguments of the same names. After an error nothing has changed.
    pub fn replace(&mut self, model: &Model, new: Arguments) -> Result<()> {
        let new_inputs: Vec<_> = new.inputs.iter().map(BoundInput::view).collect();
        let new_fetches: Vec<_> = new.outputs.iter().map(BoundOutput::view).collect();
        check_inputs(&model.loaded.inputs, 0, &new_inputs)?;
        let new_ports = check_outputs(&model.loaded.outputs, &new_fetches)?;

        // The arguments as they will be, and the place of each new one among them.
        let mut inputs: Vec<_> = self.arguments.inputs().iter().map(BoundInput::view).collect();
        let mut fetches: Vec<_> = self.arguments.outputs().iter().map(BoundOutput::view).collect();
        let (mut input_places, mut output_places) = (Vec::new(), Vec::new());
        for input in new_inputs {
            let Some(place) = inputs.iter().position(|bound| bound.name == input.name) else {
                bail!(InvalidArgument, "input {:?} was not bound, so it cannot be replaced", input.name);
            };
            inputs[place] = input;
            input_places.push(place);
        }
        for (output, port) in new.outputs.iter().zip(new_ports) {
            let Some(place) = self.ports.iter().position(|&bound| bound == port) else {
                bail!(InvalidArgument, "output {:?} was not bound, so it cannot be replaced", output.name);
            };
            if self.wires.iter().any(|wire| wire.port == port) {
                check_can_be_fed_back(output)?;
            }
            fetches[place] = output.view();
            output_places.push(place);
        }
        check_overlaps(&inputs, &fetches, self.in_place)?;

        for (place, input) in input_places.into_iter().zip(new.inputs) {
            self.arguments.set_feed(place, input.feed);
        }
        for (place, output) in output_places.into_iter().zip(new.outputs) {
            self.arguments.set_buffer(place, output.buffer);
        }
        Ok(())
    }

    /// Runs the model, and feeds its outputs back. After an error the inputs are what they were.
    #[inline]
    pub fn run(&mut self, context: &Context, model: &Model, operation: &Operation) -> Result<()> {
        let mut values = Few::new();
        let run = |keep: &mut dyn FnMut(_, _)| self.arguments.run(operation.runner(), keep);
        model.perform(context, operation, &self.ports, &mut values, run)?;
        for wire in &self.wires {
            let output = values.iter().find(|output| output.port == wire.port).expect("it has no buffer");
            self.arguments.set_feed(wire.input, BoundFeed::Value(output.value.clone()));
        }
        self.values = Some(values);
        Ok(())
    }

    pub fn outputs(&self, model: &Model) -> Result<Outputs> {
        let Some(values) = self.values.clone() else {
            bail!(InvalidArgument, "the binding has no result, as none of its runs has succeeded yet");
        };
        Ok(Outputs { ports: model.loaded.outputs.clone(), values })
    }
}
