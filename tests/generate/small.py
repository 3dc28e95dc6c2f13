"""Small models, sound and broken, that the C++ cases load by name."""

import os
import sys

import deep
import numpy as np
import onnxruntime as ort
from onnx import AttributeProto, TensorProto, helper
from storage import field, inline_models, save_as_ort
from suite import Suite, model, named, node, port, tensor

T = TensorProto
WIDTH = 1024


def constant(name, value, dtype=np.float32):
    return named(name, tensor(value, dtype))


def arithmetic():
    """sum = x + 1 and product = x * 2, with every kind of metadata."""
    proto = model(
        [node("Add", "x one", "sum"), node("Mul", "x two", "product")],
        [port("x", shape=["batch", 4])],
        [port("sum", shape=["batch", 4]), port("product", shape=[None, 4])],
        [constant("one", 1), constant("two", 2)],
        domains=[("ai.onnx.ml", 3)],
    )
    proto.producer_name, proto.domain, proto.model_version = "tide tables", "org.example", 7
    proto.doc_string, proto.graph.name = "Adds and doubles. 潮", "arithmetic"
    helper.set_model_props(proto, {"zebra": "last", "author": "nobody", "empty": ""})
    return proto


def ports():
    """One port of each kind, passed straight through."""
    scalar = helper.make_tensor_type_proto(T.FLOAT, [])
    types = {
        "scalar": scalar,
        "any_rank": helper.make_tensor_type_proto(T.INT8, None),
        "maps": helper.make_sequence_type_proto(helper.make_map_type_proto(T.STRING, scalar)),
        "maybe": helper.make_optional_type_proto(helper.make_tensor_type_proto(T.INT64, ["n"])),
    }
    declared = [helper.make_value_info(*pair) for pair in types.items()]
    return model([], declared, declared)


def counter(steps_shape=()):
    """Counts to `steps` in a Loop, so a run is as long as one likes, in small nodes."""
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Add", "before one", "after")],
        "body",
        [port("step", T.INT64, []), port("go", T.BOOL, []), port("before", T.INT64, [])],
        [port("again", T.BOOL, []), port("after", T.INT64, [])],
    )
    constants = [constant("one", 1, np.int64), constant("zero", 0, np.int64), constant("true", True, bool)]
    loop = node("Loop", "steps true zero", "count", body=body)
    return model([loop], [port("steps", T.INT64, list(steps_shape))], [port("count", T.INT64, [])], constants)


def deadly():
    """Valid models that kill the runtime's process, or that it cannot stop. tests/isolation says on which inputs."""
    a, b, y = (port(name, T.INT64, [1]) for name in "aby")
    divide = node("Div", "a b", "y")
    operands = [constant("a", [-(2**63)], np.int64), constant("b", [-1], np.int64)]
    gates = [constant(name, np.ones((1, 3, 1))) for name in "wr"]
    carried = [port("go", T.BOOL, []), port("value", shape=[4])]
    nothing = helper.make_graph([], "body", [port("step", T.INT64, []), *carried], carried)
    loop = helper.make_node("Loop", ["", "", "x"], ["y"], body=nothing)
    return {
        "gru": model(
            [node("GRU", "x w r", "y", hidden_size=1)], [port("x", shape=["n", 1, 1])], [port("y")], gates
        ),
        "counter_of_list": counter(["n"]),
        "divide": model([divide], [a, b], [y]),
        "folded_divide": model([divide], [], [y], operands),
        "endless": model([loop], [port("x", shape=[4])], [port("y")]),
    }


