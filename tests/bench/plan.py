"""What the benchmark measures: the peers, the sections, and the tables with their targets."""

import os
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from cases import (
    DECODER,
    EACH_MODEL,
    IRIS,
    IRIS_BOUND,
    IRIS_BUFFER,
    IRIS_MAPS,
    IRIS_SUBMITTED,
    KOKORO,
    MINILM,
    MINILM_Q,
    MINILM_Q_SUBMITTED,
    PEEK,
    PEEK_IN_REGION,
    PIPER,
    RESNET,
    Case,
)


@dataclass(frozen=True)
class Peer:
    """A way to run a model."""

    name: str
    # The source that runs it: ebb.c, plain.c, rust/ or runner.py.
    backend: str
    options: tuple[str, ...] = ()
    is_ebb: bool = False
    prepared: bool = False
    # Whether it opens the drop-in in place of the runtime.
    is_drop_in: bool = False
    # The library to preload, by its name for the linker.
    preload: str | None = None
    # The runner's mode in place of the section's.
    mode: str | None = None
    # The plugin in place of $EBB_PLUGIN.
    plugin: Path | None = None


PEERS = {
    peer.name: peer
    for peer in [
        Peer("ebb", "ebb", is_ebb=True),
        Peer("ebb-map", "ebb", ("weights=map",), is_ebb=True),
        Peer("ebb-prepared", "ebb", ("weights=map",), is_ebb=True, prepared=True),
        Peer("ebb-snapshot", "ebb", ("snapshot=yes",), is_ebb=True, prepared=True),
        Peer("ebb-shared", "ebb", ("share=bench",), is_ebb=True),
        Peer("ebb-rust", "rust", ("host=ebb",), is_ebb=True),
        Peer("drop-in", "plain", is_ebb=True, is_drop_in=True),
        Peer("ebb-isolated", "ebb", ("isolate=yes",), is_ebb=True),
        # The same as "ebb", in the part of a reference.
        Peer("in-process", "ebb"),
        Peer("plain", "plain"),
        Peer("jemalloc", "plain", preload="jemalloc"),
        Peer("process", "plain", mode="process"),
        Peer("ort", "rust", ("host=ort",)),
        Peer("ebb-python", "python", ("package=ebb",), is_ebb=True),
        Peer("onnxruntime", "python", ("package=onnxruntime",)),
    ]
}


@dataclass(frozen=True)
class Method:
    """How one round is played."""

    # A mode of runner.c, or of counter.c if `counted`.
    mode: str
    # The least time for which each process takes turns. With none, it only starts.
    seconds: float = 0.0
    # How many turns that time is cut into.
    turns: int = 10
    # Whether starting, or what follows at once, is measured. The processes then start one after another.
    timed_start: bool = False
    # Whether all peers call from the same core. A virtual machine's cores can differ in speed for seconds.
    same_core: bool = False
    # Whether a run has one thread, whatever --threads says.
    one_thread: bool = False
    # Whether the runner takes its files out of the page cache. It gets copies, so that no other method suffers.
    is_cold: bool = False
    # In how many rounds instructions are counted. With none, the rounds are timed and scheduled.
    counted_rounds: int = 0

    @property
    def counted(self) -> bool:
        return self.counted_rounds > 0


class Unit(Enum):
    SECONDS = "seconds"
    BYTES = "bytes"
    INSTRUCTIONS = "instructions"
    # The only one of which more is better.
    RUNS_PER_SECOND = "runs a second"
    CORE_SHARE = "share of a core"
    NUMBER = "a plain number"


@dataclass(frozen=True, eq=False)
class Table:
    """One figure of the runner's, with a row for each case and each of Ebb's peers."""

    title: str
    method: Method
    cases: list[Case]
    figure: str
    unit: Unit
    # By peer and model.
    targets: dict[tuple[str, str], float] = field(default_factory=dict)
    # Whether the figure depends on the inputs, so that the rows name them.
    runs_model: bool = True
    # Whether a target bounds the figure itself, and not its ratio to plain.
    is_absolute: bool = False
    # What the figure may be above the reference's. A target then bounds its ratio to the sum of the two.
    allowance: float = 0.0


