"""Tests the intervals and the schedule on seeded noise. Run it with scripts/bench --self-test."""

import math
import unittest
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from cases import IRIS
from intervals import Interval, Side, estimate, paired_ratio, student_t
from plan import CONCURRENT, IDLE, PEERS, TINY, Peer, Table
from rows import Row
from schedule import FIRST_ROUNDS, ROUNDS_TO_STOP, play_until, shortfall_of

PRECISION = 0.02
# Draws the logarithm of one round's error.
Noise = Callable[[np.random.Generator], float]


def normal(spread: float) -> Noise:
    return lambda random: random.normal(0, spread)


def interrupted(random: np.random.Generator) -> float:
    """Each of the two processes is now and then slowed by much more than the usual noise."""
    own, other = (random.random(2) < 0.05) * random.exponential(0.5, 2)
    return float(random.normal(0, 0.04) + own - other)


def holds(interval: Interval, truth: float) -> bool:
    return interval.side_of(truth) == Side.ACROSS


@dataclass
class Machine:
    random: np.random.Generator
    time: float = 0.0


@dataclass
class SimulatedTrial:
    machine: Machine
    noise: Noise
    truth: float = 1.0
    cost: float = 1.0
    ratios: list[float] = field(default_factory=list)

    def play_round(self) -> None:
        self.machine.time += self.cost
        self.ratios.append(self.truth * math.exp(self.noise(self.machine.random)))

    def shortfall(self) -> float:
        return shortfall_of(estimate(self.ratios), 1.0, PRECISION)


def play(trials: list[SimulatedTrial], budget: float) -> list[Interval]:
    machine = trials[0].machine
    play_until(machine.time + budget, trials, lambda: machine.time)
    return [estimate(trial.ratios) for trial in trials]


def simulate(noise: Noise, truth: float, rounds_each: int, runs: int) -> list[Interval]:
    """The final intervals of several runs, in each of which ten trials share a budget."""
    machine = Machine(np.random.default_rng(1))
    intervals = []
    for _ in range(runs):
        trials = [SimulatedTrial(machine, noise, truth, cost=10) for _ in range(10)]
        intervals += play(trials, budget=rounds_each * sum(trial.cost for trial in trials))
    return intervals


def share(intervals: list[Interval], side: Side) -> float:
    return sum(interval.side_of(1.0) == side for interval in intervals) / len(intervals)


class Intervals(unittest.TestCase):
    def test_student_t_matches_the_tables(self) -> None:
        for level, freedom, expected in [(0.95, 1, 12.706), (0.98, 4, 3.747), (0.95, 30, 2.042)]:
            self.assertAlmostEqual(student_t(level, freedom), expected, delta=0.002)

    def test_coverage_at_a_fixed_count(self) -> None:
        random = np.random.default_rng(1)
        for noise in [normal(0.05), interrupted]:
            for count in [2, 3, 7, 30]:
                samples = [[math.exp(noise(random)) for _ in range(count)] for _ in range(500)]
                coverage = share([estimate(ratios) for ratios in samples], Side.ACROSS)
                self.assertTrue(0.96 <= coverage < 1, f"{coverage} with {count} rounds")

    def test_one_round_bounds_nothing(self) -> None:
        self.assertTrue(holds(estimate([3.0]), 0.01) and holds(estimate([3.0]), 100))

    def test_one_wild_round_hardly_counts(self) -> None:
        self.assertLess(estimate([0.99, 1.0, 1.01] * 3 + [3.0]).high, 1.02)

    def test_pairing_cancels_what_slows_both_peers(self) -> None:
        drift = np.exp(np.random.default_rng(1).normal(0, 0.5, 20))
        self.assertAlmostEqual(paired_ratio(list(1.05 * drift), list(drift)), 1.05)


