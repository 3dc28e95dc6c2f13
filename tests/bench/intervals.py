"""Confidence intervals for ratios, and how they compare with a bound. It knows nothing of what is measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np

# The intervals are promised at 95%. They are computed at a higher level because the schedule stops a trial
# when its interval is narrow, and so favours samples whose spread is small by luck. test_statistics.py
# checks the coverage that is left.
NOMINAL_LEVEL = 0.98
# The share of the samples that is set aside at each end: a process that was interrupted can be far out.
TRIMMED_SHARE = 0.15


class Side(Enum):
    """Where an interval lies, as seen from a bound."""

    BELOW = "below"
    ACROSS = "across"
    ABOVE = "above"


@dataclass(frozen=True)
class Interval:
    """An estimate of a positive quantity, with its limits."""

    low: float
    middle: float
    high: float

    def margin(self) -> float:
        """How far the limits are from the middle, as a logarithm: 0.02 is about 2% either way."""
        return math.log(self.high / self.middle)

    def side_of(self, bound: float, tolerance: float = 0.0) -> Side:
        """`tolerance` widens the bound by that share either way."""
        if self.high < bound / (1 + tolerance):
            return Side.BELOW
        if self.low > bound * (1 + tolerance):
            return Side.ABOVE
        return Side.ACROSS


@cache
def student_t(level: float, freedom: int) -> float:
    """The t whose range -t to t holds `level` of Student's distribution, which NumPy can only sample."""
    # With t = sqrt(freedom) * tan(angle), the density is a power of the cosine, over a finite range.
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(level, mass / mass[-1], edges[1:]))


def paired_ratio(own: Sequence[float], other: Sequence[float]) -> float:
    """The ratio of two processes that took turns: the median over pairs of turns.

    The turns of one process share its layout in memory, so together they make only one sample.
    """
    return math.exp(np.median(np.log(own) - np.log(other)))


def estimate(samples: Sequence[float]) -> Interval:
    """The trimmed geometric mean of independent samples, with Tukey and McLaughlin's interval."""
    logs = np.sort(np.log(samples))
    count = len(logs)
    trimmed = int(count * TRIMMED_SHARE)
    kept = logs[trimmed : count - trimmed]
    middle = math.exp(kept.mean())
    if count == 1:
        return Interval(0, middle, math.inf)
    winsorized = np.clip(logs, kept[0], kept[-1])
    error = math.sqrt(winsorized.var() * count / (len(kept) * (len(kept) - 1)))
    factor = math.exp(student_t(NOMINAL_LEVEL, len(kept) - 1) * error)
    return Interval(middle / factor, middle, middle * factor)
