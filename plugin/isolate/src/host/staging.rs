//! Getting a call's tensors to where the helper can see them. Those in a caller's region are there already. The rest are
//! copied into a window before a run, and buffers are copied back after it.

use super::helper::Helper;
use super::region::{Region, Regions, Window};
use super::watch::Watch;
use crate::protocol::{self, Elements, Strings};
use ebb_engine::{OutputBuffer, Result, Tensor};
use ebb_ffi::EBB_STRING;
use ebb_ort::Layout;
use std::ops::Range;
use std::sync::Arc;

/// A tensor keeps its place in a cache line, since where a vector loop starts can change the last bit of a sum.
const LINE: usize = 64;

/// Where each of some tensors is for the helper.
#[derive(Default)]
pub struct Staging {
    places: Vec<Place>,
    /// `None` if every one is in a caller's region.
    window: Option<Arc<Window>>,
}

/// A tensor is known by its addresses. So an output that is written in place has the place of its input.
struct Place {
    addresses: Range<usize>,
    /// `None` for the window.
    region: Option<Arc<Region>>,
    offset: usize,
}

impl Staging {
    /// Finds a place for the tensors at these addresses. It shares the window of `earlier` if that is large enough.
    pub fn new(
        regions: &Regions,
        tensors: impl Iterator<Item = Range<usize>>,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let mut staging = Self::default();
        let mut size = 0usize;
        for addresses in tensors.filter(|addresses| !addresses.is_empty()) {
            if staging.find(&addresses).is_some() {
                continue;
            }
            let region = regions.holding(&addresses);
            let offset = match &region {
                Some(region) => addresses.start - region.mapping.start(),
                None => {
                    let offset = size.next_multiple_of(LINE) + addresses.start % LINE;
                    size = offset + addresses.len();
                    offset
                }
            };
            staging.places.push(Place { addresses, region, offset });
        }
        if size != 0 {
            let shared =
                earlier.and_then(|earlier| earlier.window.clone()).filter(|window| window.fits(size));
            staging.window = Some(shared.map_or_else(|| regions.window(size).map(Arc::new), Ok)?);
        }
        Ok(staging)
    }

    /// What of a tensor needs a place. Strings travel in the request.
    pub fn addresses_of(tensor: &Tensor) -> Range<usize> {
        if tensor.layout().dtype == EBB_STRING { 0..0 } else { tensor.addresses() }
    }

    fn find(&self, addresses: &Range<usize>) -> Option<&Place> {
        self.places.iter().find(|place| place.addresses == *addresses)
    }

    /// Where the window has what is at these addresses, if it has.
    fn in_window(&self, addresses: &Range<usize>) -> Option<*mut u8> {
        let place = self.find(addresses).filter(|place| place.region.is_none())?;
        Some(self.window.as_ref()?.mapping.at(place.offset))
    }

    pub fn copy_in(&self, tensor: &Tensor) {
        if let Some(to) = self.in_window(&tensor.addresses()) {
            // SAFETY: the window has room for these addresses there. The tensor is not in it, and no reference is.
            unsafe { to.copy_from_nonoverlapping(tensor.as_raw().data.cast(), tensor.addresses().len()) };
        }
    }

    pub fn copy_out(&self, buffer: &OutputBuffer) {
        if let Some(from) = self.in_window(&buffer.addresses()) {
            // SAFETY: as above, and a buffer is writable. If a corrupted helper is still writing, the bytes are wrong, but
            // any will do.
            unsafe { from.copy_to_nonoverlapping(buffer.as_raw().data.cast(), buffer.addresses().len()) };
        }
    }

    fn describe_at(
        &self,
        helper: &Arc<Helper>,
        watch: Watch,
        layout: Layout,
        addresses: Range<usize>,
    ) -> Result<protocol::Tensor> {
        let region_of =
            |place: &'_ Place| place.region.clone().or_else(|| Some(Arc::clone(self.window.as_deref()?)));
        let elements = match self.find(&addresses).and_then(|place| Some((region_of(place)?, place.offset))) {
            Some((region, offset)) => Elements::InRegion { region: region.id_in(helper, watch)?, offset },
            None => Elements::Empty,
        };
        Ok(protocol::Tensor { dtype: layout.dtype, shape: layout.shape.into(), elements })
    }

    /// What `helper` is told of one of the tensors.
    pub fn describe(&self, helper: &Arc<Helper>, watch: Watch, tensor: &Tensor) -> Result<protocol::Tensor> {
        let mut described = self.describe_at(helper, watch, tensor.layout(), Self::addresses_of(tensor))?;
        if described.dtype == EBB_STRING {
            let strings = Strings::copy_of(tensor)
                .ok_or_else(|| ebb_engine::error!(OutOfMemory, "no memory to copy the strings"))?;
            helper.ceiling.allow_for(strings.bytes_in_helper());
            described.elements = Elements::Strings { strings };
        }
        Ok(described)
    }

    /// The same for a buffer.
    pub fn describe_buffer(
        &self,
        helper: &Arc<Helper>,
        watch: Watch,
        buffer: &OutputBuffer,
    ) -> Result<protocol::Tensor> {
        self.describe_at(helper, watch, buffer.layout(), buffer.addresses())
    }
}
