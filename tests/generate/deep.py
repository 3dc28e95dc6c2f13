"""Models that nest deeply, or that grow when their functions are expanded. Each takes x, of shape [1, 1]."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper
from storage import field, save_as_ort
from suite import model, node, port, tensor

T = TensorProto
ML = "ai.onnx.ml"
OPSETS = [helper.make_opsetid(*pair) for pair in [("", 21), (ML, 3), ("local", 1)]]


def on_x(nodes, functions=(), ml_opset=3):
    proto = model(nodes, [port("x", shape=[1, 1])], [port("y")], domains=[(ML, ml_opset), ("local", 1)])
    proto.functions.extend(functions)
    return proto


def function(name, nodes, **options):
    return helper.make_function("local", name, ["x"], ["y"], nodes, OPSETS, **options)


def call(name, source="x", result="y", **attributes):
    return node(name, source, result, domain="local", **attributes)


def graph(nodes, inputs=(), outputs=None):
    return helper.make_graph(nodes, "body", inputs, outputs or [port(nodes[-1].output[0])])


def comb(depth, side="false"):
    """The attributes of a tree that is `depth` branches deep on one side. An x of 1 goes to the bottom."""
    count = 2 * depth + 1
    is_branch = [index % 2 == 0 and index < count - 1 for index in range(count)]
    onward, aside = ([(index + step) * is_branch[index] for index in range(count)] for step in (2, 1))
    mode = "BRANCH_LT" if side == "false" else "BRANCH_GT"
    return {
        "nodes_treeids": [0] * count,
        "nodes_nodeids": list(range(count)),
        "nodes_featureids": [0] * count,
        "nodes_values": [0.0] * count,
        "nodes_modes": [mode if branch else "LEAF" for branch in is_branch],
        "nodes_falsenodeids": onward if side == "false" else aside,
        "nodes_truenodeids": aside if side == "false" else onward,
    }


def bottom_leaf(prefix, tree):
    leaf = {"treeids": [0], "nodeids": tree["nodes_nodeids"][-1:], "ids": [0], "weights": [1.0]}
    return {f"{prefix}_{key}": value for key, value in leaf.items()}


def regressor(tree, result="y"):
    return node(
        "TreeEnsembleRegressor", "x", result, domain=ML, n_targets=1, **tree, **bottom_leaf("target", tree)
    )


def classifier(tree):
    leaf = bottom_leaf("class", tree)
    return node(
        "TreeEnsembleClassifier", "x", "label y", domain=ML, classlabels_int64s=[0, 1, 2], **tree, **leaf
    )


def ensemble(depth, members=0, **changes):
    """The same in the operator of opset 5. With `members`, each branch tests a set of that size."""
    branch_lt, branch_member = 1, 6
    attributes = {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0] * depth,
        "nodes_modes": tensor([branch_member if members else branch_lt] * depth, np.uint8),
        "nodes_splits": tensor([0] * depth, np.float32),
        "nodes_truenodeids": [0] * depth,
        "nodes_trueleafs": [1] * depth,
        "nodes_falsenodeids": [*range(1, depth), 1],
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": tensor([0, 1], np.float32),
    }
    if members:
        attributes["membership_values"] = tensor([*range(100, 100 + members), np.nan] * depth, np.float32)
    return on_x([node("TreeEnsemble", "x", "y", domain=ML, **attributes | changes)], ml_opset=5)


def around(kind, inner, level, result):
    """Nodes that run `inner` once, as a subgraph, and give what its last node gives."""
    test, given = f"test{level}", port(inner[-1].output[0])
    sign = [node("ReduceSum", "x", f"sum{level}", keepdims=0), node("Cast", f"sum{level}", test, to=T.BOOL)]
    if kind == "If":
        other = graph([node("Neg", "x", f"other{level}")])
        return [*sign, node("If", test, result, then_branch=graph(inner), else_branch=other)]
    state = port(f"state{level}", shape=[1, 1])
    if kind == "Loop":
        inputs = [port(f"step{level}", T.INT64, []), port(f"go{level}", T.BOOL, []), state]
        stop = node("Not", f"go{level}", f"again{level}")
        body = graph([stop, *inner], inputs, [port(f"again{level}", T.BOOL, []), given])
        return [*sign, helper.make_node("Loop", ["", test, "x"], [result], body=body)]
    body = graph(inner, [state, port(f"row{level}", shape=[1])], [given])
    return [node("Scan", "x x", result, body=body, num_scan_inputs=1)]


def nested(kind, depth, innermost=None):
    nodes = innermost or [node("MatMul", "x x", "inner")]
    for level in range(depth):
        nodes = around(kind, nodes, level, "y" if level == depth - 1 else f"result{level}")
    return nodes


def calls(depth, innermost=None, kind=None):
    """Functions that each call the next: from a subgraph, if its `kind` is given."""
    functions = [function("f0", innermost or [node("MatMul", "x x", "y")])]
    for level in range(1, depth):
        body = nested(kind, 1, [call(f"f{level - 1}", result="inner")]) if kind else [call(f"f{level - 1}")]
        functions.append(function(f"f{level}", body))
    return on_x([call(f"f{depth - 1}")], functions)


def doubling(depth):
    functions = [function("f0", [node("Abs", "x", "y")])]
    for level in range(1, depth + 1):
        twice = [call(f"f{level - 1}", "x", "half"), call(f"f{level - 1}", "half", "y")]
        functions.append(function(f"f{level}", twice))
    return on_x([call(f"f{depth}")], functions)


def deep_type(depth):
    """An input that is a sequence of sequences, and so on."""
    declared = helper.make_tensor_type_proto(T.FLOAT, [1]).SerializeToString()
    for _ in range(depth):
        declared = field(4, field(1, declared))
    bare = on_x([node("Abs", "x", "y")]).SerializeToString()
    return bare + field(7, field(11, field(1, b"deep") + field(2, declared)))


def tree_from_caller(depth):
    """A function whose tree has the lists that its call gives it."""
    given = regressor(comb(depth))
    outer = call("forest")
    outer.attribute.extend(given.attribute)
    for attribute in given.attribute:
        attribute.CopyFrom(
            AttributeProto(name=attribute.name, type=attribute.type, ref_attr_name=attribute.name)
        )
    return on_x([outer], [function("forest", [given], attributes=[each.name for each in outer.attribute])])


def write(suite):
    """Those that load give a y that starts with 1."""
    looped = comb(3)
    looped["nodes_truenodeids"][4] = 2
    onward = [*range(1, 40), 1]
    models = {
        "regressor": on_x([regressor(comb(20_000))]),
        "classifier": on_x([classifier(comb(2000, "true"))]),
        "ensemble": ensemble(2000),
        "large_sets": ensemble(2, members=1000),
        "tree_in_subgraph": on_x(nested("If", 1, [regressor(comb(2000), "inner")])),
        "tree_from_caller": tree_from_caller(2000),
        "calls": calls(100),
        "calls_in_subgraphs": calls(65, kind="If"),
        "just_shallow": calls(
            8, nested("Scan", 2, [regressor(comb(48), "leaf"), node("MatMul", "leaf x", "inner")])
        ),
        "too_deep_tree": on_x([regressor(comb(20_001))]),
        "too_deep_calls": calls(101),
        "too_deep_subgraphs": calls(66, kind="Loop"),
        "looped_tree": on_x([regressor(looped)]),
        "looped_ensemble": ensemble(3, nodes_falseleafs=[0, 0, 0]),
        "doubling_ensemble": ensemble(40, nodes_truenodeids=onward, nodes_trueleafs=[0] * 39 + [1]),
        "doubling": doubling(24),
        "recursive": calls(3, [call("f2")]),
    }
    for kind in ("If", "Loop", "Scan"):
        models |= {f"{kind}_{depth}": on_x(nested(kind, depth)) for depth in (12, 30)}
    for name, proto in models.items():
        suite.save(f"deep/{name}", proto)
    for name in ("classifier", "ensemble", "Scan_12"):
        save_as_ort(models[name], suite.folder / f"deep/{name}.ort")
    for depth in (45, 5000):
        (suite.folder / f"deep/type_{depth}.onnx").write_bytes(deep_type(depth))