@dataclass(frozen=True)
class Section:
    """What --section selects, with the peers that it has unless --peer names others."""

    peers: list[str]
    tables: list[Table]
    # Whether --peer cannot bring in others.
    only_its_peers: bool = False
    # The peer that targets are ratios to.
    reference: str = "plain"


def bound(peer: str, limit: float, *models: str) -> dict[tuple[str, str], float]:
    return {(peer, model): limit for model in models or [case.model for case in EACH_MODEL]}


SPEECH_AND_TEXT = ("minilm", "kokoro", "piper")
LOAD = Method("ready", timed_start=True)
CYCLES = Method("cycle", seconds=0.1, timed_start=True)

READY = Table(
    "From dlopen to model ready",
    LOAD,
    EACH_MODEL,
    "seconds",
    Unit.SECONDS,
    bound("ebb-map", 0.4, "minilm", "kokoro")
    | bound("ebb-prepared", 0.2, *SPEECH_AND_TEXT)
    | bound("drop-in", 0.5, "minilm"),
    runs_model=False,
)
PEAK = Table(
    "Peak RSS during the load",
    LOAD,
    EACH_MODEL,
    "peak_bytes",
    Unit.BYTES,
    bound("ebb", 1.0) | bound("ebb", 0.85, "minilm"),
    runs_model=False,
)
ANONYMOUS = Table(
    "Anonymous memory after the load",
    LOAD,
    EACH_MODEL,
    "anonymous_bytes",
    Unit.BYTES,
    bound("ebb-map", 0.5, *SPEECH_AND_TEXT) | bound("ebb-prepared", 0.2, "minilm", "kokoro"),
    runs_model=False,
)
STEADY = Table(
    "Steady run time",
    Method("steady", seconds=0.3),
    [*MINILM, *MINILM_Q, PIPER, KOKORO, RESNET],
    "seconds",
    Unit.SECONDS,
    bound("ebb", 1.0) | bound("drop-in", 1.0),
)
TINY = Table(
    "One tiny call",
    Method("steady", seconds=0.06, turns=20, same_core=True),
    [IRIS, IRIS_BUFFER],
    "seconds",
    Unit.SECONDS,
    bound("ebb", 1.15) | bound("ebb-rust", 1.15) | bound("drop-in", 1.25),
)
CALL_INSTRUCTIONS = Table(
    "Instructions of one tiny call",
    # Now and then a process needs about 1% more for every call.
    # A worker that waits for work spins, for a number of instructions that depends on timing.
    Method("run", one_thread=True, counted_rounds=3),
    [IRIS],
    "instructions",
    Unit.INSTRUCTIONS,
)
LOAD_INSTRUCTIONS = Table(
    "Instructions from dlopen to model ready",
    Method("ready", one_thread=True, counted_rounds=1),
    [IRIS],
    "instructions",
    Unit.INSTRUCTIONS,
    runs_model=False,
)
CONCURRENT = Table(
    "Throughput of concurrent callers",
    Method("concurrent", seconds=0.4, turns=4),
    [IRIS, MINILM[0], MINILM_Q[1]],
    "runs_per_second",
    Unit.RUNS_PER_SECOND,
    bound("ebb", 1.0),
)
FIRST_CYCLE = Table(
    "Load, run and unload: a process's first cycle",
    CYCLES,
    [IRIS, MINILM[0]],
    "first_seconds",
    Unit.SECONDS,
    bound("ebb", 1.0, "iris"),
)
LATER_CYCLES = Table(
    "Load, run and unload: later cycles",
    CYCLES,
    [IRIS, MINILM[0]],
    "seconds",
    Unit.SECONDS,
    bound("ebb", 1.0, "iris"),
)
IDLE = Table(
    "CPU at 20 runs a second",
    Method("paced", seconds=1.0, turns=1, timed_start=True),
    [IRIS],
    "core_share",
    Unit.CORE_SHARE,
    bound("ebb", 0.02),
    is_absolute=True,
)

