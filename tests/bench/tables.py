"""Turns samples into Markdown: medians with their range, ratios, and whether each target is met."""

from statistics import median

from plan import PEERS, Case, Table

# For each case and peer, the figures of each repetition.
Samples = dict[Case, dict[str, list[dict[str, float]]]]


def digits(value: float) -> str:
    return f"{value:,.{(value < 100) + (value < 10)}f}"


def spread(figure: str, values: list[float]) -> str:
    middle = median(values)
    scale, unit = {
        "peak_bytes": (2**-20, " MiB"),
        "anonymous_bytes": (2**-20, " MiB"),
        "runs_per_second": (1, "/s"),
        "core_share": (100, "%"),
    }.get(figure, (1e6, " µs") if middle < 1e-3 else (1e3, " ms"))
    return f"{digits(middle * scale)}{unit} ({digits(min(values) * scale)}–{digits(max(values) * scale)})"


def verdict(figure: str, target: float | None, own: float, plain: float | None) -> str:
    if target is None:
        return ""
    if figure == "core_share":
        text, met = f"< {target:.0%}", own < target
    elif plain is None:
        return ""
    elif figure == "runs_per_second":
        text, met = f"≥ {target}", own / plain >= target
    else:
        text, met = f"≤ {target}", own / plain <= target
    return f"{text}, {'met' if met else '**missed**'}"


def render(table: Table, samples: Samples, show_inputs: bool) -> str:
    measured = dict.fromkeys(peer for peers in samples.values() for peer in peers)
    others = [peer for peer in measured if not PEERS[peer].is_ebb]
    head = ["Model", "Peer", "Ebb", *others, *(f"Ratio to {peer}" for peer in others), "Target"]
    rows = [head, ["---"] * len(head)]
    for case, peers in samples.items():
        values = {peer: [run[table.figure] for run in runs] for peer, runs in peers.items()}
        medians = {peer: median(figures) for peer, figures in values.items()}
        cells = {peer: spread(table.figure, figures) for peer, figures in values.items()}
        for own in [peer for peer in peers if PEERS[peer].is_ebb] or [""]:
            row = [case.name() if show_inputs else case.model, own, cells.get(own, "")]
            row += [cells.get(peer, "") for peer in others]
            row += [f"{medians[own] / medians[peer]:.2f}" if own and peer in peers else "" for peer in others]
            target = table.targets.get((own, case.model))
            rows.append([*row, verdict(table.figure, target, medians.get(own, 0), medians.get("plain"))])
    return "\n".join([f"### {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""])
