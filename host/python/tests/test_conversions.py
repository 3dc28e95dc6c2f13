"""Values in and out, against onnxruntime in the same process."""

import tracemalloc
from collections import UserDict

import numpy as np
import onnxruntime
import pytest
from support import DOUBLE, FLOWERS, IRIS, MIB, assert_same, floats, model

import ebb

NUMBERS = {
    **{
        name: name
        for name in [
            "bool",
            "int8",
            "int16",
            "int32",
            "int64",
            "uint8",
            "uint16",
            "uint32",
            "uint64",
            "float16",
        ]
    },
    "float": "float32",
    "double": "float64",
}


def identity(declared):
    return model(f"g ({declared} x) => ({declared} y) {{ y = Identity (x) }}")


def as_on_onnxruntime(source, *feeds, names=None):
    ours, theirs = ebb.InferenceSession(source), onnxruntime.InferenceSession(source)
    for feed in feeds:
        assert_same(ours.run(names, feed), theirs.run(names, feed))


def random_array(random, dtype):
    """Any bits, in any of the layouts that an array can have."""
    shape = random.integers(0 if random.random() < 0.2 else 1, 5, random.integers(5))
    size = int(shape.prod()) * np.dtype(dtype).itemsize
    offset = int(random.integers(2))
    memory = random.integers(2 if dtype == "bool" else 256, size=size + offset, dtype=np.uint8)
    array = memory[offset:].view(dtype).reshape(shape)
    array.flags.writeable = bool(random.integers(2))
    if array.ndim and random.integers(2):
        array = array.transpose(random.permutation(array.ndim))[:: random.choice([-1, 1, 2])]
    return array


@pytest.mark.parametrize("name", NUMBERS)
def test_any_array_of_numbers_comes_back(name):
    random = np.random.default_rng(18)
    session = ebb.InferenceSession(identity(f"{name}[]"))
    for _ in range(100):
        array = random_array(random, NUMBERS[name])
        (copy,) = session.run(None, {"x": array})
        assert_same(copy, array)
        assert copy.flags.owndata and copy.flags.writeable and copy.flags.c_contiguous


def test_lists_take_the_declared_type():
    as_on_onnxruntime(
        identity("float[]"), {"x": [1, 2]}, {"x": []}, {"x": [np.ones(2)]}, {"x": [[True], [0.5]]}
    )
    as_on_onnxruntime(identity("int64[]"), {"x": [[1, 2]]}, {"x": np.ones(2, np.longlong)})


def test_more_is_taken_than_onnxruntime_does():
    session = ebb.InferenceSession(identity("float[]"))
    assert_same(session.run(None, {"x": np.float32(3)}), [np.array(3, np.float32)])
    assert_same(session.run(None, UserDict(x=np.array([1, 2], ">f4"))), [floats(1, 2)])


def test_strings():
    arrays = [
        np.array([["a\0b", "é "], ["", "🌊"]]),
        np.array("alone"),
        np.array([b"a\0b", b"c"]),
        np.array([b"abc"], "V3"),
        np.array(["a\0b", b"ab", 1, None], object),
        np.array(["x", "y", "z"])[::2],
        np.empty((0, 2), object),
        ["a", 3],
    ]
    as_on_onnxruntime(identity("string[]"), *({"x": array} for array in arrays))
    with pytest.raises(UnicodeDecodeError):
        ebb.InferenceSession(identity("string[]")).run(None, {"x": np.array([b"\xff"])})


def test_sequences_and_optionals():
    sequences = [[floats(1), floats(2, 3)], [], [np.ones((2, 4), np.float32).T]]
    as_on_onnxruntime(identity("seq(float[])"), *({"x": sequence} for sequence in sequences))
    as_on_onnxruntime(identity("seq(string[])"), {"x": [np.array(["a", "b"])]})
    as_on_onnxruntime(identity("optional(seq(float[]))"), {"x": [floats(1)]})
    has = model("g (optional(float[]) x) => (bool y) { y = OptionalHasElement (x) }")
    as_on_onnxruntime(has, {}, {"x": None}, {"x": floats(1)})
    as_on_onnxruntime(model("g () => (optional(float[1]) y) { y = Optional <type = float[1]> () }"), {})


