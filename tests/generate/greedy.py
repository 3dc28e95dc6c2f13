"""Tiny models that take a great deal of memory, each in another way. Their input `n` says how much, if they can."""

import sys
from itertools import pairwise

import numpy as np
from onnx import TensorProto, helper
from suite import Suite, model, named, node, port, strings, tensor

T = TensorProto
MIB = 1 << 20
MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"


def integers(name, *values):
    return named(name, tensor(values, np.int64))


def text(name, size):
    return named(name, strings([b"x" * size]))


def taking_n(nodes, initializers=(), dtype=T.FLOAT):
    """The answer is the first element of `big`."""
    ending = [node("Flatten", "big", "row", axis=0), node("Gather", "row at", "y", axis=1)]
    inputs, outputs = [port("n", T.INT64, [1])], [port("y", dtype)]
    return model(
        [*nodes, *ending],
        inputs,
        outputs,
        [*initializers, integers("at", 0)],
        domains=[(MICROSOFT, 1), (ML, 3)],
    )


def used_with_n(nodes, initializers, dtype=T.FLOAT):
    """For a constant `w`, which the optimizer cannot drop."""
    inputs, outputs = [port("n", T.INT64, [1])], [port("y", dtype)]
    return model([*nodes, node("Gather", "w n", "y")], inputs, outputs, initializers)


def folded_chain(links, count):
    names = [*(f"a{link}" for link in range(links)), "w"]
    chain = [node("Neg", before, after) for before, after in pairwise(names)]
    return used_with_n([node("ConstantOfShape", "count", "a0"), *chain], [integers("count", count)])


def sparse():
    proto = used_with_n([], [])
    values, indices = named("w", tensor([1], np.float32)), integers("i", 0)
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [200 * MIB]))
    return proto


def doubled_text(times):
    names = [*(f"s{step}" for step in range(times)), "big"]
    doubling = [node("StringConcat", f"{before} {before}", after) for before, after in pairwise(names)]
    return taking_n([node("Tile", "s n", "s0"), *doubling], [text("s", 1)], T.STRING)


def gathered_text(size):
    """Workers share the copying."""
    zeros = node("ConstantOfShape", "n", "zeros", value=tensor([0], np.int64))
    doubling = [
        node("StringConcat", f"s{step} s{step}", f"s{step + 1}") for step in range(size.bit_length() - 11)
    ]
    gather = node("Gather", f"s{len(doubling)} zeros", "big")
    return taking_n([zeros, *doubling, gather], [text("s0", 1024)], T.STRING)


def long_chain(links):
    """Its graph is what takes the memory."""
    names = ["n", *(f"long_name_of_value_{link}" for link in range(links)), "big"]
    nodes = [node("Neg", before, after) for before, after in pairwise(names)]
    return taking_n(nodes, dtype=T.INT64)


def label_table(count):
    """Its load copies strings into a hash table."""
    keys, values = ([f"a rather long {kind} number {i}" for i in range(count)] for kind in ("key", "value"))
    encode = node("LabelEncoder", "key", "big", domain=ML, keys_strings=keys, values_strings=values)
    return taking_n([node("Cast", "n", "key", to=T.STRING), encode], dtype=T.STRING)


def main(folder):
    suite = Suite(folder)
    true = named("true", tensor([[[[True]]]], bool))
    mask = [node("Concat", "ones n", "shape", axis=0), node("Expand", "true shape", "mask")]
    count = [node("Squeeze", "n", "limit"), node("Range", "zero limit one", "count")]
    bounds = [named("zero", tensor(0, np.int64)), named("one", tensor(1, np.int64))]
    models = {
        "folded_chain": folded_chain(200, 2 * MIB),
        "folded_chain_of_small_tensors": folded_chain(8000, 12 << 10),
        "folded_text": used_with_n(
            [node("Tile", "s k", "w")], [text("s", 1000), integers("k", MIB)], T.STRING
        ),
        "sparse": sparse(),
        "nonzero": taking_n(
            [*mask, node("NonZero", "mask", "big")], [true, integers("ones", 1, 1, 1)], T.INT64
        ),
        "tiled_text": taking_n([node("Tile", "s n", "big")], [text("s", 1000)], T.STRING),
        "tiled_long_text": taking_n([node("Tile", "s n", "big")], [text("s", MIB)], T.STRING),
        "expanded_text": taking_n([node("Expand", "s n", "big")], [text("s", 1000)], T.STRING),
        "doubled_text": doubled_text(20),
        "unique": taking_n([*count, node("Unique", "count", "big")], bounds, T.INT64),
        "hashed": taking_n(
            [
                *count,
                node("Cast", "count", "keys", to=T.FLOAT),
                node("Unique", "keys", "big places counts", domain=MICROSOFT),
            ],
            bounds,
        ),
        "long_chain": long_chain(10_000),
        "label_table": label_table(50_000),
        "gathered_text": gathered_text(1024),
        "gathered_huge_text": gathered_text(16 * MIB),
    }
    for name, proto in models.items():
        suite.save(name, proto)


if __name__ == "__main__":
    main(sys.argv[1])
