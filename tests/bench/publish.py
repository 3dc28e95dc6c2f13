"""Puts the rows that a user needs, and every missed target, into docs/benchmarks.md."""

from dataclasses import replace

import plan
from cases import IRIS, IRIS_BUFFER, KOKORO, MINILM, MINILM_Q, PIPER, RESNET, ROOT, Case
from commands import fail
from plan import PEERS, Peer, Table
from rows import Row
from tables import figure, markdown, ratio, tally, verdict

PAGE = ROOT / "docs/benchmarks.md"
BEGIN = "<!-- scripts/bench --publish writes from here -->\n"
END = "<!-- to here -->\n"

LOADING = [plan.READY, plan.PEAK, plan.ANONYMOUS]
LOADED_CASES = [MINILM[0], PIPER, KOKORO]
RUNNING: dict[Table, list[Case]] = {
    plan.STEADY: [MINILM[0], MINILM_Q[1], KOKORO, RESNET],
    plan.TINY: [IRIS, IRIS_BUFFER],
    plan.CALL_INSTRUCTIONS: [IRIS],
    plan.CONCURRENT: [IRIS, MINILM[0]],
    plan.LATER_CYCLES: [IRIS, MINILM[0]],
    plan.IDLE: [IRIS],
}
SERVING = [
    *plan.INSTANCE_TABLES,
    plan.POOLED,
    plan.BOUND,
    plan.HAND_OVER,
    *plan.DECODER_TABLES,
    *plan.FORK_TABLES,
]
ELSEWHERE = LOADING + SERVING + plan.SNAPSHOT_TABLES + plan.ISOLATED_TABLES + plan.PYTHON_TABLES
PLAIN = PEERS["plain"]


def ratio_to_plain(row: Row) -> str:
    interval = row.ratio_to(PLAIN)
    # Two places would hide why a narrow miss is one.
    return ratio(interval, 3 if row.verdict() == "missed" else 2)


def loading(rows: list[Row]) -> str:
    lines = []
    for table in LOADING:
        for case in table.cases:
            modes = [row for row in rows if row.table == table and row.case == case]
            if case in LOADED_CASES or any(row.verdict() == "missed" for row in modes):
                jemalloc = replace(modes[0], peer=PEERS["jemalloc"])
                others = [figure(modes[0], PLAIN), ratio_to_plain(jemalloc)]
                ratios = ["; ".join(filter(None, [ratio_to_plain(row), verdict(row)])) for row in modes]
                lines.append([table.title, case.model, *others, *ratios])
    return markdown(
        ["Loading", "Model", "`plain`", "`jemalloc`", "`ebb`", "`ebb-map`", "`ebb-prepared`", "`drop-in`"],
        lines,
    )


def running(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        wanted = row.peer.name in ("ebb", "drop-in") and row.case in RUNNING.get(row.table, [])
        if row.table not in ELSEWHERE and (wanted or row.verdict() == "missed"):
            model = row.case_name() + ("" if row.peer.name == "ebb" else f", `{row.peer.name}`")
            others = [peer for peer in row.others() if peer != PLAIN]
            rest = ", ".join(f"`{peer.name}` {ratio(row.ratio_to(peer), 2)}" for peer in others)
            figures = [figure(row, row.peer), figure(row, PLAIN), ratio_to_plain(row)]
            lines.append([row.table.title, model, *figures, verdict(row), rest])
    return markdown(["Running", "Model", "Ebb", "`plain`", "Ratio", "Target", "Ratio to others"], lines)


def side_by_side(heading: str, tables: list[Table], reference: Peer, rows: list[Row]) -> str:
    lines = [
        [
            table.title,
            row.case_name(),
            figure(row, row.peer),
            figure(row, reference),
            ratio(row.ratio_to(reference)),
            verdict(row),
        ]
        for table in tables
        for row in rows
        if row.table == table
    ]
    return markdown([heading, "Model", "Ebb", f"`{reference.name}`", "Ratio", "Target"], lines)


def split_page() -> tuple[str, str]:
    """The text before the results, and after them."""
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        fail(f"{PAGE} needs the line {BEGIN.strip()} and, after it, {END.strip()}")
    return before, after


def publish(rows: list[Row], machine: str) -> None:
    before, after = split_page()
    verdicts = f"The verdicts on all targets: {tally(rows)}. Every missed one is in these tables.\n"
    serving = side_by_side("Sharing and bindings", SERVING, PLAIN, rows)
    isolated = side_by_side("Isolated engines", plan.ISOLATED_TABLES, PEERS["in-process"], rows)
    snapshots = side_by_side("Snapshots", plan.SNAPSHOT_TABLES, PLAIN, rows)
    python = side_by_side("Python", plan.PYTHON_TABLES, PEERS["onnxruntime"], rows)
    tables = [loading(rows), running(rows), snapshots, serving, isolated, python]
    PAGE.write_text("\n".join([before + BEGIN, machine, *tables, verdicts, END + after]))
