"""A suite with every way in which a model can store its weights."""

import os
import struct
import sys

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper
from suite import Suite, model, named, node, port, strings, tensor

T = TensorProto
N = 96
rng = np.random.default_rng(1)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def weight(name):
    return numpy_helper.from_array(floats(N, N), name)


def in_fields(name, array):
    """Stored in float_data, int64_data and so on, not in raw_data."""
    return helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel())


def on_x(nodes, initializers=(), **options):
    return model(nodes, [port("x", shape=[2, N])], [port("y")], initializers, **options)


def two_layers():
    return on_x([node("MatMul", "x a", "h"), node("MatMul", "h b", "y")], [weight("a"), weight("b")])


def field(number, payload):
    """A length-delimited protobuf field."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def inline_models():
    product = [node("MatMul", "x w", "y")]
    yield "raw_data", on_x(product, [weight("w")])
    yield "packed_floats", on_x(product, [in_fields("w", floats(N, N))])
    cast = [node("Cast", "v", "w", to=T.FLOAT), *product]
    for dtype in (np.float64, np.float16, np.int64, np.int32, np.uint8, np.bool_):
        array = np.abs(floats(N, N) * 9).astype(dtype)
        yield f"fields_{dtype.__name__}", on_x(cast, [in_fields("v", array)])
        yield f"raw_{dtype.__name__}", on_x(cast, [numpy_helper.from_array(array, "v")])
    packed = TensorProto(name="v", data_type=T.INT4, dims=[N, N + 1], raw_data=rng.bytes(N * (N + 1) // 2))
    scale = named("s", tensor(0.5, np.float32))
    yield "int4", on_x([node("DequantizeLinear", "v s", "w"), *product], [packed, scale])
    numerals = named("v", strings([str(i % 7).encode() for i in range(N * N)], [N, N]))
    yield "strings", on_x(cast, [numerals])
    yield "constant", on_x([node("Constant", "", "w", value=weight("")), *product])
    yield "constant_floats", on_x([node("Constant", "", "w", value_floats=floats(N).tolist()), *product])
    yield "weight_is_output", model([], [port("x", shape=[2, N])], [port("w")], [weight("w")])
    yield "unused_weight", on_x(product, [weight("w"), weight("unused")])
    yield (
        "overridable",
        model(product, [port("x", shape=[2, N]), port("w", shape=[N, N])], [port("y")], [weight("w")]),
    )

    # Before IR version 4 each weight is an input too, and the optimizer adds weights of its own.
    folded = [node("Neg", "v", "w"), *product]
    yield (
        "ir_3",
        model(
            folded,
            [port("x", shape=[2, N]), port("v", shape=[N, N])],
            [port("y")],
            [weight("v")],
            opset=8,
            ir_version=3,
        ),
    )

    sparse = on_x(product)
    indices = named("i", tensor(np.arange(0, N * N, 3), np.int64))
    values = named("w", tensor(floats(N * N // 3)))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [N, N]))
    yield "sparse", sparse

    function = on_x([node("Layer", "x", "y", domain="local")], domains=[("local", 1)])
    body = [node("Constant", "", "w", value=weight("")), *product]
    function.functions.append(
        helper.make_function("local", "Layer", ["x"], ["y"], body, function.opset_import[:1])
    )
    yield "function", function

    # Both branches name their weight alike, and the inner If sits one level deeper.
    def branch(nodes, initializers=()):
        return helper.make_graph(nodes, "branch", [], [port(nodes[-1].output[0])], list(initializers))

    by_initializer = branch([node("MatMul", "x w", "a")], [weight("w")])
    by_constant = branch([node("Constant", "", "w", value=weight("")), node("MatMul", "x w", "b")])
    by_outer = branch([node("MatMul", "x outer", "c")])
    sign = [node("ReduceSum", "x", "sum", keepdims=0), node("Greater", "sum zero", "positive")]
    constants = [named("zero", tensor(0, np.float32)), weight("outer")]
    for name, (first, second) in {
        "a": (by_initializer, by_constant),
        "b": (by_constant, by_initializer),
    }.items():
        inner = branch([node("If", "positive", "d", then_branch=first, else_branch=second)])
        choose = node("If", "positive", "y", then_branch=inner, else_branch=by_outer)
        yield f"subgraphs_{name}", on_x([*sign, choose], constants)
    for name, first in {"own": by_initializer, "outer": branch([node("Neg", "x", "e")])}.items():
        choose = node("If", "positive", "y", then_branch=first, else_branch=by_outer)
        yield f"one_if_{name}", on_x([*sign, choose], constants)

    # Shape inference reads these sizes, though they are as large as a weight.
    parts = " ".join(f"part{i}" for i in range(512))
    split = [
        node("MatMul", "x w", "wide"),
        node("Split", "wide sizes", parts, axis=1),
        node("Add", "part0 part511", "y"),
    ]
    yield (
        "split_512",
        on_x(split, [named("w", tensor(floats(N, 512))), named("sizes", tensor([1] * 512, np.int64))]),
    )


def unusual_encodings():
    """Legal protobuf that no usual writer makes. A repeated `graph` field merges into the first."""
    bare = on_x([node("MatMul", "x w", "y")]).SerializeToString()
    head = TensorProto(name="w", data_type=T.FLOAT, dims=[N, N]).SerializeToString()
    values = floats(N * N)
    data, half = values.tobytes(), N * N * 2
    bodies = {
        "unpacked_floats": head + b"".join(struct.pack("<Bf", 4 << 3 | 5, value) for value in values),
        "floats_in_two_runs": head + field(4, data[:half]) + field(4, data[half:]),
        "data_before_shape": field(9, data) + head,
        "raw_data_twice": head + field(9, bytes(len(data))) + field(9, data),
    }
    return {name: bare + field(7, field(5, body)) for name, body in bodies.items()}


def external_models(suite):
    def save(name, **options):
        return suite.save(f"{name}/model", two_layers(), save_as_external_data=True, **options)

    yield "external", save("external", location="model.onnx_data")
    yield "external_apart", save("external_apart", all_tensors_to_one_file=False)
    (suite.folder / "external_below/data").mkdir(parents=True)
    yield "external_below", save("external_below", location="data/weights.bin")


def hub_model(suite):
    """The Hugging Face cache keeps each file under blobs/, and links to it from the snapshot."""
    name = "snapshots/main/onnx/model"
    path = suite.save(name, two_layers(), save_as_external_data=True, location="model.onnx_data")
    (suite.folder / "blobs").mkdir()
    for file, blob in ((path, "1f0a"), (path.with_name("model.onnx_data"), "9c3e")):
        file.rename(suite.folder / "blobs" / blob)
        os.symlink(f"../../../blobs/{blob}", file)
    return path


def save_as_ort(proto, path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(path)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(proto.SerializeToString(), options)


def main(folder):
    suite = Suite(folder)
    paths = {name: suite.save(name, proto) for name, proto in inline_models()}
    for name, data in unusual_encodings().items():
        paths[name] = suite.folder / f"{name}.onnx"
        paths[name].write_bytes(data)
    paths.update(external_models(suite))

    paths["ort_format"] = suite.folder / "flat.ort"
    save_as_ort(two_layers(), paths["ort_format"])

    x = np.abs(floats(2, N))
    for name, path in paths.items():
        suite.add(name, path, {"x": tensor(x)})
    suite.add("subgraphs_outer", paths["subgraphs_a"], {"x": tensor(-x)})
    suite.add("overridden", paths["overridable"], {"x": tensor(x), "w": weight("w")})

    # A suite of its own, since only the model's path shows that the links may be followed.
    hub = Suite(suite.folder / "hub")
    hub.add("hub", hub_model(hub), {"x": tensor(x)})


if __name__ == "__main__":
    main(sys.argv[1])
