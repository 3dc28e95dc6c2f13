"""A Python peer's process in one round. It has the arguments and the protocol of runner.c."""

import importlib
import sys
from pathlib import Path
from time import perf_counter

# Every mode does the same.
arguments = [pair.split("=", 1) for pair in sys.argv[2:]]
asked = dict(arguments)
sys.path[0] = asked["site"]


def read_inputs():
    import numpy as np

    feed = {}
    for text in (value for key, value in arguments if key == "input"):
        code, shape, name, path = text.split(":", 3)
        array = np.frombuffer(Path(path).read_bytes(), {"1": np.float32, "7": np.int64}[code])
        feed[name] = array.reshape([int(size) for size in shape.split("x")])
    return feed


def open_session():
    package = importlib.import_module(asked["package"])
    options = package.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = int(asked["threads"])
    return package.InferenceSession(asked["model"], options)


def median_time(seconds):
    samples = []
    end = perf_counter() + seconds
    while not samples or perf_counter() < end:
        start = perf_counter()
        session.run(names, feed)
        samples.append(perf_counter() - start)
    return sorted(samples)[len(samples) // 2]


names = None if "outputs" in asked else [asked["output"]]
before_numpy = perf_counter()
feed = read_inputs()
before_package = perf_counter()
session = open_session()
answer = session.run(names, feed)[0]
answered = perf_counter()
session.run(names, feed)
figures = {
    "answer_seconds": answered - before_package,
    "with_numpy_seconds": answered - before_numpy,
    "checksum": abs(answer).sum(),
}
print(*(f"{name}={value}" for name, value in figures.items()), flush=True)
for line in sys.stdin:
    print(f"seconds={median_time(float(line))}", flush=True)
