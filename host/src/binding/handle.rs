//! A binding, and who may touch its tensors when.

use super::slot::{RawArguments, Slot};
use super::waker::{self, Watcher};
use crate::names::Names;
use crate::{Element, Error, ErrorKind, Outputs, Result, Tensor, TensorView, Value};
use ebb_ffi::{ebb_binding, ebb_input};
use std::fmt;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Poll;

/// A run that is checked once and made many times, from [`Model::bind`](crate::Model::bind).
///
/// It owns its tensors, and refuses them to you while a submitted run has them. Dropping it stops and awaits that run. In
/// a callback of the plugin's, dropping only awaits it, and the engine keeps its part until it shuts down.
///
/// ```
/// use ebb_host::{Plugin, Tensor};
///
/// # let iris = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");
/// let model = Plugin::load()?.start()?.load(iris)?;
/// let mut binding = model
///     .bind()
///     .input("input", Tensor::new([1, 4], [0f32; 4])?)
///     .output_into("output_label", Tensor::new([1], [0i64])?)
///     .background()
///     .build()?;
/// binding.data_mut("input")?.copy_from_slice(&[7.7f32, 2.6, 6.9, 2.3]);
/// binding.submit()?;
/// binding.wait()?; // or `poll`, or `finished().await`
/// assert_eq!(binding.tensor::<i64>("output_label")?.data(), [2]);
/// # Ok::<(), ebb_host::Error>(())
/// ```
///
/// [`submit`](Self::submit), [`poll`](Self::poll), [`tensor`](Self::tensor) and [`data_mut`](Self::data_mut) take no
/// lock and never sleep, and allocate only to report an error. So an audio callback may call them.
pub struct Binding {
    names: Arc<Names>,
    id: ebb_binding,
    slots: Vec<Slot>,
    /// The inputs that outputs are fed back to. Their slots hold only a first value.
    fed_inputs: Vec<String>,
    /// From a submit until the plugin has been seen to be done with the slots.
    is_lent: bool,
    watcher: Option<Watcher>,
}

impl Binding {
    pub(super) fn new(names: Arc<Names>, id: ebb_binding, slots: Vec<Slot>, fed_inputs: Vec<String>) -> Self {
        Self { names, id, slots, fed_inputs, is_lent: false, watcher: None }
    }

    #[inline]
    fn check_not_lent(&self) -> Result<()> {
        if self.is_lent {
            return Err(Error::new(ErrorKind::Busy, "a run was submitted; poll or wait until it has ended"));
        }
        Ok(())
    }

    /// The plugin must be done with the slots.
    #[inline]
    fn take_back(&mut self) {
        // SAFETY: no run is under way, and only `&mut self` can start one.
        self.slots.iter_mut().for_each(|slot| unsafe { slot.restore_validity() });
        self.is_lent = false;
    }

    /// The index of the slot that runs use for `name`.
    fn slot(&self, name: &str) -> Result<usize> {
        self.check_not_lent()?;
        if self.fed_inputs.iter().any(|input| input == name) {
            let remedy = "read the output in `outputs`, or start it again with `replace`";
            return Err(Error::argument(format!("input {name:?} is fed back; {remedy}")));
        }
        let index = self.slots.iter().position(|slot| slot.has_name(name));
        index.ok_or_else(|| Error::argument(format!("the binding has no tensor for {name:?}")))
    }

