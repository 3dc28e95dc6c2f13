//! Values that the caller holds. The host has what one holds, so that reading it needs no helper. The helper has it too, so
//! that it counts towards the limits and can be an input without a copy.
#![forbid(unsafe_code)]

use super::ceiling::Claim;
use super::engine::Isolated;
use super::helper::Helper;
use super::staging::Staging;
use super::twin::{Twin, Twinned};
use super::watch::Watch;
use crate::protocol::{self, Array, Content, Given, Id, Part, Request};
use ebb_engine::{NewValue, Result, Tensor, Type, error};
use ebb_ffi::{EBB_KIND_TENSOR, ebb_value_info};
use std::sync::{Arc, OnceLock};

/// A value of an isolated engine.
pub struct Value {
    twin: Twinned,
    /// Empty for a tensor that has stayed on a device, until it is read.
    content: OnceLock<Content>,
    /// The type of its elements, which neither an empty sequence nor an empty `content` shows.
    element_dtype: i32,
    /// That of the model that made it, or its own. After the twin, whose memory it allows.
    _claim: Arc<Claim>,
    engine: Arc<Isolated>,
}

/// Makes values in one helper.
#[derive(Clone, Copy)]
struct Maker<'a> {
    engine: &'a Isolated,
    helper: &'a Arc<Helper>,
    watch: Watch<'a>,
}

impl Maker<'_> {
    fn make(self, value: protocol::NewValue, bytes: usize) -> Result<Twin> {
        Ok(Twin::new(
            self.helper,
            self.helper.ask(self.watch.for_long_chore(), &Request::Make { value })?,
            bytes,
        ))
    }

    /// Has `new` say what is to be made from these tensors.
    fn copy<const COUNT: usize>(
        self,
        tensors: [Tensor; COUNT],
        new: impl FnOnce([protocol::Tensor; COUNT]) -> protocol::NewValue,
    ) -> Result<Twin> {
        let staging = Staging::new(&self.engine.regions, tensors.iter().map(Staging::addresses_of), None)?;
        tensors.iter().for_each(|tensor| staging.copy_in(tensor));
        let described: Vec<_> = tensors
            .iter()
            .map(|tensor| staging.describe(self.helper, self.watch, tensor))
            .collect::<Result<_>>()?;
        let described = described.try_into().ok().expect("there is one for each tensor");
        self.make(new(described), tensors.iter().map(|tensor| tensor.addresses().len()).sum())
    }

    fn tensor(self, tensor: Tensor) -> Result<Twin> {
        self.copy([tensor], |[tensor]| protocol::NewValue::Tensor { tensor })
    }

    fn map(self, keys: Tensor, values: Tensor) -> Result<Twin> {
        self.copy([keys, values], |[keys, values]| protocol::NewValue::Map { keys, values })
    }

    fn part(self, part: &Part) -> Result<Twin> {
        match part {
            Part::Tensor(array) => self.tensor(array.view()?),
            Part::Map([keys, values]) => self.map(keys.view()?, values.view()?),
        }
    }

    fn id_of(self, twin: &Twin) -> Id {
        twin.id_in(self.helper).expect("it was made in this helper")
    }

    fn again(self, value: &Value) -> Result<Twin> {
        let _while_making = self.engine.supervisor.ceiling.claim(None);
        match value.content.get() {
            Some(Content::None) => self.make(protocol::NewValue::None, 0),
            Some(Content::One(part)) => self.part(part),
            Some(content @ Content::Sequence(parts)) => {
                let twins: Vec<_> = parts.iter().map(|part| self.part(part)).collect::<Result<_>>()?;
                let elements = twins.iter().map(|twin| self.id_of(twin)).collect();
                self.make(
                    protocol::NewValue::Sequence { dtype: value.element_dtype, elements },
                    content.size(),
                )
            }
            Some(Content::Other) | None => {
                Err(error!(Crashed, "the value was only in the engine's helper, which has died since"))
            }
        }
    }

    fn fetch(self, value: Id) -> Result<Content> {
        self.helper.ask(self.watch.for_long_chore(), &Request::Fetch { value })
    }
}

