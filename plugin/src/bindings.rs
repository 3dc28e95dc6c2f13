//! The entry points about bindings.

use crate::arguments::{non_null, options, read_each, text};
use crate::directory::{Directory, Listing};
use crate::entry::{Answer, enter, enter_for_handle, enter_from_anywhere};
use crate::handles::{self, BindingObject, Call, Listed, ModelObject, Served, check_listed, with};
use crate::run_arguments::{read_input, read_options, read_output};
use ebb_ffi::*;
use ebb_guest::Context;
use engine::{
    Arguments, BindRequest, Binding, BoundFeed, BoundInput, BoundOutput, Feed, Feedback, Fetch, LentBuffer,
    LentTensor, Mailbox, NewValue, Result, Status, bail, error,
};
use std::ffi::c_int;
use std::sync::Arc;

static MAILBOXES: Directory<Listed<Option<Arc<Mailbox>>>> = Directory::new();

const NOT_BACKGROUND: &str = "the binding cannot be submitted; bind it with EBB_BIND_BACKGROUND";

/// # Safety
/// Each pointer in `input` is null or what it is declared as. The elements are lent until the result drops.
unsafe fn keep_input<E: Served>(call: &Call, input: &ebb_input) -> Result<BoundInput<E::Value>> {
    let value = (input.value.id != 0).then(|| call.get::<E::Value>(input.value.id)).transpose()?;
    // SAFETY: what the input points to is valid until the entry point returns.
    let read = unsafe { read_input(input, value.as_ref()) }?;
    let feed = match read.feed {
        Feed::Tensor(strings) if strings.layout().dtype == EBB_STRING => {
            BoundFeed::Value(call.engine::<E>().create_value(call.caller(), NewValue::Tensor(strings))?)
        }
        // SAFETY: the elements are lent for that long.
        Feed::Tensor(tensor) => BoundFeed::Tensor(unsafe { LentTensor::new(&tensor) }),
        Feed::Value(_) => BoundFeed::Value(value.clone().expect("the feed is of this value")),
    };
    Ok(BoundInput { name: read.name.into(), feed })
}

/// # Safety
/// Each pointer in `output` is null or what it is declared as. The elements are lent until the result drops.
unsafe fn keep_output(output: &ebb_output) -> Result<BoundOutput> {
    // SAFETY: what the output points to is valid until the entry point returns.
    let Fetch { name, buffer } = unsafe { read_output(output) }?;
    // SAFETY: the elements are lent for writing for that long.
    Ok(BoundOutput { name: name.into(), buffer: buffer.map(|buffer| unsafe { LentBuffer::new(&buffer) }) })
}

/// # Safety
/// Each list is null or has the length given. Its items are as `bind` asks, and the result goes to a binding.
unsafe fn read_arguments<E: Served>(
    call: &Call,
    inputs: *const ebb_input,
    input_count: usize,
    outputs: *const ebb_output,
    output_count: usize,
) -> Result<Arguments<E::Value>> {
    // SAFETY: `ebb.h` has the caller lend the elements until the binding replaces them or is released.
    unsafe {
        Ok(Arguments {
            inputs: read_each(inputs, input_count, "inputs", |input| keep_input::<E>(call, input))?,
            outputs: read_each(outputs, output_count, "outputs", |output| keep_output(output))?,
        })
    }
}

pub unsafe extern "C" fn bind<E: Served>(
    model: ebb_model,
    inputs: *const ebb_input,
    count: usize,
    given: *const ebb_bind_options,
    out: *mut ebb_binding,
    error: *mut ebb_error,
) -> ebb_status {
    let bind = |call: &Call, object: &ModelObject<E>| {
        // SAFETY: the caller passes null or options.
        let given = unsafe { options(given) }?;
        // SAFETY: those have null or the options of a run.
        let run = unsafe { options(given.run) }?;
        if given.flags & !EBB_BIND_BACKGROUND != 0 {
            bail!(
                Unsupported,
                "the binding's flags are {:#x}, and this plugin knows only EBB_BIND_BACKGROUND",
                given.flags
            );
        }
        // SAFETY: each list has the length given, and what it points to is valid until the entry point returns.
        let request = unsafe {
            BindRequest {
                arguments: read_arguments::<E>(call, inputs, count, run.outputs, run.output_count)?,
                options: read_options(call, &run)?,
                feedback: read_each(given.feedback, given.feedback_count, "feedback", |feedback| {
                    let output = text(feedback.output, "a feedback's output")?;
                    Ok(Feedback { output, input: text(feedback.input, "a feedback's input")? })
                })?,
            }
        };
        let token = request.options.token.clone();
        let mut binding = Binding::new(call.tenant(), E::bind(call.caller(), &object.model, request)?, token);
        if given.flags == EBB_BIND_BACKGROUND {
            binding = binding.in_background(call.context)?;
        }
        let listed = Listed { object: binding.mailbox().cloned(), tenant: call.tenant().clone() };
        let object = Arc::new(BindingObject::<E> { binding, listing: Listing::default() });
        let id = call.insert(object.clone())?;
        MAILBOXES.list(&object.listing, id, listed);
        Ok(id)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "binding", error, |context| with(context, model.id, bind)) }
}