def unseeded():
    """Each draws a y of the shape of x, with no seed."""
    x, y = port("x"), port("y")
    draw = node("RandomUniformLike", "x", "y")
    branch = helper.make_graph([node("RandomNormalLike", "x", "drawn")], "branch", [], [port("drawn")])
    choice = node("If", "true", "y", then_branch=branch, else_branch=branch)
    true, half = constant("true", True, bool), constant("half", 0.5)
    inner = node("RandomUniformLike", "x", "y")
    inner.attribute.append(helper.make_attribute_ref("seed", AttributeProto.FLOAT))
    in_function = model([node("Draw", "x", "y", domain="test.ebb")], [x], [y], domains=[("test.ebb", 1)])
    opsets = in_function.opset_import[:1]
    in_function.functions.append(
        helper.make_function("test.ebb", "Draw", ["x"], ["y"], [inner], opsets, ["seed"])
    )
    return {
        "unseeded": model([draw], [x], [y]),
        "unseeded_in_branch": model([choice], [x], [y], [true]),
        "unseeded_in_function": in_function,
        "unseeded_dropout": model([node("Dropout", "x half true", "y")], [x], [y], [half, true]),
    }


def heavy(scale):
    """Four 4 MiB matrices. For an x of ones, every element of y is 10 * WIDTH * scale."""
    weights = [constant(f"w{i}", np.full((WIDTH, WIDTH), i * scale)) for i in (1, 2, 3, 4)]
    nodes = [node("MatMul", f"x w{i}", f"y{i}") for i in (1, 2, 3, 4)] + [node("Sum", "y1 y2 y3 y4", "y")]
    return model(nodes, [port("x", shape=[1, WIDTH])], [port("y")], weights)


def chain():
    """Matrices of 1 KiB, so that several lie in one page. For an x of ones, every element of y is 16 ** 4."""
    weights = [constant(f"w{i}", np.full((16, 16), value)) for i, value in enumerate((0.5, 2, 0.25, 4))]
    names = ["x", "a", "b", "c", "y"]
    nodes = [node("MatMul", f"{names[i]} w{i}", names[i + 1]) for i in range(4)]
    return model(nodes, [port("x", shape=[1, 16])], [port("y")], weights)


def adaptable(suite):
    """y = x + x A B, where A and B have rank 0 by default. For an x of ones, adapter N makes y 1 + 8 N."""
    nodes = [node("MatMul", "x a", "low"), node("MatMul", "low b", "change"), node("Add", "x change", "y")]
    inputs = [port("x", shape=[1, 4]), port("a", shape=[4, "rank"]), port("b", shape=["rank", 4])]
    defaults = [constant("a", np.zeros((4, 0))), constant("b", np.zeros((0, 4)))]
    suite.save("adaptable", model(nodes, inputs, [port("y", shape=[1, 4])], defaults))
    for scale in (1, 2):
        arrays = {"a": np.ones((4, 2), np.float32), "b": np.full((2, 4), scale, np.float32)}
        adapter = ort.AdapterFormat()
        adapter.set_parameters({name: ort.OrtValue.ortvalue_from_numpy(a) for name, a in arrays.items()})
        adapter.export_adapter(str(suite.folder / f"adapter{scale}.onnx_adapter"))


def append():
    """A state that grows: present is past and then x, and total is its sum."""
    nodes = [node("Concat", "past x", "present", axis=0), node("ReduceSum", "present", "total")]
    inputs = [port("past", shape=["before"]), port("x", shape=["new"])]
    return model(nodes, inputs, [port("present", shape=["after"]), port("total", shape=[1])])


def external(name, count, location, **keys):
    weight = TensorProto(name=name, data_type=T.FLOAT, dims=[count], data_location=T.EXTERNAL)
    for key, value in {"location": location, **keys}.items():
        weight.external_data.add(key=key, value=str(value))
    return weight


def pointing_at(location, **keys):
    weight = external("w", WIDTH, location, **keys)
    return model([node("Add", "x w", "y")], [port("x", shape=[1, WIDTH])], [port("y")], [weight])


