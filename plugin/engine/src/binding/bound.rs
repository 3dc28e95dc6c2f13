//! A binding's arguments in this process: checking them, changing them, and one run of them.

use super::request::{self, BindRequest, BoundModel, Feedback};
use crate::bail;
use crate::cancel::Stop;
use crate::error::Result;
use crate::model::Model;
use crate::operation::{Caller, Operation, OwnSlot};
use crate::outputs::{Output, Outputs};
use crate::ports::{check_inputs, check_outputs, check_overlaps, find};
use crate::token::Token;
use crate::value::HeldValue;
use ebb_ffi::EBB_KIND_OPTIONAL;
use ebb_guest::{Context, lock};
use ebb_ort::{Adapter, BoundFeed, BoundInput, BoundOutput, Few, Type};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

type Arguments = request::Arguments<HeldValue>;

/// A [`Model`] with the arguments of its runs.
pub struct Runs {
    bound: Mutex<Bound>,
    slot: OwnSlot,
    timeout: Option<Duration>,
    is_closed: AtomicBool,
    /// After all that has memory of the model's.
    model: Model,
}

impl Runs {
    /// Checks the request against the model.
    pub fn new(context: &Context, model: &Model, request: BindRequest<HeldValue, Adapter>) -> Result<Self> {
        let BindRequest { arguments, options, feedback } = request;
        let engine = &model.engine;
        let bound = Bound::new(model, arguments, &feedback, options.in_place)?;
        if options.timeout.is_some() {
            engine.operations.timer(context)?;
        }
        Ok(Self {
            bound: Mutex::new(bound),
            slot: engine.operations.add_slot(options.runner(&engine.runtime)?),
            timeout: options.timeout,
            is_closed: false.into(),
            model: model.clone(),
        })
    }
}

impl BoundModel for Runs {
    type Value = HeldValue;

    #[inline]
    fn run(&self, caller: Caller, token: Option<&Arc<Token>>) -> Result<()> {
        let Self { model, slot, timeout, .. } = self;
        let mut bound = lock(&self.bound);
        let operation = model.engine.operations.begin_in(slot, caller, model.loaded.code, token, *timeout)?;
        if self.is_closed() {
            return Err(Stop::Cancelled.into());
        }
        bound.run(caller.context, model, &operation)
    }

    fn rebind(&self, _: Caller, arguments: Arguments) -> Result<()> {
        lock(&self.bound).replace(&self.model, arguments)
    }

    fn outputs(&self, _: Caller) -> Result<Outputs<HeldValue>> {
        lock(&self.bound).outputs(&self.model)
    }

    fn close(&self) {
        // A run looks at the flag once it has begun in the slot. So one of the two stops it.
        self.is_closed.store(true, SeqCst);
        self.slot.stop(Stop::Cancelled);
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }
}

/// A [`Feedback`], by numbers.
struct Wire {
    /// Among the model's outputs.
    port: usize,
    /// Among the binding's inputs.
    input: usize,
}

struct Bound {
    arguments: ebb_ort::Binding<HeldValue>,
    /// The port of each output.
    ports: Few<usize>,
    wires: Vec<Wire>,
    in_place: bool,
    /// What the last run that succeeded gave.
    values: Option<Few<Output<HeldValue>>>,
}

fn unwrapped(of: &Type) -> &Type {
    of.element.as_deref().filter(|_| of.kind == EBB_KIND_OPTIONAL).unwrap_or(of)
}

/// Chooses the output if it has not been, and finds both ends.
fn connect(model: &Model, arguments: &mut Arguments, &Feedback { output, input }: &Feedback) -> Result<Wire> {
    let declared = &model.loaded.description;
    let port = find(&declared.outputs, output, 0, "output")?;
    let given = &declared.outputs[port].value_type;
    let taken = &declared.inputs[find(&declared.inputs, input, 0, "input")?].value_type;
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
    fn new(model: &Model, mut arguments: Arguments, feedback: &[Feedback], in_place: bool) -> Result<Self> {
        let declared = &model.loaded.description;
        if arguments.outputs.is_empty() {
            let all =
                declared.outputs.iter().map(|port| BoundOutput { name: port.name.clone(), buffer: None });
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
        check_inputs(&declared.inputs, declared.required_inputs, &inputs)?;
        let ports = check_outputs(&declared.outputs, &fetches)?;
        check_overlaps(&inputs, &fetches, in_place)?;
        let mut arguments = ebb_ort::Binding::new(&model.loaded.session, arguments.inputs, arguments.outputs);
        if !model.loaded.other_providers.is_empty() {
            arguments.use_devices(|output| wires.iter().any(|wire| wire.port == ports[output]))?;
        }
        Ok(Self { arguments, ports, wires, in_place, values: None })
    }

    fn replace(&mut self, model: &Model, new: Arguments) -> Result<()> {
        let new_inputs: Vec<_> = new.inputs.iter().map(BoundInput::view).collect();
        let new_fetches: Vec<_> = new.outputs.iter().map(BoundOutput::view).collect();
        check_inputs(&model.loaded.description.inputs, 0, &new_inputs)?;
        let new_ports = check_outputs(&model.loaded.description.outputs, &new_fetches)?;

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

    #[inline]
    fn run(&mut self, context: &Context, model: &Model, operation: &Operation) -> Result<()> {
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

    fn outputs(&self, model: &Model) -> Result<Outputs<HeldValue>> {
        let Some(values) = self.values.clone() else {
            bail!(InvalidArgument, "the binding has no result, as none of its runs has succeeded yet");
        };
        Ok(Outputs { ports: model.loaded.description.outputs.clone(), values })
    }
}
