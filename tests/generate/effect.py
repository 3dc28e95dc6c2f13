"""The model of the LV2 example, a signal, and what ONNX Runtime makes of the whole signal in one run."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
from suite import model, named, node, port, tensor

STATE_SIZE, SAMPLES = 32, 8192


def recurrent():
    random = np.random.default_rng(1)
    shapes = {"w": (1, 3 * STATE_SIZE, 1), "r": (1, 3 * STATE_SIZE, STATE_SIZE), "mix": (STATE_SIZE,)}
    weights = [
        named(name, tensor(random.normal(0, 0.2, shape), np.float32)) for name, shape in shapes.items()
    ]
    weights += [
        named("steps", tensor([-1, 1, 1], np.int64)),
        named("rows", tensor([-1, STATE_SIZE], np.int64)),
    ]
    gru = node("GRU", "sequence w r", "states next_state", hidden_size=STATE_SIZE)
    gru.input.extend(["", "", "state"])
    nodes = [node("Reshape", "audio steps", "sequence"), gru]
    nodes += [node("Reshape", "states rows", "flat"), node("MatMul", "flat mix", "processed")]
    audio, state = ["samples"], [1, 1, STATE_SIZE]
    inputs = [port("audio", shape=audio), port("state", shape=state)]
    return model(nodes, inputs, [port("processed", shape=audio), port("next_state", shape=state)], weights)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(recurrent().SerializeToString())
    signal = np.sin(np.arange(SAMPLES, dtype=np.float32) ** 2 / 50_000)
    inputs = {"audio": signal, "state": np.zeros((1, 1, STATE_SIZE), np.float32)}
    signal.tofile(folder / "signal.f32")
    ort.InferenceSession(folder / "model.onnx").run(["processed"], inputs)[0].tofile(folder / "expected.f32")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