def test_maps():
    as_on_onnxruntime(IRIS, FLOWERS)
    to_maps = 'g (float[n,2] x) => (seq(map(string,float)) y) { y = ai.onnx.ml.ZipMap <classlabels_strings = ["é", "a"]> (x) }'
    as_on_onnxruntime(model(to_maps), {"x": np.array([[0.1, 2], [3, 4]], np.float32)})
    for key, vocabulary, given in [
        ("string", 'string_vocabulary = ["a", "b"]', {"b": 0.1, "a": 2}),
        ("int64", "int64_vocabulary = [7, 9]", {np.int64(9): np.float32(1.5)}),
    ]:
        graph = (
            f"g (map({key},float) x) => (float[1,2] y) {{ y = ai.onnx.ml.DictVectorizer <{vocabulary}> (x) }}"
        )
        as_on_onnxruntime(model(graph), {"x": given})


def test_types_that_numpy_lacks():
    def cast(name, code):
        return model(f"g (float[3] x) => ({name}[3] y) {{ y = Cast <to = {code}> (x) }}")

    feed = {"x": floats(1, 2, -3)}
    as_on_onnxruntime(cast("float8e4m3fn", 17), feed)
    session = ebb.InferenceSession(cast("bfloat16", 16))
    with pytest.raises(RuntimeError, match="bfloat16; use run_with_ort_values"):
        session.run(None, feed)
    (value,) = session.run_with_ort_values(None, {"x": ebb.OrtValue.ortvalue_from_numpy(feed["x"])})
    assert (value.data_type(), value.shape(), value.tensor_size_in_bytes()) == ("tensor(bfloat16)", [3], 6)

    back = ebb.InferenceSession(model("g (bfloat16[3] x) => (float[3] y) { y = Cast <to = 1> (x) }"))
    bits = (feed["x"].view(np.uint32) >> 16).astype(np.uint16)
    for given in [value, ebb.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)]:
        assert_same(back.run(None, {"x": given}), [feed["x"]])


def test_outputs_are_chosen_in_any_order_and_more_than_once():
    for names in [
        [],
        ("output_probability", "output_label"),
        ["output_label"] * 2,
        {"output_label": 0}.keys(),
    ]:
        as_on_onnxruntime(IRIS, {**FLOWERS, "unknown": None}, names=names)


def test_an_input_is_not_copied():
    session = ebb.InferenceSession(model("g (float[n] x) => (float y) <int64 i = {0}> { y = Gather (x, i) }"))
    large = np.ones(16 * MIB, np.float32)
    tracemalloc.start()
    for given in [large, ebb.OrtValue.ortvalue_from_numpy(large)]:
        assert session.run(None, {"x": given})[0] == 1
    in_place = tracemalloc.get_traced_memory()[1]
    session.run(None, {"x": large[::2]})
    gathered = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert in_place + session.memory().peak_bytes < MIB and gathered >= 32 * MIB


@pytest.mark.parametrize(
    ("names", "feed", "words"),
    [
        (None, {}, r"Required inputs \(\['x'\]\)"),
        (None, {"x": np.ones(2)}, "float32.*float64"),
        (None, {"x": np.ones((1, 1), np.float32)}, r"float32\[1, 1\]"),
        (None, {"x": floats(1), "q": floats(1)}, 'no input "q"'),
        (None, {"x": floats(1), "q": [1]}, "no input 'q'"),
        (["z"], {"x": floats(1)}, 'no output "z"'),
        (None, {"x": 1.0}, "'x': expected a NumPy array"),
        (None, {"x": [[1], [2, 3]]}, "'x': .*inhomogeneous"),
        (None, {"x": np.ones(1, "datetime64[s]")}, "'x': datetime64"),
        (None, {"x": {"a": 1}}, "'x': .*got dict"),
    ],
)
def test_a_mistake_raises_what_onnxruntime_does_and_the_session_goes_on(names, feed, words):
    with pytest.raises(Exception, match=".") as theirs:
        onnxruntime.InferenceSession(model(DOUBLE)).run(names, feed)
    session = ebb.InferenceSession(model(DOUBLE))
    with pytest.raises(getattr(ebb, theirs.typename, theirs.type), match=words):
        session.run(names, feed)
    assert_same(session.run(None, {"x": floats(2)}), [floats(4)])
