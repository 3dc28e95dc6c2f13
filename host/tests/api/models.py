"""Writes the small models that the host's tests run into the folder given."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto as T
from onnx import helper as h
from onnx import numpy_helper

folder = Path(sys.argv[1])
node, tensor, value = h.make_node, h.make_tensor_value_info, h.make_value_info


def constant(name, array, dtype):
    return numpy_helper.from_array(np.array(array, dtype), name)


def build(nodes, inputs, outputs, initializers=(), opset=21):
    graph = h.make_graph(nodes, "test", inputs, outputs, list(initializers))
    return h.make_model(
        graph, ir_version=10, opset_imports=[h.make_opsetid("", opset)], producer_name="tests"
    )


def save(name, *arguments, **options):
    onnx.save(build(*arguments, **options), folder / f"{name}.onnx")


# No operator takes every type, so the input itself is the output.
for code in range(1, 27):
    save(f"echo{code}", [], [tensor("x", code, None)], [tensor("x", code, None)])

floats = h.make_tensor_type_proto(T.FLOAT, None)
optional = h.make_optional_type_proto(floats)
sequence = h.make_sequence_type_proto(floats)
save(
    "optional",
    [node("OptionalHasElement", ["x"], ["has"]), node("Optional", [], ["none"], type=floats)],
    [value("x", optional)],
    [tensor("has", T.BOOL, []), value("none", optional)],
)
save(
    "sequence",
    [node("SequenceInsert", ["s", "x"], ["longer"])],
    [value("s", sequence), value("x", floats)],
    [value("longer", sequence)],
)
vectorizer = build(
    [node("DictVectorizer", ["m"], ["y"], domain="ai.onnx.ml", string_vocabulary=["a", "b", "c"])],
    [value("m", h.make_map_type_proto(T.STRING, h.make_tensor_type_proto(T.FLOAT, [])))],
    [tensor("y", T.FLOAT, [1, 3])],
)
vectorizer.opset_import.append(h.make_opsetid("ai.onnx.ml", 1))
onnx.save(vectorizer, folder / "map.onnx")

arithmetic = build(
    [node("Add", ["a", "b"], ["sum"]), node("Mul", ["a", "b"], ["product"])],
    [tensor("a", T.FLOAT, ["n"]), tensor("b", T.FLOAT, [None])],
    [tensor("sum", T.FLOAT, ["n"]), tensor("product", T.FLOAT, ["n"])],
)
arithmetic.doc_string, arithmetic.domain, arithmetic.model_version = "Adds and multiplies.", "test.ebb", 7
h.set_model_props(arithmetic, {"colour": "grün"})
onnx.save(arithmetic, folder / "arithmetic.onnx")

# The least number divided by -1 raises SIGFPE.
integers = [tensor(name, T.INT64, []) for name in "aby"]
save("divide", [node("Div", ["a", "b"], ["y"])], integers[:2], integers[2:])

names = [f"input_{i}_{'x' * 40}" for i in range(12)]
save("many", [node("Sum", names, ["y"])], [tensor(n, T.FLOAT, []) for n in names], [tensor("y", T.FLOAT, [])])
save(
    "chain",
    [node("Identity", ["x"], ["same"]), node("Neg", ["same"], ["y"])],
    [tensor("x", T.FLOAT, [])],
    [tensor("y", T.FLOAT, [])],
)
save("bool", [node("Identity", ["x"], ["y"])], [tensor("x", T.BOOL, [3])], [tensor("y", T.BOOL, [3])])
save("half", [node("Neg", ["x"], ["y"])], [tensor("x", T.FLOAT16, [2])], [tensor("y", T.FLOAT16, [2])])
save(
    "gather",
    [node("Gather", ["table", "i"], ["y"])],
    [tensor("i", T.INT64, [])],
    [tensor("y", T.FLOAT, [])],
    [constant("table", [10, 20], np.float32)],
)
save(
    "zeros",
    [node("ConstantOfShape", ["shape"], ["y"])],
    [tensor("shape", T.INT64, [1])],
    [tensor("y", T.FLOAT, [None])],
)

# Counts to n, which takes as long as a test wants.
body = h.make_graph(
    [node("Identity", ["go"], ["again"]), node("Add", ["count", "one"], ["next"])],
    "body",
    [tensor("i", T.INT64, []), tensor("go", T.BOOL, []), tensor("count", T.INT64, [])],
    [tensor("again", T.BOOL, []), tensor("next", T.INT64, [])],
)
save(
    "count",
    [node("Loop", ["n", "true", "zero"], ["y"], body=body)],
    [tensor("n", T.INT64, [])],
    [tensor("y", T.INT64, [])],
    [constant("true", True, bool), constant("zero", 0, np.int64), constant("one", 1, np.int64)],
)


def scale(factor):
    """Multiplies a row of 512 by `factor`, through 1 MiB of weights that the runtime does not repack."""
    return build(
        [node("Mul", ["x", "w"], ["rows"]), node("ReduceMax", ["rows", "first"], ["y"])],
        [tensor("x", T.FLOAT, [1, 512])],
        [tensor("y", T.FLOAT, [1, 512])],
        [constant("w", np.eye(512) * factor, np.float32), constant("first", [0], np.int64)],
    )


onnx.save(scale(2), folder / "double.onnx")
onnx.save(scale(3), folder / "triple.onnx")
onnx.save(scale(2), folder / "external.onnx", save_as_external_data=True, location="external.bin")

# The runtime warns of an initializer that nothing uses.
save(
    "unused",
    [node("Neg", ["x"], ["y"])],
    [tensor("x", T.FLOAT, [])],
    [tensor("y", T.FLOAT, [])],
    [constant("spare", 1, np.float32)],
)

# y = x + shift. That is an input with a default of 0, which the adapter makes 10.
save(
    "adaptable",
    [node("Add", ["x", "shift"], ["y"])],
    [tensor("x", T.FLOAT, [1]), tensor("shift", T.FLOAT, [1])],
    [tensor("y", T.FLOAT, [1])],
    [constant("shift", [0], np.float32)],
)
shift = np.array([10], np.float32)
adapter = onnxruntime.AdapterFormat()
adapter.set_parameters({"shift": onnxruntime.OrtValue.ortvalue_from_numpy(shift)})
adapter.export_adapter(str(folder / "ten.onnx_adapter"))

# A state that is as long as there have been runs.
save(
    "append",
    [node("Concat", ["past", "x"], ["present"], axis=0), node("ReduceSum", ["present"], ["total"])],
    [tensor("past", T.FLOAT, ["before"]), tensor("x", T.FLOAT, [1])],
    [tensor("present", T.FLOAT, ["after"]), tensor("total", T.FLOAT, [1])],
)
