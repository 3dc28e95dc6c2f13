"""Writes models and input files with NumPy's and ONNX's own writers, into the current folder."""

import json
import sys
import zipfile

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

iris, minilm = sys.argv[1:]


def save_model(name, nodes, inputs, outputs, initializers=()):
    graph = helper.make_graph(nodes, name, inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    helper.set_model_props(model, {"licence": "free\x1b[2J"})
    onnx.save(model, f"{name}.onnx")


def identity(name, **types):
    nodes = [helper.make_node("Identity", [port], [f"{port}_out"]) for port in types]
    ports = [
        [helper.make_value_info(port + end, kind) for port, kind in types.items()] for end in ["", "_out"]
    ]
    save_model(name, nodes, *ports)


tensor = helper.make_tensor_type_proto
cube = np.arange(24).reshape(2, 3, 4)
identity("cube", x=tensor(TensorProto.FLOAT, ["n", 3, 4]))
np.save("cube.npy", cube.astype("<f4"))
np.save("cube-big-endian.npy", cube.astype(">f8"))
np.save("cube-fortran.npy", np.asfortranarray(cube.astype(">i2")))
np.save("cube-half.npy", cube.astype("f2"))
with open("cube-version-3.npy", "wb") as file:
    np.lib.format.write_array(file, cube.astype("c8"), version=(3, 0))
np.savez("cube.npz", cube)
np.savez_compressed("cube-named.npz", labels=np.zeros(2), x=cube)
onnx.save_tensor(numpy_helper.from_array(cube.astype("f4")), "cube.pb")
for kind in ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT64", "UINT32"]:
    values = helper.make_tensor("x", getattr(TensorProto, kind), cube.shape, cube.flatten().tolist())
    onnx.save_tensor(values, f"cube-{kind}.pb")
np.savetxt("cube.csv", cube.reshape(2, 12), delimiter=",", header="two samples")
with open("cube.json", "w") as file:
    json.dump({"x": cube.tolist()}, file)
with open("cube.jsonl", "w") as file:
    file.writelines(f"{sample.tolist()}\n" for sample in cube)
np.save("objects.npy", np.array([{}]))

identity("pair", count=tensor(TensorProto.INT64, ["n", 1]), word=tensor(TensorProto.STRING, ["n"]))
np.savez("pair.npz", count=np.array([[1.0], [2.0]]), word=np.array(["größe", "007"], ">U8"))

# The least number divided by -1 raises SIGFPE.
integers = [helper.make_tensor_value_info(name, TensorProto.INT64, ["n"]) for name in "aby"]
save_model("divide", [helper.make_node("Div", ["a", "b"], ["y"])], integers[:2], integers[2:])

floats = helper.make_sequence_type_proto(tensor(TensorProto.FLOAT, None))
identity("sequence", x=floats)
with open("sequence.pb", "wb") as file:
    file.write(numpy_helper.from_list([np.ones(1), np.zeros(2)], "x").SerializeToString())
save_model(
    "optional",
    [helper.make_node("OptionalHasElement", ["x"], ["has"])],
    [helper.make_value_info("x", helper.make_optional_type_proto(tensor(TensorProto.FLOAT, [1])))],
    [helper.make_tensor_value_info("has", TensorProto.BOOL, [])],
)
any_floats = helper.make_optional_type_proto(tensor(TensorProto.FLOAT, None))
identity("optional-scalar", x=helper.make_optional_type_proto(tensor(TensorProto.FLOAT, [])))
identity("optional-any", x=any_floats)
identity("optional-sequence", x=helper.make_optional_type_proto(floats))
# ONNX's proto3 form packs the sizes: field 1, of one byte.
PACKED_DIMS = b"\x0a\x01"
for name, message in {
    "scalar": numpy_helper.from_array(np.array(7, "f4"), "x").SerializeToString(),
    "scalar-FLOAT": helper.make_tensor("", TensorProto.FLOAT, [], [7]).SerializeToString(),
    "scalar-INT8": helper.make_tensor("", TensorProto.INT8, [], [7]).SerializeToString(),
    "scalar-DOUBLE": helper.make_tensor("", TensorProto.DOUBLE, [], [7]).SerializeToString(),
    "packed": PACKED_DIMS + b"\x01" + numpy_helper.from_array(np.array(7, "f4")).SerializeToString(),
    "packed-empty": PACKED_DIMS + b"\x00" + TensorProto(data_type=TensorProto.FLOAT).SerializeToString(),
    "some": numpy_helper.from_optional(np.array([7], "f4"), "x").SerializeToString(),
    "none": numpy_helper.from_optional(None, "x").SerializeToString(),
    "some-sequence": numpy_helper.from_optional([np.ones(1)], "x").SerializeToString(),
    "empty-sequence": numpy_helper.from_list([], "x").SerializeToString(),
}.items():
    with open(f"{name}.pb", "wb") as file:
        file.write(message)
vectorizer = helper.make_graph(
    [helper.make_node("DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", string_vocabulary=["a", "x"])],
    "map",
    [
        helper.make_value_info(
            "x", helper.make_map_type_proto(TensorProto.STRING, tensor(TensorProto.FLOAT, []))
        )
    ],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 2])],
)
onnx.save(
    helper.make_model(vectorizer, opset_imports=[helper.make_opsetid("ai.onnx.ml", 1)], ir_version=10),
    "map.onnx",
)

column = tensor(TensorProto.FLOAT, ["n", 1])
identity("loan", age=column, net_income=column)
for kind in ["FLOAT", "INT64"]:
    save_model(
        f"size-{kind}",
        [helper.make_node("Size", ["x"], ["size"])],
        [helper.make_tensor_value_info("x", getattr(TensorProto, kind), None)],
        [helper.make_tensor_value_info("size", TensorProto.INT64, [])],
    )
# Its operator refuses the attribute only when the session is made.
save_model(
    "bad-attribute",
    [helper.make_node("Mod", ["x", "x"], ["y"], fmod=7)],
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])],
)

weights = np.arange(256 * 256, dtype="f4").reshape(256, 256) % 7
save_model(
    "dense",
    [helper.make_node("MatMul", ["x", "w"], ["y"])],
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 256])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 256])],
    [numpy_helper.from_array(weights, "w")],
)
np.save("dense.npy", np.ones(256))
with open("dense.json", "w") as file:
    json.dump([weights.sum(axis=0).tolist()], file)
with zipfile.ZipFile("app.zip", "w") as archive:
    archive.write(iris, "packed.onnx", zipfile.ZIP_DEFLATED)
    archive.write("dense.onnx", "assets/dense.onnx")

ids = np.array([[101, 7592, 2088, 102]])
sentence = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
np.savez("sentence.npz", **{name: array.astype("i4") for name, array in sentence.items()})
np.save("embedding.npy", onnxruntime.InferenceSession(minilm).run(None, sentence)[0])
