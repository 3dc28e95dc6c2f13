"""A suite with every element type and every kind of value, going in and coming out."""

import math
import random
import sys

import numpy as np
from onnx import TensorProto, helper
from suite import Map, Sequence, Suite, model, node, port, strings, tensor

T = TensorProto
PACKED_BITS = {T.UINT4: 4, T.INT4: 4, T.FLOAT4E2M1: 4, T.UINT2: 2, T.INT2: 2}
# ONNX Runtime loads no model that has these.
UNSUPPORTED = {T.UNDEFINED, T.COMPLEX64, T.COMPLEX128}
TEXTS = [b"", b"plain", b"nul\0inside", b"\xff\xfe not UTF-8", "ébbé 潮".encode(), b"\0", b"x" * 70_000]
ML = [("ai.onnx.ml", 3)]


def random_tensor(dtype, shape, rng):
    count = math.prod(shape)
    if dtype == T.STRING:
        return strings([rng.choice(TEXTS) for _ in range(count)], shape)
    if dtype == T.BOOL:
        return TensorProto(
            data_type=dtype, dims=shape, raw_data=bytes(rng.getrandbits(1) for _ in range(count))
        )
    bits = count * PACKED_BITS.get(dtype, 8 * helper.tensor_dtype_to_np_dtype(dtype).itemsize)
    return TensorProto(
        data_type=dtype, dims=shape, raw_data=rng.getrandbits(bits).to_bytes((bits + 7) // 8, "little")
    )


def echo(suite, name, declared, values, through_identity):
    """With no node, the graph's output is its input."""
    output, nodes = ("y", [node("Identity", "x", "y")]) if through_identity else ("x", [])
    ports = [[helper.make_value_info(key, declared)] for key in ("x", output)]
    path = suite.save(name, model(nodes, *ports, opset=21 if through_identity else 25, ir_version=13))
    for index, value in enumerate(values):
        suite.add(f"{name} {index}", path, {"x": value}, {output: value})


def tensors(suite, rng):
    shapes = [[], [0], [2, 0, 3], [1], [5], [3, 7], [1] * 20 + [3]]
    for name, dtype in T.DataType.items():
        if dtype not in UNSUPPORTED:
            values = [random_tensor(dtype, shape, rng) for shape in shapes]
            echo(suite, name, helper.make_tensor_type_proto(dtype, None), values, through_identity=False)
    text = helper.make_tensor_type_proto(T.STRING, None)
    echo(suite, "texts", text, [strings(TEXTS), strings([b"\0a"], [])], through_identity=True)
    concat = model([node("Concat", "x x", "y", axis=0)], [port("x", T.STRING, ["n"])], [port("y", T.STRING)])
    suite.add("concat texts", suite.save("concat", concat), {"x": strings(TEXTS)}, {"y": strings(TEXTS * 2)})


def sequences(suite, rng):
    for dtype in (T.FLOAT, T.INT64, T.BOOL, T.FLOAT16, T.STRING):
        declared = helper.make_sequence_type_proto(helper.make_tensor_type_proto(dtype, None))
        items = [random_tensor(dtype, shape, rng) for shape in ([2, 3], [], [0], [4])]
        values = [Sequence(items[:length], dtype) for length in (0, 1, 4)]
        for through_identity in (False, True):
            echo(suite, f"sequence-{dtype}-{through_identity}", declared, values, through_identity)
        grow = model(
            [node("SequenceInsert", "s t", "longer")],
            [helper.make_value_info("s", declared), port("t", dtype)],
            [helper.make_value_info("longer", declared)],
        )
        path = suite.save(f"grow-{dtype}", grow)
        suite.add(f"grow {dtype}", path, {"s": values[0], "t": items[0]}, {"longer": values[1]})


def maps(suite):
    keys = {T.INT64: tensor([-4, 2, 1 << 40], np.int64), T.STRING: strings([b"", b"a\0b", b"\xff"])}
    contents = {T.FLOAT: tensor([1.5, -2, 3], np.float32), T.DOUBLE: tensor([1e300, 0, -1.0])}
    for key, key_tensor in keys.items():
        words = list(key_tensor.string_data) or [-4, 2, 1 << 40]
        prefix = "string" if key == T.STRING else "int64"
        more = {T.INT64: tensor([7, 8, 9], np.int64)} if key == T.STRING else {T.STRING: strings(TEXTS[1:4])}
        for dtype, values in {**contents, **more}.items():
            declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(dtype, []))
            flatten = node("DictVectorizer", "x", "y", domain=ML[0][0], **{f"{prefix}_vocabulary": words})
            path = suite.save(
                f"map-{key}-{dtype}",
                model([flatten], [helper.make_value_info("x", declared)], [port("y", dtype)], domains=ML),
            )
            row = TensorProto()
            row.CopyFrom(values)
            row.dims[:] = [1, 3]
            suite.add(f"map {key} to {dtype}", path, {"x": Map(key_tensor, values)}, {"y": row})

        declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(T.FLOAT, []))
        rows = helper.make_value_info("y", helper.make_sequence_type_proto(declared))
        zip_map = node("ZipMap", "x", "y", domain=ML[0][0], **{f"classlabels_{prefix}s": words})
        path = suite.save(f"zip-{key}", model([zip_map], [port("x", shape=["n", 3])], [rows], domains=ML))
        zipped = Sequence([Map(key_tensor, contents[T.FLOAT])] * 2)
        suite.add(f"zip {key}", path, {"x": tensor([[1.5, -2, 3]] * 2, np.float32)}, {"y": zipped})
        suite.add(
            f"zip nothing {key}", path, {"x": tensor(np.zeros((0, 3), np.float32))}, {"y": Sequence([])}
        )
        echo(suite, f"maps-{key}", rows.type, [zipped], through_identity=False)
        echo(suite, f"one-map-{key}", declared, zipped.items[:1], through_identity=False)


def optionals(suite):
    floats = helper.make_tensor_type_proto(T.FLOAT, [2])
    pair = tensor([1, 2], np.float32)
    kinds = {
        "tensor": (floats, pair),
        "sequence": (helper.make_sequence_type_proto(floats), Sequence([pair])),
    }
    for name, (held, value) in kinds.items():
        declared = helper.make_optional_type_proto(held)
        has = model(
            [node("OptionalHasElement", "x", "y")],
            [helper.make_value_info("x", declared)],
            [port("y", T.BOOL)],
        )
        path = suite.save(f"has-{name}", has)
        for given in (value, None):
            suite.add(f"has {name}", path, {"x": given}, {"y": tensor(given is not None)})
        nothing = model([node("Optional", "", "y", type=held)], [], [helper.make_value_info("y", declared)])
        suite.add(f"no {name}", suite.save(f"no-{name}", nothing), {}, {"y": None})
        echo(suite, f"optional-{name}", declared, [value], through_identity=True)


def main(folder):
    suite, rng = Suite(folder), random.Random(1)
    tensors(suite, rng)
    sequences(suite, rng)
    maps(suite)
    optionals(suite)


if __name__ == "__main__":
    main(sys.argv[1])
