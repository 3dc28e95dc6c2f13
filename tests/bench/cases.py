"""The models that the benchmark runs, with their inputs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True, eq=False)
class Case:
    """A model with one set of inputs."""

    model: str
    size: str
    inputs: dict[str, np.ndarray]
    output: str
    options: tuple[str, ...] = ()

    def name(self) -> str:
        return f"{self.model} {self.size}".strip()

    def path(self, fixtures: Path) -> Path:
        elsewhere = {
            "iris": ROOT / "host/cli/assets/iris.onnx",
            "resnet50": Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx",
        }
        return elsewhere.get(self.model, fixtures / f"models/{self.model}.onnx")


def sentences(model: str, batch: int, length: int) -> Case:
    ids = np.random.default_rng(1).integers(1000, 20000, (batch, length))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return Case(model, f"{batch}x{length}", inputs, "last_hidden_state")


FLOWER = {"input": np.array([[6.1, 2.8, 4.7, 1.2]], np.float32)}
IRIS = Case("iris", "", FLOWER, "output_label")
IRIS_BUFFER = Case("iris", "into the caller's buffer", FLOWER, "output_label", ("buffer=7:1",))
IRIS_MAPS = Case("iris", "", FLOWER, "output_label", ("outputs=all",))
MINILM, MINILM_Q = (
    [sentences(model, *size) for size in [(1, 16), (1, 128), (32, 128)]] for model in ["minilm", "minilm_q"]
)
# With no noise, Piper's speech has the same length in every run.
PIPER = Case(
    "piper",
    "",
    {
        "input": np.arange(14, 46)[None],
        "input_lengths": np.array([32]),
        "scales": np.array([0, 1, 0], np.float32),
    },
    "output",
)
KOKORO = Case(
    "kokoro",
    "",
    {
        "input_ids": np.array([[0, 50, 83, 54, 156, 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    },
    "waveform",
)
RESNET = Case(
    "resnet50",
    "",
    {"gpu_0/data_0": np.random.default_rng(1).random((1, 3, 224, 224), np.float32)},
    "gpu_0/softmax_1",
)
IRIS_BOUND = Case("iris", "bound", FLOWER, "output_label", ("buffer=7:1", "bind=yes"))
IRIS_SUBMITTED = Case("iris", "", FLOWER, "output_label", ("buffer=7:1", "bind=background"))
MINILM_Q_SUBMITTED = replace(MINILM_Q[0], options=("buffer=1:1x16x384", "bind=background"))
# Each run adds the token at position 4,000 to caches that are full up to there. The sizes are those of
# tests/generate/decoder.py --large.
CACHES = [f"{layer}.{part}" for layer in range(30) for part in ("key", "value")]
DECODER = Case(
    "decoder",
    "",
    {"input_ids": np.array([[1000]]), "attention_mask": np.ones((1, 4001), np.int64)},
    "logits",
    (
        "buffer=1:1x1x49152",
        "bind=yes",
        *(f"state=1:1x3x4096x64:past_key_values.{c}:present.{c}" for c in CACHES),
    ),
)
# Its model reads one element, so any more time than a tiny call's is spent on moving the input.
PEEK = Case("peek", "25 MB", {"x": np.ones(25_000_000 // 4, np.float32)}, "y")
PEEK_IN_REGION = replace(PEEK, size="25 MB in a region", options=("regions=yes",))
EACH_MODEL = [IRIS, MINILM[0], MINILM_Q[0], PIPER, KOKORO, RESNET]