def external_data(suite):
    """Each points at a file of the right size, so only the rule about folders can refuse it."""
    outside, folder = suite.folder / "outside.bin", suite.folder / "jail"
    (folder / "below").mkdir(parents=True)
    (suite.folder / "jail-next-door").mkdir()
    for file in (outside, folder / "inside.bin", suite.folder / "jail-next-door/data.bin"):
        file.write_bytes(bytes(4 * WIDTH))
    os.symlink("../outside.bin", folder / "link.bin")
    os.symlink("..", folder / "up")
    models = {
        "inside": pointing_at("inside.bin"),
        "parent": pointing_at("../outside.bin"),
        "detour": pointing_at("below/../../outside.bin"),
        "absolute": pointing_at(outside),
        "file_link": pointing_at("link.bin"),
        "folder_link": pointing_at("up/outside.bin"),
        "same_prefix": pointing_at("../jail-next-door/data.bin"),
        "missing": pointing_at("missing.bin"),
        "past_end": pointing_at("inside.bin", offset=8, length=4 * WIDTH),
        "huge_offset": pointing_at("inside.bin", offset=2**63 - 1, length=4 * WIDTH),
        "negative_offset": pointing_at("inside.bin", offset=-8),
    }
    for name, proto in models.items():
        (folder / f"{name}.onnx").write_bytes(proto.SerializeToString())


def ranks():
    """A scalar, a tensor of any rank, and a sequence of each."""
    tensors = [helper.make_tensor_type_proto(T.FLOAT, shape) for shape in ([], None)]
    types = [*tensors, *map(helper.make_sequence_type_proto, tensors)]
    inputs, outputs = ([helper.make_value_info(f"{side}{i}", types[i]) for i in range(4)] for side in "xy")
    return model([node("Identity", f"x{i}", f"y{i}") for i in range(4)], inputs, outputs)


def stored(suite):
    """Each adds a weight to x. That is 3, unless the model has two of one name."""
    folder = suite.folder / "stored"
    (folder / "data").mkdir(parents=True)
    (folder / "data/w.bin").write_bytes(np.full(WIDTH, 3, np.float32).tobytes())
    (folder / "link").mkdir()
    os.symlink("../below.onnx", folder / "link/below.onnx")
    os.symlink("../data", folder / "link/data")

    def outside(name, location="./data/w.bin", count=WIDTH, **keys):
        return external(name, count, location, **{"offset": 0, "length": 4 * count} | keys)

    def inside(value):
        return constant("w", np.full(WIDTH, value))

    def adding(weights, before=(), addend="w", inputs=(), **options):
        ports = [port("x", shape=[1, WIDTH]), *(port(name, shape=[WIDTH]) for name in inputs)]
        return model([*before, node("Add", f"x {addend}", "y")], ports, [port("y")], weights, **options)

    w, absent, empty = outside("w"), outside("u", "absent.bin"), outside("e", count=0)
    join = node("Concat", "w e", "joined", axis=0)
    faulty = [
        absent,
        outside("small", "absent.bin", 4),
        outside("truncated", count=2 * WIDTH),
        outside("escaping", "../outside.bin"),
        outside("unplaced", offset="x"),
    ]
    models = {
        "inline": adding([inside(3)]),
        "below": adding([w]),
        "empty": adding([w, empty], [join], "joined"),
        "empty_constant": adding([w], [node("Constant", "", "e", value=empty), join], "joined"),
        "unused": adding([w, *faulty]),
        "unused_constant": adding([w], [node("Constant", "", "u", value=absent)]),
        "unused_before_ir_4": adding([w, absent], inputs=["w", "u"], opset=8, ir_version=3),
        "absent_input": adding([w, absent], inputs=["u"]),
        "absent_in_subgraph": adding([absent], deep.around("If", [node("Neg", "u", "v")], 0, "w")),
        "twice": adding([inside(10), inside(20)]),
        "twice_with_constant": adding([inside(10)], [node("Constant", "", "w", value=inside(20))]),
        "twice_with_external": adding([inside(10), w]),
        "twice_and_small": adding(
            [outside("w", count=64), constant("w", np.full(64, 20))], [node("ReduceMax", "w", "most")], "most"
        ),
    }
    for name, proto in models.items():
        (folder / f"{name}.onnx").write_bytes(proto.SerializeToString())


