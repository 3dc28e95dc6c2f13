"""One line of a table: a peer's figure, its ratios to the others, and the verdict."""

from dataclasses import dataclass
from statistics import median

from cases import Case
from intervals import Interval, Side, estimate, paired_ratio
from plan import Peer, Table, Unit
from rounds import Round
from schedule import shortfall_of

# Two plugins tie unless they differ by more than this. Memory and instructions hardly vary, so without it
# one page or one instruction would be a verdict.
NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Row:
    table: Table
    case: Case
    peer: Peer
    # What it is judged against: the section's reference, the same peer on the other plugin, or nothing.
    reference: Peer | None
    # The trial's own list, which grows as it plays.
    rounds: list[Round]

    def case_name(self) -> str:
        return self.case.name() if self.table.runs_model else self.case.model

    def others(self) -> list[Peer]:
        """The peers that played beside it and are not Ebb."""
        return [peer for peer in self.rounds[0] if not peer.is_ebb and peer != self.peer]

    def values(self, peer: Peer) -> list[float]:
        return [median(played[peer][self.table.figure]) for played in self.rounds if peer in played]

    def ratio_to(self, other: Peer, allowance: float = 0.0) -> Interval:
        figure = self.table.figure
        shared = [played for played in self.rounds if other in played and self.peer in played]
        ratios = [
            paired_ratio(played[self.peer][figure], [value + allowance for value in played[other][figure]])
            for played in shared
        ]
        if self.is_single_count():
            return Interval(ratios[0], ratios[0], ratios[0])
        return estimate(ratios)

    def is_single_count(self) -> bool:
        """Such a count is taken as exact: it repeats to far less than NEGLIGIBLE."""
        return self.table.method.counted_rounds == 1

    def compares_plugins(self) -> bool:
        return self.reference is not None and self.reference.is_ebb

    def judges_ratio(self) -> bool:
        if self.table.is_absolute:
            return self.compares_plugins()
        return self.reference is not None

    def judged(self) -> Interval:
        """The interval that decides the verdict and when to stop."""
        if self.reference and self.judges_ratio():
            return self.ratio_to(self.reference, 0 if self.compares_plugins() else self.table.allowance)
        return estimate(self.values(self.peer))

    def target(self) -> float | None:
        if self.compares_plugins():
            return 1.0
        if self.reference is None and not self.table.is_absolute:
            return None
        return self.table.targets.get((self.peer.name, self.case.model))

    def shortfall(self, precision: float) -> float:
        if self.is_single_count():
            return 0
        return shortfall_of(self.judged(), self.target() or 1.0, precision)

    def verdict(self) -> str | None:
        target = self.target()
        if target is None:
            return None
        if len(self.rounds) == 1 and not self.is_single_count():
            return "unjudged"
        side = self.judged().side_of(target, NEGLIGIBLE if self.compares_plugins() else 0)
        if side == Side.ACROSS:
            return "tie"
        good = side == (Side.ABOVE if self.table.unit == Unit.RUNS_PER_SECOND else Side.BELOW)
        if self.compares_plugins():
            return "better" if good else "worse"
        return "met" if good else "missed"
