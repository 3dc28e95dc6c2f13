use super::{Depths, Quirks, from_protobuf};
use crate::error::Result;
use crate::invariants::reading;
use crate::onnx::{attribute, function, graph, model, node};
use crate::tiny_models::model_of;
use crate::wire::{Reader, bytes, number};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Bytes = Vec<u8>;

fn node_of(domain: &str, operator: &str, attributes: &[(&str, Bytes)]) -> Bytes {
    let mut fields =
        [bytes(node::DOMAIN, domain.as_bytes()), bytes(node::OP_TYPE, operator.as_bytes())].concat();
    for (name, value) in attributes {
        fields
            .extend(bytes(node::ATTRIBUTE, &[&bytes(attribute::NAME, name.as_bytes())[..], value].concat()));
    }
    fields
}

fn call(index: usize, attributes: &[(&str, Bytes)]) -> Bytes {
    node_of("local", &format!("f{index}"), attributes)
}

fn each(field: u64, messages: &[Bytes]) -> Bytes {
    messages.iter().flat_map(|message| bytes(field, message)).collect()
}

fn subgraph(nodes: &[Bytes]) -> Bytes {
    bytes(attribute::GRAPH, &each(graph::NODE, nodes))
}

fn reference(name: &str) -> Bytes {
    bytes(attribute::REFERENCE, name.as_bytes())
}

fn branching(then: Bytes, otherwise: Bytes) -> Bytes {
    node_of("", "If", &[("then_branch", then), ("else_branch", otherwise)])
}

/// The functions are called f0, f1 and so on.
fn measure(nodes: &[Bytes], functions: &[Vec<Bytes>]) -> Result<Depths> {
    let mut model = model_of(&each(graph::NODE, nodes));
    for (index, body) in functions.iter().enumerate() {
        let name = bytes(function::NAME, format!("f{index}").as_bytes());
        model.extend(bytes(
            model::FUNCTIONS,
            &[name, bytes(function::DOMAIN, b"local"), each(function::NODE, body)].concat(),
        ));
    }
    from_protobuf::depths(&mut Reader::new(&reading(&model), model.len() as u64), Quirks::default())
}

/// f0 has the body `first`, and each further function the body that `next` makes from the index before its own.
fn chain(last: usize, first: Vec<Bytes>, next: impl Fn(usize) -> Vec<Bytes>) -> Vec<Vec<Bytes>> {
    [first].into_iter().chain((0..last).map(next)).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<Depths>, reason: &str) {
    let message = outcome.unwrap_err().message;
    assert!(message.contains(reason), "{message}");
}

#[test]
fn the_limit_counts_each_node_of_each_call() {
    let thousand = vec![node_of("", "Abs", &[]); 1000];
    let calls = |count| measure(&vec![call(0, &[]); count], std::slice::from_ref(&thousand));
    assert_eq!(calls(500).unwrap(), Depths { calls: 1, ..Depths::default() });
    assert_refused(calls(501), "500000 nodes");
}

#[test]
fn functions_grow_through_subgraphs_arguments_and_constants() {
    let in_branches = |index| vec![branching(subgraph(&[call(index, &[])]), subgraph(&[call(index, &[])]))];
    let functions = chain(24, vec![], in_branches);
    assert_eq!(measure(&[call(5, &[])], &functions).unwrap(), Depths { calls: 6, subgraphs: 5, branches: 0 });
    assert_refused(measure(&[call(24, &[])], &functions), "nodes");

    // Each function is called once, but passes on a graph that holds its own argument twice.
    let twice = || branching(reference("g"), reference("g"));
    let functions = chain(24, vec![twice()], |index| vec![call(index, &[("g", subgraph(&[twice()]))])]);
    let given = |index| measure(&[call(index, &[("g", subgraph(&[]))])], &functions);
    assert_eq!(given(5).unwrap(), Depths { calls: 6, subgraphs: 6, branches: 0 });
    assert_refused(given(24), "nodes");

    let constant = node_of("", "Constant", &[("value", bytes(attribute::TENSORS, &vec![0; 1 << 20]))]);
    let functions = chain(12, vec![constant], |index| vec![call(index, &[]); 2]);
    assert!(measure(&[call(10, &[])], &functions).is_ok());
    assert_refused(measure(&[call(12, &[])], &functions), "2 GiB");
}

#[test]
fn only_recursion_that_is_reached_is_refused() {
    let functions = [vec![call(1, &[])], vec![branching(subgraph(&[call(0, &[])]), vec![])], vec![]];
    assert_refused(measure(&[call(0, &[])], &functions), "\"f0\" is recursive");
    assert!(measure(&[call(2, &[])], &functions).is_ok());

    // To give a function a graph that calls it is no recursion.
    let functions = [vec![branching(reference("g"), vec![])]];
    let inner = call(0, &[("g", subgraph(&[]))]);
    assert_eq!(measure(&[call(0, &[("g", subgraph(&[inner]))])], &functions).unwrap().calls, 2);
}

fn integers(values: impl IntoIterator<Item = usize>, is_packed: bool) -> Bytes {
    let fields = values.into_iter().map(|value| number(attribute::INTS, value as u64));
    match is_packed {
        true => bytes(attribute::INTS, &fields.flat_map(|field| field[1..].to_vec()).collect::<Bytes>()),
        false => fields.flatten().collect(),
    }
}

/// The attributes of one tree whose nodes have these children, or are leaves. Some ids are out of order.
fn tree(children: &[Option<[usize; 2]>], is_packed: bool) -> Vec<(&'static str, Bytes)> {
    let id = |index: usize| if index < 4 { 4 - index } else { index + 1 };
    let side = |side: usize| children.iter().map(move |pair| pair.map_or(0, |pair| id(pair[side])));
    let modes = children.iter().map(|pair| if pair.is_some() { "BRANCH_LT" } else { "LEAF" }.into());
    vec![
        ("nodes_treeids", integers(vec![7; children.len()], is_packed)),
        ("nodes_nodeids", integers((0..children.len()).map(id), is_packed)),
        ("nodes_truenodeids", integers(side(0), is_packed)),
        ("nodes_falsenodeids", integers(side(1), is_packed)),
        ("nodes_modes", each(attribute::STRINGS, &modes.collect::<Vec<_>>())),
    ]
}

/// By plain recursion. `None` if a path is longer than there are nodes.
fn depth_below(children: &[Option<[usize; 2]>], index: usize, above: usize) -> Option<usize> {
    let Some([left, right]) = children[index] else { return Some(above) };
    let below = |child| depth_below(children, child, above + 1);
    if above > children.len() { None } else { Some(below(left)?.max(below(right)?)) }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tree_has_the_depth_of_its_longest_path_wherever_its_lists_are_given(
        children in prop::collection::vec(prop::option::weighted(0.4, [0..10usize, 0..10usize]), 10),
        is_packed: bool,
    ) {
        let lists = tree(&children, is_packed);
        let forest = |lists: &[(&str, Bytes)]| node_of("ai.onnx.ml", "TreeEnsembleRegressor", lists);
        let references: Vec<_> = lists.iter().map(|&(name, _)| (name, reference(name))).collect();
        let functions = [vec![forest(&references)], vec![call(0, &references)]];
        for node in [forest(&lists), call(1, &lists)] {
            let measured = measure(&[node], &functions).ok().map(|depths| depths.branches);
            prop_assert_eq!(measured, depth_below(&children, 0, 0));
        }
    }
}
