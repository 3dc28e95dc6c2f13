//! Follows an outline's calls and subgraphs as the runtime will, but only counts. It stops at the first limit, so
//! its time and its own recursion are bounded too.

use super::forest;
use super::outline::{Attribute, Function, Graph, Node, Outline, ReadList};
use super::{Depths, Quirks};
use crate::error::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::Range;
use std::ptr;

/// As in the newest runtimes.
const DEEPEST_CALL: usize = 100;
const DEEPEST_SUBGRAPH: usize = 64;
/// For a runtime that revisits subgraphs. It takes about a quarter of a minute over this many levels.
const DEEPEST_REVISITED_SUBGRAPH: usize = 20;
const MOST_EXPANDED_NODES: u64 = 500_000;
const MOST_EXPANDED_BYTES: u64 = 2 << 30;
/// What an attribute counts for besides its bytes, so that tiny ones are limited too.
const ATTRIBUTE_OVERHEAD: u64 = 64;

pub fn check_subgraph_depth(depth: usize, quirks: Quirks) -> Result<()> {
    let (limit, reason) = match quirks.revisits_subgraphs {
        true => {
            (DEEPEST_REVISITED_SUBGRAPH, " for this runtime, whose load takes twice as long with each level")
        }
        false => (DEEPEST_SUBGRAPH, ""),
    };
    if depth > limit {
        let message = format!("its subgraphs are nested deeper than the limit of {limit}{reason}");
        return Err(Error::invalid_model(message));
    }
    Ok(())
}

/// One call of a function.
struct Call<'a> {
    function: &'a Function,
    arguments: BTreeMap<&'a [u8], Value<'a>>,
    /// The call in whose function this one is written.
    outer: Option<&'a Call<'a>>,
}

/// An attribute that is no reference.
#[derive(Clone, Copy)]
struct Value<'a> {
    attribute: &'a Attribute,
    /// The call to which references inside its graphs refer.
    written_in: Option<&'a Call<'a>>,
}

/// `None` for a reference to an attribute that was not given.
fn resolve<'a>(attribute: &'a Attribute, call: Option<&'a Call<'a>>) -> Option<Value<'a>> {
    let (Some(name), Some(within)) = (&attribute.reference, call) else {
        return Some(Value { attribute, written_in: call });
    };
    let default =
        || within.function.defaults.get(name).map(|attribute| Value { attribute, written_in: call });
    within.arguments.get(name.as_slice()).copied().or_else(default)
}

struct Measure<'a> {
    outline: &'a Outline,
    read_list: ReadList<'a>,
    quirks: Quirks,
    current: Depths,
    deepest: Depths,
    expanded_nodes: u64,
    expanded_bytes: u64,
    /// By the places of their attributes.
    measured_forests: BTreeSet<Vec<(u64, u64)>>,
}

pub fn measure<'a>(outline: &'a Outline, read_list: ReadList<'a>, quirks: Quirks) -> Result<Depths> {
    let mut measure = Measure {
        outline,
        read_list,
        quirks,
        current: Depths::default(),
        deepest: Depths::default(),
        expanded_nodes: 0,
        expanded_bytes: 0,
        measured_forests: BTreeSet::new(),
    };
    measure.graph(&outline.graph, None)?;
    Ok(measure.deepest)
}

impl Measure<'_> {
    fn graph(&mut self, graph: &Graph, call: Option<&Call>) -> Result<()> {
        self.expand(graph.node_count, 0)?;
        for node in &graph.nodes {
            for attribute in node.attributes.values() {
                self.attribute(attribute, call)?;
            }
            if let Some(kind) = node.forest {
                self.forest(kind, node, call)?;
            }
            if let Some(callee) = node.callee {
                self.call(&self.outline.functions[callee], node, call)?;
            }
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: &Attribute, call: Option<&Call>) -> Result<()> {
        self.expand(0, ATTRIBUTE_OVERHEAD)?;
        let Some(value) = resolve(attribute, call) else { return Ok(()) };
        if attribute.reference.is_some() {
            self.expand(0, value.attribute.place.end - value.attribute.place.start)?;
        }
        for subgraph in &value.attribute.graphs {
            self.current.subgraphs += 1;
            check_subgraph_depth(self.current.subgraphs, self.quirks)?;
            self.deepest.subgraphs = self.deepest.subgraphs.max(self.current.subgraphs);
            self.graph(subgraph, value.written_in)?;
            self.current.subgraphs -= 1;
        }
        Ok(())
    }

    fn call(&mut self, function: &Function, node: &Node, outer: Option<&Call>) -> Result<()> {
        self.current.calls += 1;
        check_call(function, outer, self.current.calls)?;
        self.deepest.calls = self.deepest.calls.max(self.current.calls);
        self.expand(0, function.size + ATTRIBUTE_OVERHEAD)?;
        let call = Call { function, arguments: values_of(node, outer), outer };
        self.graph(&function.body, Some(&call))?;
        self.current.calls -= 1;
        Ok(())
    }

    /// Counts what the runtime copies, which is only what is in a function.
    #[inline(never)]
    fn expand(&mut self, nodes: u64, bytes: u64) -> Result<()> {
        if self.current.calls > 0 {
            self.expanded_nodes += nodes;
            self.expanded_bytes += bytes;
        }
        let limit = if self.expanded_nodes > MOST_EXPANDED_NODES {
            format!("{MOST_EXPANDED_NODES} nodes")
        } else if self.expanded_bytes > MOST_EXPANDED_BYTES {
            format!("{} GiB", MOST_EXPANDED_BYTES >> 30)
        } else {
            return Ok(());
        };
        Err(Error::invalid_model(format!("its functions expand to more than the limit of {limit}")))
    }

    // Not inlined, like the other leaves of the recursion, so that its frames stay small.
    #[inline(never)]
    fn forest(&mut self, kind: forest::Kind, node: &Node, call: Option<&Call>) -> Result<()> {
        let values = values_of(node, call);
        let place_of = |name: &str| values.get(name.as_bytes()).map(|value| value.attribute.place.clone());
        let places: Vec<Option<Range<u64>>> = kind.lists().iter().map(|name| place_of(name)).collect();
        let key = places.iter().map(|place| place.as_ref().map_or((0, 0), |place| (place.start, place.end)));
        if self.measured_forests.insert(key.collect()) {
            let lists = places.into_iter().map(|place| place.map_or(Ok(Vec::new()), &mut *self.read_list));
            let branches = kind.depth(&lists.collect::<Result<Vec<_>>>()?, self.quirks)?;
            self.deepest.branches = self.deepest.branches.max(branches);
        }
        Ok(())
    }
}

#[inline(never)]
fn values_of<'a>(node: &'a Node, call: Option<&'a Call<'a>>) -> BTreeMap<&'a [u8], Value<'a>> {
    node.attributes
        .iter()
        .filter_map(|(name, value)| Some((name.as_slice(), resolve(value, call)?)))
        .collect()
}

#[inline(never)]
fn check_call(function: &Function, outer: Option<&Call>, depth: usize) -> Result<()> {
    if successors(outer, |call| call.outer).any(|call| ptr::eq(call.function, function)) {
        let name = function.name.escape_ascii();
        return Err(Error::invalid_model(format!(
            "its function \"{name}\" is recursive, so it expands without end"
        )));
    }
    if depth > DEEPEST_CALL {
        let message = format!("its calls of functions are nested deeper than the limit of {DEEPEST_CALL}");
        return Err(Error::invalid_model(message));
    }
    Ok(())
}
