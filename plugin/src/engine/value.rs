//! Values that the caller holds.

use super::{Bill, Engine};
use crate::capsule::Purpose;
use crate::error::{Error, Result, bail};
use crate::ort::{Runner, Session, SessionOptions, Tensor, Value};
use crate::weights::wire::{bytes, number};
use ebb_ffi::*;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A value, counted among the results of whoever made it.
pub struct Held {
    pub value: Value,
    size: usize,
    bill: Arc<Bill>,
}

impl Held {
    pub(super) fn new(value: Value, bill: &Arc<Bill>) -> Arc<Self> {
        let size = value.size();
        bill.results.fetch_add(size, Relaxed);
        Arc::new(Self { value, size, bill: bill.clone() })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.bill.results.fetch_sub(self.size, Relaxed);
    }
}

impl Engine {
    /// Makes a value within the engine's limit.
    fn make(&self, make: impl FnOnce() -> Result<Value>) -> Result<Arc<Held>> {
        let operation = self.lanes.begin(None, None)?;
        let made = self.capsule().charge(None, Purpose::Scratch, &operation, make);
        operation.check()?;
        let refused = |error: Error| match error.status {
            EBB_RUN_FAILED => Error { status: EBB_INVALID_ARGUMENT, ..error },
            _ => error,
        };
        Ok(Held::new(made.map_err(refused)?, &self.own_bill))
    }

    pub fn tensor(&self, tensor: &Tensor) -> Result<Arc<Held>> {
        self.make(|| Value::copy_of(&self.runtime, tensor))
    }

    pub fn element(&self, of: &Held, index: u64) -> Result<Arc<Held>> {
        self.make(|| of.value.element(index))
    }

    pub fn map(&self, keys: &Tensor, values: &Tensor) -> Result<Arc<Held>> {
        if keys.shape.len() != 1 || keys.shape != values.shape {
            bail!(
                EBB_INVALID_ARGUMENT,
                "a map needs keys and values of one dimension and equal length, not {keys} and {values}"
            );
        }
        if !matches!(
            (keys.dtype, values.dtype),
            (EBB_INT64 | EBB_STRING, EBB_INT64 | EBB_FLOAT32 | EBB_FLOAT64 | EBB_STRING)
        ) {
            bail!(
                EBB_INVALID_ARGUMENT,
                "a map goes from int64 or string to int64, float32, float64 or string, not from {keys} to {values}"
            );
        }
        let copy = |tensor| Value::copy_of(&self.runtime, tensor);
        self.make(|| Value::compose(&self.runtime, EBB_KIND_MAP, &[&copy(keys)?, &copy(values)?]))
    }

    pub fn sequence(&self, dtype: i32, elements: &[&Value]) -> Result<Arc<Held>> {
        let Some(first) = elements.first() else { return self.make(|| self.empty_sequence(dtype)) };
        if !matches!(first.kind, EBB_KIND_TENSOR | EBB_KIND_MAP) {
            bail!(
                EBB_INVALID_ARGUMENT,
                "a sequence holds tensors or maps, but element 0 is {}",
                first.kind_name()
            );
        }
        let sort = |value: &Value| (value.kind, value.layout().map(|(dtype, _)| dtype));
        if let Some(index) = elements.iter().position(|element| sort(element) != sort(first)) {
            bail!(
                EBB_INVALID_ARGUMENT,
                "element {index} of a sequence differs in kind or type from element 0"
            );
        }
        self.make(|| Value::compose(&self.runtime, EBB_KIND_SEQUENCE, elements))
    }

    /// The runtime's API cannot make one, so a model of one `SequenceEmpty` node does.
    fn empty_sequence(&self, dtype: i32) -> Result<Value> {
        if element_type(dtype).is_none() {
            bail!(
                EBB_INVALID_ARGUMENT,
                "an empty sequence needs a dtype, and {dtype} is not an ONNX element type"
            );
        }
        let attribute = [bytes(1, b"dtype"), number(3, dtype as u64), number(20, 2)].concat();
        let node = [bytes(2, b"out"), bytes(4, b"SequenceEmpty"), bytes(5, &attribute)].concat();
        let sequence_type = bytes(4, &bytes(1, &bytes(1, &number(1, dtype as u64))));
        let output = [bytes(1, b"out"), bytes(2, &sequence_type)].concat();
        let graph = [bytes(1, &node), bytes(2, b"empty"), bytes(12, &output)].concat();
        let model = [number(1, 8), bytes(7, &graph), bytes(8, &number(2, 17))].concat();

        let mut options = SessionOptions::new(&self.runtime)?;
        options.threads(1)?;
        options.optimization(EBB_OPTIMIZE_NONE)?;
        let mut made = None;
        let session = Session::from_bytes(&options, &model)?;
        session.run(&Runner::new(&self.runtime)?, &[], &[(c"out", None)], |_, value| made = Some(value))?;
        Ok(made.expect("a run gives each output that has no buffer"))
    }
}
