"""Drives the real sqlite3 shell with the example extension, and watches its memory from outside.

usage: sqlite.py EXTENSION IRIS_MODEL MINILM_MODEL
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

extension, iris, minilm = sys.argv[1:]
shell = subprocess.Popen(
    ["sqlite3", "-batch", "-init", os.devnull],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
)


def ask(command):
    print(command, ".print END", sep="\n", file=shell.stdin, flush=True)
    lines = []
    while (line := shell.stdout.readline()) != "END\n":
        assert line, f"the shell died after {command}: {lines}"
        lines.append(line)
    return "".join(lines).strip()


def measure():
    process = Path(f"/proc/{shell.pid}")
    lines = [line for line in (process / "maps").read_text().splitlines() if not line.endswith("[stack]")]
    ranges = [line.split()[0].split("-") for line in lines]
    rollup = (process / "smaps_rollup").read_text().split()
    return {
        "virtual": sum(int(end, 16) - int(start, 16) for start, end in ranges),
        "anonymous": int(rollup[rollup.index("Anonymous:") + 1]) << 10,
        "mappings": len(lines),
        "threads": len(os.listdir(process / "task")),
        "descriptors": len(os.listdir(process / "fd")),
    }


def expect(command, answer):
    said = ask(command)
    assert said == answer, f"{command}\ngave {said!r}, not {answer!r}"


def expect_error(arguments, words):
    said = ask(f"SELECT ebb_predict({arguments});")
    assert "ebb_predict: " in said and words in said, (
        f"{arguments}\ngave {said!r}, not an error about {words!r}"
    )


def classify():
    expect(f".load '{extension}'", "")
    expect("CREATE TABLE flowers(a, b, c, d);", "")
    expect(
        "INSERT INTO flowers VALUES (6.1, 2.8, 4.7, 1.2), (5.7, 3.8, 1.7, 0.3), ('7.7', 2.6, 6.9, 2.3);", ""
    )
    expect(f"SELECT ebb_predict('{iris}', a, b, c, d) FROM flowers;", "1\n0\n2")


expect("SELECT 1;", "1")
before = measure()
classify()
expect(f"SELECT ebb_predict('{iris}', '[6.1, 2.8, 4.7, 1.2]');", "1")
expect(f"SELECT ebb_predict('{iris}', 1, 2, NULL, 4) IS NULL;", "1")
expect_error(f"'{iris}'", "at least one value")
expect_error(f"'{iris}', 1, 2, 3", "takes 4 numbers, not 3")
expect_error(f"'{iris}', 1, 2, 3, 'four'", "not 'four'")
expect_error(f"'{iris}', '[1, 2'", "malformed JSON")
expect_error("'no-such.onnx', 1", "no-such.onnx")
expect_error(f"'{minilm}', 1", "has 3 inputs")
expect_error(f"'{minilm}', 1.5, 1, 0", "integers")
assert "unsafe use" in ask(f"CREATE VIEW v AS SELECT ebb_predict('{iris}', 1, 2, 3, 4); SELECT * FROM v;")

tokens = {"input_ids": [101, 7592, 102], "attention_mask": [1, 1, 1], "token_type_ids": [0, 0, 0]}
session = onnxruntime.InferenceSession(minilm)
expected = session.run(None, {name: np.array([row]) for name, row in tokens.items()})[0]
arguments = ", ".join(f"'{tokens[port.name]}'" for port in session.get_inputs())
embedding = json.loads(ask(f"SELECT ebb_predict('{minilm}', {arguments});"))
np.testing.assert_allclose(embedding, expected.ravel(), atol=1e-5)
loaded = measure()["anonymous"] - before["anonymous"]
assert loaded > 40 << 20, f"MiniLM took only {loaded} bytes"

expect(".open :memory:", "")  # This closes the connection.
left = {name: value - before[name] for name, value in measure().items()}
print(f"sqlite3: {loaded >> 20} MiB with MiniLM loaded; left after close: {left}")
assert left.pop("anonymous") <= 256 << 10 and all(value <= 0 for value in left.values())

classify()
shell.stdin.close()
assert shell.wait() >= 0, "the shell crashed at exit"
