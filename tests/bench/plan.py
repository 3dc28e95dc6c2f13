"""What the benchmark measures: the models with their inputs, the peers, and the tables with their targets."""

from dataclasses import dataclass, field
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
EACH_MODEL = [IRIS, MINILM[0], MINILM_Q[0], PIPER, KOKORO, RESNET]


@dataclass(frozen=True)
class Peer:
    """A way to run a model: a program and its options."""

    program: str
    options: tuple[str, ...] = ()
    is_ebb: bool = False


PEERS = {
    "ebb": Peer("ebb", is_ebb=True),
    "ebb-map": Peer("ebb", ("weights=map",), is_ebb=True),
    "ebb-prepared": Peer("ebb", ("weights=map",), is_ebb=True),
    "ebb-rust": Peer("rust", ("host=ebb",), is_ebb=True),
    "plain": Peer("plain"),
    "jemalloc": Peer("plain"),
    "process": Peer("plain"),
    "ort": Peer("rust", ("host=ort",)),
}


@dataclass(frozen=True)
class Table:
    """One figure of the runner's, with a row for each case and each of Ebb's peers."""

    title: str
    figure: str
    # The bound on the ratio to plain, by peer and model.
    targets: dict[tuple[str, str], float] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """Tables that are filled from the same processes."""

    mode: str
    cases: list[Case]
    peers: list[str]
    tables: list[Table]
    seconds: float = 0.5


def bound(peer: str, limit: float, *models: str) -> dict[tuple[str, str], float]:
    return {(peer, model): limit for model in models or [case.model for case in EACH_MODEL]}


SPEECH_AND_TEXT = ("minilm", "kokoro", "piper")
LOADS = ["ebb", "ebb-map", "ebb-prepared", "plain", "jemalloc"]
RUNS = ["ebb", "plain", "jemalloc"]
SECTIONS = {
    "ready": Section(
        "ready",
        EACH_MODEL,
        LOADS,
        [
            Table(
                "From dlopen to model ready",
                "seconds",
                bound("ebb-map", 0.4, "minilm", "kokoro") | bound("ebb-prepared", 0.2, *SPEECH_AND_TEXT),
            )
        ],
    ),
    "memory": Section(
        "ready",
        EACH_MODEL,
        LOADS,
        [
            Table("Peak RSS during the load", "peak_bytes", bound("ebb", 1.0) | bound("ebb", 0.85, "minilm")),
            Table(
                "Anonymous memory after the load",
                "anonymous_bytes",
                bound("ebb-map", 0.5, *SPEECH_AND_TEXT) | bound("ebb-prepared", 0.2, "minilm", "kokoro"),
            ),
        ],
    ),
    "steady": Section(
        "steady",
        [*MINILM, *MINILM_Q, PIPER, KOKORO, RESNET],
        RUNS,
        [Table("Steady run time", "seconds", bound("ebb", 1.0))],
        seconds=0.4,
    ),
    "tiny": Section(
        "steady",
        [IRIS, IRIS_BUFFER],
        ["ebb", "ebb-rust", "plain", "jemalloc", "ort"],
        [Table("One tiny call", "seconds", bound("ebb", 1.15) | bound("ebb-rust", 1.15))],
        seconds=0.25,
    ),
    "concurrent": Section(
        "concurrent",
        [IRIS, MINILM[0], MINILM_Q[1]],
        RUNS,
        [Table("Throughput of concurrent callers", "runs_per_second", bound("ebb", 1.0))],
    ),
    "cycle": Section(
        "cycle",
        [IRIS, MINILM[0]],
        ["ebb", "ebb-prepared", "plain", "jemalloc", "process"],
        [
            Table(
                "Load, run and unload: a process's first cycle", "first_seconds", bound("ebb", 1.0, "iris")
            ),
            Table("Load, run and unload: later cycles", "seconds", bound("ebb", 1.0, "iris")),
        ],
        seconds=0.25,
    ),
    "idle": Section(
        "paced",
        [IRIS],
        RUNS,
        [Table("CPU at 20 runs a second", "core_share", bound("ebb", 0.02))],
        seconds=1.0,
    ),
}
