"""Models for scripts/test-large: one with over 2 GiB of weights, and some with many tensors."""

import sys

import numpy as np
from onnx import TensorProto
from suite import Suite, model, named, node, port, tensor

WIDTH = 1024
ROWS = 600_000


def over_2_gib(suite):
    """y is the rows `i` of w, plus b. Row r of w is all r, and b, which lies past 4 GiB, is all 0.5."""
    far = 5 << 30
    with open(suite.folder / "huge.bin", "wb") as data:
        for first in range(0, ROWS, 10_000):
            np.arange(first, first + 10_000, dtype=np.float32).repeat(WIDTH).tofile(data)
        data.seek(far)
        np.full(WIDTH, 0.5, np.float32).tofile(data)
    weights = []
    for name, dims, offset in (("w", [ROWS, WIDTH], 0), ("b", [1, WIDTH], far)):
        weight = TensorProto(
            name=name, data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL
        )
        for key, value in {"location": "huge.bin", "offset": offset, "length": 4 * dims[0] * WIDTH}.items():
            weight.external_data.add(key=key, value=str(value))
        weights.append(weight)
    nodes = [node("Gather", "w i", "rows"), node("Add", "rows b", "y")]
    suite.save("huge", model(nodes, [port("i", TensorProto.INT64)], [port("y")], weights))


def many_tensors(suite, count):
    """y is x plus `count` different tensors of 64 KiB, which come to `count`."""
    signed = [(i // 2 + 2) * (-1) ** i + 1 for i in range(count)]
    weights = [
        named(f"w{i}", tensor(np.full(16 * WIDTH, value), np.float32)) for i, value in enumerate(signed)
    ]
    total = node("Sum", " ".join(["x"] + [weight.name for weight in weights]), "y")
    suite.save(f"many{count}", model([total], [port("x")], [port("y")], weights))


def ten_times_the_tensors(suite):
    for count in (2, 1_000, 10_000):
        many_tensors(suite, count)


def main(folder, case):
    writers = {"over_2_gib": over_2_gib, "ten_times_the_tensors": ten_times_the_tensors}
    writers[case](Suite(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