    /// Views the tensor of an input or an output.
    pub fn tensor<T: Element>(&self, name: &str) -> Result<TensorView<'_, T>> {
        // SAFETY: the slots have been taken back, and the borrow keeps any run from starting.
        unsafe { self.slots[self.slot(name)?].view() }
    }

    /// The elements of an input or an output, to change them.
    pub fn data_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T]> {
        let index = self.slot(name)?;
        // SAFETY: the slots have been taken back, and the borrow keeps any run from starting.
        unsafe { self.slots[index].data_mut() }
    }

    /// Replaces the tensor of an input or an output, as when its shape changes or a state starts again.
    pub fn replace<T: Element>(&mut self, name: &str, tensor: Tensor<T>) -> Result<()> {
        self.check_not_lent()?;
        let index = self.slots.iter().position(|slot| slot.has_name(name));
        let (input, output) = match index.map(|index| &self.slots[index]) {
            Some(old) => (old.input.clone(), old.output.clone()),
            None => (Some(name.into()), None),
        };
        let new = Slot { input, output, elements: tensor.into() };
        let mut raw = RawArguments::default();
        new.add_to(&mut raw)?;
        self.rebind(&raw)?;
        match index {
            Some(index) => self.slots[index] = new,
            None => self.slots.push(new),
        }
        Ok(())
    }

    /// Gives an input a value that the engine holds, in place of what it had.
    pub fn replace_value(&mut self, name: &str, value: &Value) -> Result<()> {
        self.check_not_lent()?;
        let mut raw = RawArguments::default();
        raw.inputs.push(ebb_input { name: raw.names.add(name)?, value: value.id, ..Default::default() });
        self.rebind(&raw)?;
        for slot in &mut self.slots {
            slot.input.take_if(|input| input == name);
        }
        self.slots.retain(|slot| slot.input.is_some() || slot.output.is_some());
        Ok(())
    }

    fn rebind(&mut self, RawArguments { inputs, outputs, .. }: &RawArguments) -> Result<()> {
        // SAFETY: the arguments live for the call. Their elements go to a slot if it succeeds, and are not kept if not.
        self.names.shared.call(|api, error| unsafe {
            (api.rebind)(self.id, inputs.as_ptr(), inputs.len(), outputs.as_ptr(), outputs.len(), error)
        })
    }

    /// Runs it on this thread.
    #[inline]
    pub fn run(&mut self) -> Result<()> {
        self.check_not_lent()?;
        // SAFETY: the binding owns the memory, and nothing borrows that.
        let outcome = self.names.shared.call(|api, error| unsafe { (api.run_bound)(self.id, error) });
        self.take_back();
        outcome
    }

    /// Has one of the engine's threads run it. It must be a [`background`](crate::Binder::background) binding.
    #[inline]
    pub fn submit(&mut self) -> Result<()> {
        self.check_not_lent()?;
        // SAFETY: the binding owns the memory, and from here neither lends it to anyone else nor frees it until the
        // run has ended. If the binding is forgotten, so is the memory.
        self.names.shared.call(|api, error| unsafe { (api.submit)(self.id, error) })?;
        self.is_lent = true;
        Ok(())
    }

    /// The outcome of the run that was submitted last, if that has ended. The tensors are then yours again.
    #[inline]
    pub fn poll(&mut self) -> Poll<Result<()>> {
        let outcome = waker::poll(&self.names.shared, self.id);
        if outcome.is_ready() && self.is_lent {
            self.take_back();
        }
        outcome
    }

    /// Like [`poll`](Self::poll), but it waits for the run to end.
    pub fn wait(&mut self) -> Result<()> {
        loop {
            waker::wait_for_end(&self.names.shared, self.id);
            if let Poll::Ready(outcome) = self.poll() {
                return outcome;
            }
        }
    }

    /// A new descriptor for `poll(2)`, `epoll` or an executor's reactor. It becomes readable when a submitted run ends,
    /// until the next [`poll`](Self::poll), and now and then once more. Do not read it.
    pub fn descriptor(&self) -> Result<OwnedFd> {
        let duplicate = self.names.shared.get_copy(
            // SAFETY: the number lives for the call.
            |api, fd, error| unsafe { (api.binding_descriptor)(self.id, fd, error) },
            // SAFETY: it is open while we hold the binding and `get_copy` holds off shutdown.
            |&fd| unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned(),
        )?;
        duplicate
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot duplicate the descriptor: {cause}")))
    }

    /// The outputs that have no tensor of the binding's, of the last run that succeeded. Later runs do not change them.
    pub fn outputs(&self) -> Result<Outputs> {
        // SAFETY: the handle lives for the call.
        let id =
            self.names.shared.get(|api, id, error| unsafe { (api.binding_result)(self.id, id, error) })?;
        Ok(Outputs::new(self.names.clone(), id))
    }

    pub(super) fn watcher(&mut self) -> Result<&Watcher> {
        let watcher = match self.watcher.take() {
            Some(watcher) => watcher,
            None => Watcher::start(&self.names.shared, self.id)?,
        };
        Ok(self.watcher.insert(watcher))
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.watcher.iter().for_each(Watcher::dismiss);
        let shared = &self.names.shared;
        // SAFETY: the plugin checks the handle.
        shared.release(|api, error| unsafe { (api.release_binding)(self.id, error) });
        // That leaves the run going if it was refused, as it is in a callback and during a shutdown.
        if self.is_lent {
            waker::wait_for_end(shared, self.id);
        }
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binding").field("is_submitted", &self.is_lent).finish_non_exhaustive()
    }
}