POOLED = Table("Steady run time on a pool", STEADY.method, [*MINILM[:2], RESNET], "seconds", Unit.SECONDS)
BOUND = Table(
    "One tiny call, against IoBinding", TINY.method, [IRIS_BOUND], "seconds", Unit.SECONDS, bound("ebb", 1.0)
)
HAND_OVER = Table(
    "The 99.9th percentile of submit, and of plain's blocking run",
    Method("hand-over", seconds=0.2, turns=1),
    [IRIS_SUBMITTED, MINILM_Q_SUBMITTED],
    "seconds",
    Unit.SECONDS,
)

INSTANCES = Method("instances", timed_start=True)
INSTANCE_TABLES = [
    Table(
        f"Twenty instances: {title}",
        INSTANCES,
        [MINILM[0]],
        figure,
        unit,
        bound("ebb-shared", limit),
        False,
        is_absolute,
    )
    for title, figure, unit, limit, is_absolute in [
        ("each later load", "seconds", Unit.SECONDS, 0.05, False),
        ("memory for each later one", "bytes_each", Unit.BYTES, 2**20, True),
        # A worker for each core, and the caller.
        ("the process's threads", "threads", Unit.NUMBER, len(os.sched_getaffinity(0)) + 1, True),
    ]
]

DECODE = Method("decode", seconds=0.8, turns=4)
DECODER_TABLES = [
    Table(f"4,000 cached positions: {title}", DECODE, [DECODER], figure, unit, bound("ebb", limit, "decoder"))
    for title, figure, unit, limit in [
        ("tokens a second", "runs_per_second", Unit.RUNS_PER_SECOND, 0.97),
        ("RSS", "resident_bytes", Unit.BYTES, 1.0),
        ("peak RSS", "peak_bytes", Unit.BYTES, 1.0),
    ]
]

FORKS = Method("forks", timed_start=True, one_thread=True)
FORK_TABLES = [
    Table(
        f"Four forked workers: {title}",
        FORKS,
        [MINILM[0]],
        figure,
        Unit.NUMBER,
        bound("ebb", 1.3),
        is_absolute=True,
    )
    for title, figure in [
        ("their PSS, in model files", "model_files"),
        ("their PSS and the parent's, in lone processes", "lone_processes"),
    ]
]

ISOLATED_TABLES = [
    replace(STEADY, title="Isolated: steady run time", cases=MINILM, targets=bound("ebb-isolated", 1.05)),
    replace(TINY, title="Isolated: one tiny call", targets=bound("ebb-isolated", 1.0), allowance=30e-6),
    replace(
        READY,
        title="Isolated: from dlopen to model ready",
        cases=[IRIS, MINILM[0]],
        targets=bound("ebb-isolated", 1.0),
        allowance=10e-3,
    ),
    replace(
        TINY,
        title="Isolated: a large input that is not copied",
        cases=[PEEK_IN_REGION],
        targets=bound("ebb-isolated", 1.0, "peek"),
        allowance=30e-6,
    ),
    replace(TINY, title="Isolated: one that is copied", cases=[PEEK], targets={}),
]