impl Value {
    /// An output that is declared as a `port_type`, of a model that has `claim`.
    pub(super) fn given(
        engine: &Arc<Isolated>,
        helper: &Arc<Helper>,
        given: Given,
        port_type: &Type,
        claim: &Arc<Claim>,
    ) -> Self {
        let innermost = std::iter::successors(Some(port_type), |outer| outer.element.as_deref()).last();
        Self {
            twin: Twin::new(helper, given.value, given.content.as_ref().map_or(usize::MAX, Content::size))
                .into(),
            content: given.content.map_or_else(OnceLock::new, OnceLock::from),
            element_dtype: innermost.map_or(0, |innermost| innermost.dtype),
            _claim: claim.clone(),
            engine: engine.clone(),
        }
    }

    pub(super) fn new(engine: Arc<Isolated>, watch: Watch, new: NewValue<Self>) -> Result<Self> {
        if let NewValue::Element { whole, index } = new {
            return whole.element(index);
        }
        let helper = engine.supervisor.helper(watch)?;
        let _while_making = engine.supervisor.ceiling.claim(None);
        let maker = Maker { engine: &engine, helper: &helper, watch };
        let (twin, element_dtype) = match &new {
            NewValue::Tensor(tensor) => (maker.tensor(*tensor)?, 0),
            NewValue::Map { keys, values } => (maker.map(*keys, *values)?, 0),
            NewValue::Sequence { dtype, elements } => {
                let elements =
                    elements.iter().map(|element| element.id_in(&helper, watch)).collect::<Result<_>>()?;
                (maker.make(protocol::NewValue::Sequence { dtype: *dtype, elements }, usize::MAX)?, *dtype)
            }
            NewValue::Element { .. } => unreachable!("that needs no helper"),
        };
        let content = match &new {
            NewValue::Tensor(tensor) => {
                let copy = Array::copy_of(tensor)
                    .ok_or_else(|| error!(OutOfMemory, "no memory to copy {tensor}"))?;
                Content::One(Part::Tensor(Arc::new(copy)))
            }
            // The runtime sorts a map's keys, and drops those that come twice.
            _ => maker.fetch(maker.id_of(&twin))?,
        };
        let claim = engine.supervisor.ceiling.claim(Some(content.size()));
        Ok(Self {
            twin: twin.into(),
            content: content.into(),
            element_dtype,
            _claim: claim,
            engine: engine.clone(),
        })
    }

    fn element(&self, index: u64) -> Result<Self> {
        let part = self.content.get().and_then(|content| content.element(index as usize));
        let ebb_value_info { kind, count, .. } = self.info();
        let part = part.ok_or_else(|| ebb_ort::Error::no_element(index, kind, count as usize))?;
        let content = Content::One(part);
        Ok(Self {
            twin: Twinned::default(),
            _claim: self.engine.supervisor.ceiling.claim(Some(content.size())),
            content: content.into(),
            element_dtype: 0,
            engine: self.engine.clone(),
        })
    }

    pub(super) fn id_in(&self, helper: &Arc<Helper>, watch: Watch) -> Result<Id> {
        self.twin.id_in(helper, watch, || Maker { engine: &self.engine, helper, watch }.again(self))
    }

    pub(super) fn info(&self) -> ebb_value_info {
        let (kind, count) =
            self.content.get().map_or((EBB_KIND_TENSOR, 0), |content| (content.kind(), content.count()));
        ebb_value_info { kind, count: count as u64, ..ebb_value_info::default() }
    }

    pub(super) fn tensor(&self, watch: Watch) -> Result<Tensor<'_>> {
        let content = match self.content.get() {
            Some(content) => content,
            None => {
                let helper = self.engine.supervisor.helper(watch)?;
                let fetched = Maker { engine: &self.engine, helper: &helper, watch }
                    .fetch(self.id_in(&helper, watch)?)?;
                if !matches!(&fetched, Content::One(Part::Tensor(array)) if array.layout().dtype == self.element_dtype)
                {
                    return Err(helper.reject_reply());
                }
                self.content.get_or_init(|| fetched)
            }
        };
        match content {
            Content::One(Part::Tensor(array)) => Ok(array.view()?),
            _ => Err(ebb_ort::Error::not_a_tensor(content.kind()).into()),
        }
    }
}
