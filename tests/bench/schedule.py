"""Decides which trial plays the next round, and when to stop. It only sees the widths of the intervals."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from intervals import Interval

# Every trial plays this many rounds before any plays more.
FIRST_ROUNDS = 3
# With fewer rounds than this, a narrow interval is too often luck, and does not end a trial.
ROUNDS_TO_STOP = 8
# A trial that has taken less than this plays up to ROUNDS_TO_STOP before the widths decide.
QUICK_SECONDS = 5
# The margin that is enough for a ratio which is far from its bound.
LOOSEST_MARGIN = 0.1


class Repeatable(Protocol):
    def play_round(self) -> None: ...

    def shortfall(self) -> float:
        """The largest `shortfall_of` its intervals."""
        ...


def shortfall_of(interval: Interval, bound: float, precision: float) -> float:
    """How many times wider the interval is than it needs to be. Only near its bound must it be precise."""
    distance = abs(math.log(interval.middle / bound))
    return interval.margin() / max(precision, min(distance / 4, LOOSEST_MARGIN))


@dataclass
class Progress:
    trial: Repeatable
    rounds: int = 0
    seconds: float = 0.0
    shortfall: float = math.inf

    def play_round(self, clock: Callable[[], float]) -> None:
        start = clock()
        self.trial.play_round()
        self.seconds += clock() - start
        self.rounds += 1
        self.shortfall = self.trial.shortfall()

    def wants_more(self) -> bool:
        return self.rounds < ROUNDS_TO_STOP or self.shortfall > 1

    def fits_in(self, seconds: float) -> bool:
        return self.seconds / self.rounds <= seconds

    def priority(self) -> tuple[int, bool, float]:
        """Gives each trial time in proportion to its shortfall, so that a slow one cannot starve the rest."""
        first_rounds_left = max(FIRST_ROUNDS - self.rounds, 0)
        soon_done = self.rounds < ROUNDS_TO_STOP and self.seconds < QUICK_SECONDS
        return first_rounds_left, soon_done, max(self.shortfall, 1) / self.seconds


def play_until(
    deadline: float, trials: Sequence[Repeatable], clock: Callable[[], float] = time.monotonic
) -> None:
    """Plays until every interval is narrow, or no round fits before the deadline. Each trial plays once."""
    everyone = [Progress(trial) for trial in trials]
    for progress in everyone:
        progress.play_round(clock)
    while waiting := [each for each in everyone if each.wants_more() and each.fits_in(deadline - clock())]:
        max(waiting, key=Progress.priority).play_round(clock)