class Schedule(unittest.TestCase):
    def test_equal_peers_tie_though_trials_stop_when_narrow(self) -> None:
        for noise in [normal(0.025), interrupted]:
            self.assertGreaterEqual(share(simulate(noise, 1.0, 100, runs=25), Side.ACROSS), 0.95)

    def test_equal_peers_tie_though_a_short_budget_goes_to_the_widest(self) -> None:
        for rounds_each in [4, 8]:
            self.assertGreaterEqual(
                share(simulate(normal(0.08), 1.0, rounds_each, runs=100), Side.ACROSS), 0.95
            )

    def test_five_percent_is_found(self) -> None:
        self.assertGreaterEqual(share(simulate(interrupted, 1.05, 100, runs=10), Side.ABOVE), 0.98)
        self.assertGreaterEqual(share(simulate(interrupted, 1 / 1.05, 100, runs=10), Side.BELOW), 0.98)

    def test_time_goes_to_the_wide_intervals(self) -> None:
        machine = Machine(np.random.default_rng(1))
        quiet, noisy = SimulatedTrial(machine, normal(0.001)), SimulatedTrial(machine, normal(0.2))
        play([quiet, noisy], budget=100)
        self.assertEqual(len(quiet.ratios), ROUNDS_TO_STOP)
        self.assertEqual(machine.time, 100)

    def test_a_quick_trial_finishes_beside_a_far_wider_one(self) -> None:
        machine = Machine(np.random.default_rng(1))
        quick, noisy = SimulatedTrial(machine, normal(0.005), cost=0.5), SimulatedTrial(machine, normal(1.0))
        play([quick, noisy], budget=12)
        self.assertEqual(len(quick.ratios), ROUNDS_TO_STOP)

    def test_a_slow_trial_neither_starves_a_quick_one_nor_overruns(self) -> None:
        machine = Machine(np.random.default_rng(1))
        slow, quick = SimulatedTrial(machine, normal(0.2), cost=30), SimulatedTrial(machine, normal(0.03))
        _, quick_interval = play([slow, quick], budget=400)
        self.assertLessEqual(quick_interval.margin(), PRECISION)
        self.assertGreaterEqual(len(slow.ratios), FIRST_ROUNDS)
        self.assertLessEqual(machine.time, 400)


class Verdicts(unittest.TestCase):
    OTHER = Peer("other ebb", "ebb", is_ebb=True)

    def verdict(self, table: Table, reference: Peer, values: list[float], turns: int = 1) -> str | None:
        """Ebb measures one of `values` in each round, and the reference measures 1."""
        ebb, figure = PEERS["ebb"], table.figure
        rounds = [{ebb: {figure: [value] * turns}, reference: {figure: [1.0] * turns}} for value in values]
        return Row(table, IRIS, ebb, reference, rounds).verdict()

    def test_targets(self) -> None:
        for table, middle, expected in [
            (TINY, 1.1, "met"),
            (TINY, 1.151, "tie"),
            (TINY, 1.2, "missed"),
            (CONCURRENT, 1.1, "met"),
            (CONCURRENT, 0.9, "missed"),
            (IDLE, 0.01, "met"),
            (IDLE, 0.03, "missed"),
        ]:
            values = [middle * 0.99, middle, middle * 1.01] * 3
            self.assertEqual(self.verdict(table, PEERS["plain"], values), expected, (table.title, middle))

    def test_another_plugin(self) -> None:
        for table, value, expected in [
            (TINY, 0.95, "better"),
            (TINY, 1.005, "tie"),
            (TINY, 1.05, "worse"),
            (CONCURRENT, 1.05, "better"),
        ]:
            self.assertEqual(self.verdict(table, self.OTHER, [value] * 8), expected, (table.title, value))

    def test_many_turns_of_few_processes_prove_nothing(self) -> None:
        self.assertEqual(self.verdict(TINY, self.OTHER, [1.02, 1.05, 1.08], turns=1000), "tie")
        self.assertEqual(self.verdict(TINY, self.OTHER, [2.0], turns=1000), "unjudged")


if __name__ == "__main__":
    unittest.main()
