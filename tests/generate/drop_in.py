"""Models for the parts of the runtime's API that only the drop-in reaches."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
from suite import Suite, model, named, node, port, tensor

# Enough for a lean load to move a weight out of the graph.
WIDE = 1 << 16


def main(folder):
    suite = Suite(folder)
    x, y = port("x"), port("y")
    ones = named("w", tensor(np.ones(WIDE), np.float32))
    add_sum = [node("ReduceSum", "w", "sum", keepdims=0), node("Add", "t sum", "y")]
    triple = node("Triple", "x", "t", domain="test.ebb")
    suite.save("wide_custom", model([triple, *add_sum], [x], [y], [ones], domains=[("test.ebb", 1)]))
    alone = node("Triple", "x", "y", domain="test.ebb")
    suite.save("custom", model([alone], [x], [y], domains=[("test.ebb", 1)]))
    scale = [node("Mul", "x w", "y")]
    suite.save("wide", model(scale, [port("x", shape=["n"])], [y], [ones]))
    suite.save("wide_unknown", model([node("NoSuchOperator", "x w", "y")], [x], [y], [ones]))
    # Before IR version 4 a weight is listed among the inputs, and a prepared model forgets that it is a weight.
    negated = [node("Neg", "w", "v"), node("Mul", "x v", "y")]
    suite.save("wide_ir3", model(negated, [x, port("w", shape=[WIDE])], [y], [ones], opset=9, ir_version=3))
    suite.save("wide_external", model(scale, [x], [y], [ones]), save_as_external_data=True, location="w.bin")

    larger = named("larger", tensor(np.ones((2, WIDE)), np.float32))
    mixed = model([node("Mul", "x w", "t"), node("Add", "t larger", "y")], [x], [y], [ones, larger])
    suite.save("mixed", mixed, save_as_external_data=True, location="mixed.bin", size_threshold=6 * WIDE)

    shift = named("shift", tensor([0], np.float32))
    suite.save("lora", model([node("Add", "x shift", "y")], [x, port("shift", shape=[1])], [y], [shift]))
    adapter = ort.AdapterFormat()
    value = np.array([10], np.float32)
    adapter.set_parameters({"shift": ort.OrtValue.ortvalue_from_numpy(value)})
    adapter.export_adapter(str(suite.folder / "lora.onnx_adapter"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