pub unsafe extern "C" fn rebind<E: Served>(
    binding: ebb_binding,
    inputs: *const ebb_input,
    input_count: usize,
    outputs: *const ebb_output,
    output_count: usize,
    error: *mut ebb_error,
) -> ebb_status {
    let rebind = |call: &Call, object: &BindingObject<E>| {
        // SAFETY: the caller passes null or that many of each, and lends their elements as for `bind`.
        let arguments = unsafe { read_arguments::<E>(call, inputs, input_count, outputs, output_count) }?;
        object.binding.rebind(call.caller(), arguments)
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, binding.id, rebind)) }
}

pub unsafe extern "C" fn run_bound<E: Served>(binding: ebb_binding, error: *mut ebb_error) -> ebb_status {
    let run = |call: &Call, object: &BindingObject<E>| object.binding.run(call.context);
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, binding.id, run)) }
}

/// Gives `work` the binding's mailbox, without a lock or an allocation.
///
/// # Safety
/// `error` is null or writable.
unsafe fn with_mailbox(
    ebb_binding { id }: ebb_binding,
    error: *mut ebb_error,
    work: impl FnOnce(&Mailbox, Answer) -> ebb_status,
) -> ebb_status {
    let find = |answer: Answer| {
        MAILBOXES.with(id, |listed| match check_listed::<BindingObject<engine::Engine>, _>(id, listed) {
            Ok(Some(mailbox)) => work(mailbox, answer),
            Ok(None) => answer(Err((Status::InvalidArgument, NOT_BACKGROUND))),
            Err(refusal) => answer(Err(refusal)),
        })
    };
    // SAFETY: `error` is null or writable.
    unsafe { enter_from_anywhere(error, find) }
}

pub unsafe extern "C" fn submit(binding: ebb_binding, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { with_mailbox(binding, error, |mailbox, answer| answer(mailbox.submit())) }
}

pub unsafe extern "C" fn poll(binding: ebb_binding, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { with_mailbox(binding, error, |mailbox, answer| mailbox.poll(answer)) }
}

fn mailbox_of<E: Served>(object: &BindingObject<E>) -> Result<&Mailbox> {
    object.binding.mailbox().map(Arc::as_ref).ok_or_else(|| error!(InvalidArgument, "{NOT_BACKGROUND}"))
}

pub unsafe extern "C" fn wait<E: Served>(binding: ebb_binding, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, binding.id, |_, object| mailbox_of::<E>(object)?.wait())) }
}

pub unsafe extern "C" fn binding_descriptor<E: Served>(
    binding: ebb_binding,
    out: *mut c_int,
    error: *mut ebb_error,
) -> ebb_status {
    let give = |_: &Call, object: &BindingObject<E>| {
        non_null(out, "fd")?;
        let descriptor = mailbox_of(object)?.descriptor();
        // SAFETY: it is not null, so the caller has given room for a descriptor.
        unsafe { out.write_unaligned(descriptor) };
        Ok(())
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, binding.id, give)) }
}

pub unsafe extern "C" fn binding_result<E: Served>(
    binding: ebb_binding,
    out: *mut ebb_result,
    error: *mut ebb_error,
) -> ebb_status {
    let share = |call: &Call, object: &BindingObject<E>| {
        call.insert(Arc::new(object.binding.outputs(call.caller())?))
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "result", error, |context| with(context, binding.id, share)) }
}

pub unsafe extern "C" fn release_binding<E: Served>(
    binding: ebb_binding,
    error: *mut ebb_error,
) -> ebb_status {
    let release = |context: &Context| {
        // Dropping it would do that too, but not while another thread waits for it.
        with(context, binding.id, |_, object: &BindingObject<E>| {
            object.binding.close();
            Ok(())
        })?;
        handles::release::<BindingObject<E>>(context, binding.id)
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, release) }
}
