"""Writes rows as Markdown."""

import math
from collections import Counter
from itertools import groupby
from statistics import median

from intervals import Interval
from plan import Peer, Unit
from rows import Row

BAD_VERDICTS = ("missed", "worse")


def markdown(head: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, ["---"] * len(head), *lines])


def digits(value: float) -> str:
    return f"{value:,.{(value < 100) + (value < 10)}f}"


def quantity(value: float, unit: Unit) -> str:
    match unit:
        case Unit.SECONDS:
            return f"{digits(value * 1e6)} µs" if value < 1e-3 else f"{digits(value * 1e3)} ms"
        case Unit.BYTES:
            return f"{digits(value / 2**10)} KiB" if value < 2**20 else f"{digits(value / 2**20)} MiB"
        case Unit.INSTRUCTIONS:
            return f"{value:,.0f}"
        case Unit.RUNS_PER_SECOND:
            return f"{digits(value)}/s"
        case Unit.CORE_SHARE:
            return f"{digits(value * 100)}%"
        case Unit.NUMBER:
            return f"{value:.3g}"


def figure(row: Row, peer: Peer) -> str:
    """The median of the rounds. Where the figure itself is judged, its interval follows."""
    unit = row.table.unit
    if peer != row.peer or row.judges_ratio() or len(row.rounds) == 1:
        return quantity(median(row.values(peer)), unit)
    judged = row.judged()
    low, middle, high = (quantity(value, unit) for value in [judged.low, judged.middle, judged.high])
    return middle if low == high else f"{middle} ({low}–{high})"


def ratio(interval: Interval, places: int = 3) -> str:
    low, middle, high = (f"{value:.{places}f}" for value in [interval.low, interval.middle, interval.high])
    return middle if low == high or math.isinf(interval.high) else f"{middle} ({low}–{high})"


def verdict(row: Row) -> str:
    word = row.verdict()
    if word is None:
        return ""
    if word in BAD_VERDICTS:
        word = f"**{word}**"
    if row.compares_plugins():
        return word
    target, unit = row.target(), row.table.unit
    assert target is not None
    if row.table.allowance:
        return f"≤ {quantity(row.table.allowance, unit)} more, {word}"
    sign = "≥" if unit == Unit.RUNS_PER_SECOND else "≤"
    return f"{sign} {quantity(target, unit) if row.table.is_absolute else target}, {word}"


def is_wide_tie(row: Row, precision: float) -> bool:
    return row.verdict() == "tie" and row.shortfall(precision) > 1


def line(row: Row, others: list[Peer | None], precision: float) -> list[str]:
    """`others` has None for a column whose peer cannot play this row."""
    cells = [row.case_name(), row.peer.name, figure(row, row.peer)]
    cells += [figure(row, peer) if peer else "" for peer in others]
    cells += [ratio(row.ratio_to(peer)) if peer else "" for peer in others]
    return [*cells, str(len(row.rounds)), verdict(row) + (" (wide)" if is_wide_tie(row, precision) else "")]


def table(rows: list[Row], precision: float) -> str:
    if rows[0].compares_plugins():
        head = ["Model", "Peer", "This plugin", "The other", "Ratio", "Rounds", "Verdict"]
        return markdown(head, [line(row, [row.reference], precision) for row in rows])
    others = list(dict.fromkeys(peer for row in rows if row.peer.is_ebb for peer in row.others()))
    names = [peer.name for peer in others]
    head = ["Model", "Peer", "Figure", *names, *(f"Ratio to {name}" for name in names), "Rounds", "Target"]
    lines = [
        line(row, [peer if peer in row.others() else None for peer in others], precision) for row in rows
    ]
    return markdown(head, lines)


def tally(rows: list[Row]) -> str:
    counts = Counter(word for row in rows if (word := row.verdict()))
    return ", ".join(f"{count} {word}" for word, count in counts.most_common()) or "none"


def report(rows: list[Row], precision: float) -> str:
    parts = [
        f"### {title}\n\n{table(list(group), precision)}"
        for title, group in groupby(rows, lambda row: row.table.title)
    ]
    summary = [f"Verdicts: {tally(rows)}."]
    if wide := sum(is_wide_tie(row, precision) for row in rows):
        summary.append(f"Ties that are wider than ±{precision * 100:g}%, and may hide a difference: {wide}.")
    for row in rows:
        if row.verdict() in BAD_VERDICTS:
            summary.append(f"- {row.table.title}, {row.case_name()}, {row.peer.name}: {verdict(row)}")
    return "\n".join([*parts, *summary])