WAKE = Method("wake", timed_start=True)
WAKE_COLD = Method("wake-cold", timed_start=True, is_cold=True)
WOKEN = [IRIS, MINILM[0], KOKORO, RESNET]
SNAPSHOT_TABLES = [
    replace(
        READY,
        title="Snapshot: from dlopen to model ready",
        method=WAKE,
        cases=WOKEN,
        targets=bound("ebb-snapshot", 0.01) | bound("ebb-snapshot", 0.08, "iris"),
    ),
    Table(
        "Snapshot: to the first answer",
        WAKE,
        WOKEN,
        "answer_seconds",
        Unit.SECONDS,
        bound("ebb-snapshot", 0.06, "minilm"),
    ),
    Table(
        "Snapshot: anonymous memory added when ready",
        WAKE,
        WOKEN,
        "added_bytes",
        Unit.BYTES,
        bound("ebb-snapshot", 2**20),
        runs_model=False,
        is_absolute=True,
    ),
    replace(
        LATER_CYCLES, title="Snapshot: load, run and unload", targets=bound("ebb-snapshot", 0.15, "iris")
    ),
    replace(
        STEADY,
        title="Snapshot: steady run time",
        cases=[MINILM[0], KOKORO, RESNET],
        targets=bound("ebb-snapshot", 1.0),
    ),
    Table(
        "Snapshot, cold page cache: ready", WAKE_COLD, WOKEN[:2], "seconds", Unit.SECONDS, runs_model=False
    ),
    Table("Snapshot, cold page cache: first answer", WAKE_COLD, WOKEN[:2], "answer_seconds", Unit.SECONDS),
]

PYTHON_TABLES = [
    replace(TINY, title="Python: one tiny call", cases=[IRIS], targets=bound("ebb-python", 1.1)),
    replace(TINY, title="Python: one that also gives a list of maps", cases=[IRIS_MAPS], targets={}),
    replace(
        STEADY,
        title="Python: steady run time",
        cases=[*MINILM[:2], MINILM_Q[1], PIPER, RESNET],
        targets=bound("ebb-python", 1.0),
    ),
    *(
        Table(
            f"Python: {title}",
            LOAD,
            [IRIS, MINILM[0]],
            figure,
            Unit.SECONDS,
            bound("ebb-python", 0.5, "minilm"),
        )
        for title, figure in [
            ("import to first answer", "answer_seconds"),
            ("the same with NumPy's import", "with_numpy_seconds"),
        ]
    ),
]

LOADERS = ["ebb", "ebb-map", "ebb-prepared", "drop-in", "plain", "jemalloc"]
SECTIONS = {
    "ready": Section(LOADERS, [READY]),
    "memory": Section(LOADERS, [PEAK, ANONYMOUS]),
    "steady": Section(["ebb", "drop-in", "plain"], [STEADY]),
    "tiny": Section(["ebb", "ebb-rust", "drop-in", "plain", "jemalloc", "ort"], [TINY]),
    "instructions": Section(["ebb", "plain"], [CALL_INSTRUCTIONS, LOAD_INSTRUCTIONS]),
    "concurrent": Section(["ebb", "drop-in", "plain"], [CONCURRENT]),
    "cycle": Section(["ebb", "ebb-prepared", "plain", "jemalloc", "process"], [FIRST_CYCLE, LATER_CYCLES]),
    "idle": Section(["ebb", "ebb-shared", "plain"], [IDLE]),
    "pool": Section(["ebb-shared", "plain"], [POOLED]),
    "bound": Section(["ebb", "plain"], [BOUND, HAND_OVER], only_its_peers=True),
    "instances": Section(["ebb-shared", "plain"], INSTANCE_TABLES, only_its_peers=True),
    "decoder": Section(["ebb", "plain"], DECODER_TABLES, only_its_peers=True),
    "forks": Section(["ebb", "plain"], FORK_TABLES, only_its_peers=True),
    "snapshot": Section(["ebb-snapshot", "plain"], SNAPSHOT_TABLES, only_its_peers=True),
    "python": Section(
        ["ebb-python", "onnxruntime"], PYTHON_TABLES, only_its_peers=True, reference="onnxruntime"
    ),
    "isolated": Section(
        ["ebb-isolated", "in-process"], ISOLATED_TABLES, only_its_peers=True, reference="in-process"
    ),
}


def can_play(peer: Peer, section: Section, table: Table, case: Case) -> bool:
    if peer.backend == "rust":
        return peer.name in section.peers and not case.options
    if peer.mode or peer.backend == "python" or section.only_its_peers:
        return peer.name in section.peers
    return not (table.method.counted and peer.preload)