def malformed():
    bare = model([node("Add", "x w", "y")], [port("x")], [port("y")]).SerializeToString()

    def with_weight(dims, data):
        head = TensorProto(name="w", data_type=T.FLOAT, dims=dims).SerializeToString()
        return bare + field(7, field(5, head + data))

    nested = b""
    for _ in range(5000):
        nested = field(1, field(5, field(6, nested)))  # graph.node.attribute.g
    huge = b"\xff" * 8 + b"\x7f"
    return {
        "absurd_graph_length": bare + b"\x3a" + huge,
        "absurd_data_length": with_weight([4], b"\x4a" + huge),
        "endless_varint": bare + b"\x3a" + b"\xff" * 64,
        "absurd_shape": with_weight([1 << 40], field(9, bytes(1 << 16))),
        "overflowing_shape": with_weight([1 << 62, 1 << 62], field(9, bytes(1 << 16))),
        "negative_shape": with_weight([-128, -128], field(9, bytes(1 << 16))),
        "short_data": with_weight([1 << 15], field(9, bytes(1 << 16))),
        "deep_graphs": bare + field(7, nested),
        "deep_groups": bare + b"\x7b" * 100_000,
    }


def main(folder):
    suite = Suite(folder)
    x, y, shape = port("x"), port("y"), port("shape", T.INT64, ["rank"])
    fill = node("ConstantOfShape", "shape", "y", value=tensor([1], np.float32))
    models = {
        "arithmetic": arithmetic(),
        "ports": ports(),
        "ranks": ranks(),
        "int4": dict(inline_models())["int4"],
        "counter": counter(),
        "append": append(),
        "chain": chain(),
        "seeded": model([node("RandomUniformLike", "x", "y", seed=7.0)], [x], [y]),
        "echo": model([], [x], [x]),
        "identity": model([node("Identity", "x", "y")], [x], [y]),
        "texts": model([node("Identity", "x", "y")], [port("x", T.STRING)], [port("y", T.STRING)]),
        "step": model([node("Add", "x one", "y")], [x], [y], [constant("one", 1)]),
        "lower_case": model(
            [node("StringNormalizer", "x", "y", case_change_action="LOWER", locale="C.UTF-8")],
            [port("x", T.STRING)],
            [port("y", T.STRING)],
        ),
        "negate": model([node("Neg", "x", "y")], [x], [y]),
        "negate_and_step": model(
            [node("Neg", "x", "w"), node("Add", "w one", "y")], [x], [y], [constant("one", 1)]
        ),
        "total": model([node("ReduceSum", "x", "y")], [x], [y]),
        "fill": model([fill], [shape], [y]),
        "fill_and_sum": model([fill, node("ReduceSum", "y", "sum")], [shape], [port("sum")]),
        "fill_400_mib": model([fill], [], [y], [constant("shape", [100 << 20], np.int64)]),
        "fill_100_gb": model([fill], [], [y], [constant("shape", [25_000, 1_000_000], np.int64)]),
        "gather": model([node("Gather", "w i", "y")], [port("i", T.INT64)], [y], [constant("w", [1, 2, 3])]),
        "foldable": model([node("Neg", "one", "w"), node("Add", "x w", "y")], [x], [y], [constant("one", 1)]),
        "custom": model([node("Triple", "x", "y", domain="test.ebb")], [x], [y], domains=[("test.ebb", 1)]),
    }
    models |= deadly() | unseeded()
    for name, proto in models.items():
        suite.save(name, proto)
    for scale in (1, 2):
        suite.save(f"heavy{scale}", heavy(scale))
        suite.save(f"external{scale}/model", heavy(scale), save_as_external_data=True, location="weights.bin")
    for name in ("arithmetic", "ranks", "unseeded"):
        save_as_ort(models[name], suite.folder / f"{name}.ort")
    adaptable(suite)
    external_data(suite)
    stored(suite)
    deep.write(suite)
    (suite.folder / "malformed").mkdir()
    for name, data in malformed().items():
        (suite.folder / f"malformed/{name}.onnx").write_bytes(data)


if __name__ == "__main__":
    main(sys.argv[1])
