"""Models that are hard to save, or to trust once saved. Each takes an `x` of 1 by WIDTH, and gives a `y`."""

import sys

import numpy as np
from onnx import TensorProto, helper
from suite import Suite, model, named, node, port, strings, tensor

T = TensorProto
WIDTH = 512


def weight(name, value):
    return named(name, tensor(np.full((WIDTH, WIDTH), value), np.float32))


def on_x(nodes, initializers=(), **options):
    return model(nodes, [port("x", shape=[1, WIDTH])], [port("y")], initializers, **options)


def product(value):
    return on_x([node("MatMul", "x w", "y")], [weight("w", value)])


def branch(nodes, initializers=()):
    return helper.make_graph(nodes, "branch", [], [port(nodes[-1].output[0])], list(initializers))


def choice(output, first):
    other = branch([node("Neg", "x", f"not_{output}")])
    return node("If", "positive", output, then_branch=first, else_branch=other)


def hard_to_save():
    """Each answers 3 * WIDTH."""
    sign = [node("ReduceSum", "x", "sum", keepdims=0), node("Greater", "sum zero", "positive")]
    zero = [named("zero", tensor(0, np.float32))]
    weighted = branch([node("MatMul", "x w", "a")], [weight("w", 3)])
    yield "if", on_x([*sign, choice("y", weighted)], zero)
    yield "nested_if", on_x([*sign, choice("y", branch([choice("b", weighted)]))], zero)

    row, out = port("row", shape=[WIDTH]), port("out", shape=[WIDTH])
    body = helper.make_graph([node("MatMul", "row w", "out")], "body", [row], [out], [weight("w", 3)])
    yield "scan", on_x([node("Scan", "x", "y", body=body, num_scan_inputs=1)])

    words = named("words", strings([str(3 * i).encode() for i in range(2 * WIDTH)]))
    index = [node("ReduceSum", "x", "sum"), node("Cast", "sum", "i", to=T.INT64)]
    yield (
        "strings",
        on_x([*index, node("Gather", "words i", "word"), node("Cast", "word", "y", to=T.FLOAT)], [words]),
    )

    sparse = on_x([node("MatMul", "x w", "y")])
    values = named("w", tensor([3] * WIDTH, np.float32))
    first_column = named("i", tensor(np.arange(WIDTH) * WIDTH, np.int64))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, first_column, [WIDTH, WIDTH]))
    yield "sparse", sparse


def with_bias(nodes, initializers=()):
    """Adds the `bias` that `nodes` make to a product whose weight comes through the optimizer."""
    rest = [node("MatMul", "x w", "h"), node("Max", "h bias", "y")]
    return on_x([*nodes, *rest], [weight("w", 0), *initializers])


def hard_to_trust():
    number = named("number", tensor([1.25], np.float32))
    read = node("Cast", "text", "bias", to=T.FLOAT)
    yield "text_weight", with_bias([read], [named("text", strings([b"1.25"]))])
    yield "text_constant", with_bias([node("Constant", "", "text", value_strings=["1.25"]), read])
    yield "text_made", with_bias([node("Cast", "number", "text", to=T.STRING), read], [number])
    yield "number_cast", with_bias([node("Cast", "number", "bias", to=T.FLOAT)], [number])
    yield "hard_swish", with_bias([node("HardSwish", "x", "bias")])
    yield "one_name_twice", with_bias([node("Neg", "number", "bias")], [number, number])
    yield "all_folded", on_x([node("Neg", "v", "w"), node("MatMul", "x w", "y")], [weight("v", 1)])


def main(folder):
    suite = Suite(folder)
    for name, proto in [*hard_to_save(), *hard_to_trust()]:
        suite.save(name, proto)
    suite.save("if_external", dict(hard_to_save())["if"], save_as_external_data=True, location="if.bin")
    reshape = [node("MatMul", "x w", "h"), node("Reshape", "h shape", "y")]
    reshaped = on_x(reshape, [weight("w", 1), named("shape", tensor([WIDTH, 1], np.int64))])
    suite.save("reshaped/model", reshaped, save_as_external_data=True, location="data.bin")
    for value in (1, 2):
        suite.save(f"times{value}", product(value))
        suite.save(f"external{value}/model", product(value), save_as_external_data=True, location="data.bin")


if __name__ == "__main__":
    main(sys.argv[1])
