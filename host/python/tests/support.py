"""What the tests share. It imports neither ebb nor onnxruntime, so that a fresh process can do without either."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = Path(os.environ["EBB_FIXTURES"])
IRIS = ROOT / "host/cli/assets/iris.onnx"
MINILM = FIXTURES / "models/minilm.onnx"
FLOWERS = {"input": np.array([[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]], np.float32)}
IDS = np.arange(1000, 1016)[None]
SENTENCE = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": np.zeros_like(IDS)}
MIB = 1 << 20

DOUBLE = "g (float[n] x) => (float[n] y) { y = Add (x, x) }"
# It takes about a microsecond a step.
COUNTER = """g (int64 steps) => (int64 total) <int64 zero = {0}, bool yes = {1}> {
    total = Loop (steps, yes, zero) <body = step (int64 i, bool go, int64 sum) => (bool go_on, int64 next) {
        go_on = Identity (go)
        next = Add (sum, i)
    }>
}"""
FOREVER = {"steps": np.array(1 << 62)}
FOUR_STEPS = {"steps": np.array(4)}
FILL = "g (int64[1] size) => (float[n] y) { y = ConstantOfShape (size) }"


def proto(graph, header=""):
    import onnx.parser

    opsets = '"" : 21, "ai.onnx.ml" : 3'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]{header}>{graph}")


def model(graph, header=""):
    return proto(graph, header).SerializeToString()


def floats(*values):
    return np.array(values, np.float32)


def labels(session):
    return session.run(["output_label"], FLOWERS)[0].tolist()


def assert_same(ours, theirs):
    """The same types, and for numbers the same bits."""
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert (
            ours.tolist() == theirs.tolist() if ours.dtype.hasobject else ours.tobytes() == theirs.tobytes()
        )
    else:
        assert repr(ours) == repr(theirs)


def status(key):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * (1024 if line.endswith("kB") else 1)


def is_mapped(name):
    return name in Path("/proc/self/maps").read_text()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def command_for(function, *arguments):
    """The command line of a fresh interpreter that calls a module's function."""
    call = f"inspect.unwrap({function.__module__}.{function.__name__})(*{arguments!r})"
    return [sys.executable, "-X", "faulthandler", "-c", f"import inspect, {function.__module__}; {call}"]


def output_of(function, *arguments):
    """Calls it in a fresh process, which must succeed."""
    done = subprocess.run(
        command_for(function, *arguments), capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def in_fresh_process(test):
    """The test must also print nothing. Its arguments get there by their `repr`."""

    @functools.wraps(test)
    def start(**arguments):
        values = [str(value) if isinstance(value, Path) else value for value in arguments.values()]
        assert output_of(test, *values) == ""

    return start
