"""Plays one round: a fresh process for each peer, and then short turns in random order."""

import math
import os
import random
import shlex
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from commands import fail
from plan import Method, Peer

# What one process measured: for each figure a value a turn, or one value from its start.
Figures = dict[str, list[float]]
Round = dict[Peer, Figures]

LEAST_TURNS = 2
LONGEST_REST_SECONDS = 1.0


def is_running(thread_status: Path) -> bool:
    try:
        return "State:\tR" in thread_status.read_text()
    except OSError:  # The thread has ended.
        return False


class Runner:
    """A process that speaks the protocol of runner.c."""

    def __init__(self, command: list[str]) -> None:
        self.command = command
        self.figures: Figures = defaultdict(list)
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self.process:
            self.process.kill()

    def await_figures(self) -> None:
        assert self.process.stdout
        line = self.process.stdout.readline().decode()
        if not line:
            fail(f"status {self.process.wait()} from: {shlex.join(self.command)}")
        for pair in line.split():
            name, value = pair.split("=")
            self.figures[name].append(float(value))

    def await_rest(self) -> None:
        """Plain's workers spin for a while after a load even if they get no work, which is no steady state."""
        tasks = list(Path(f"/proc/{self.process.pid}/task").glob("*/status"))
        end = time.monotonic() + LONGEST_REST_SECONDS
        while time.monotonic() < end and any(is_running(task) for task in tasks):
            time.sleep(0.005)

    def pause(self) -> None:
        """Workers may spin after a run too, and would slow the next peer."""
        self.process.send_signal(signal.SIGSTOP)

    def take_turn(self, seconds: float) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{seconds}\n".encode())
        self.process.send_signal(signal.SIGCONT)
        self.await_figures()
        self.pause()


def take_turns(runners: list[Runner], method: Method, start_seconds: float) -> None:
    if method.same_core:
        core = random.choice(list(os.sched_getaffinity(0)))
        for runner in runners:
            # This moves the calling thread alone, and not the workers.
            os.sched_setaffinity(runner.process.pid, {core})
    # Processes that were slow to start are worth measuring for as long again.
    end = time.monotonic() + max(method.seconds * len(runners), start_seconds)
    turns = 0
    while turns < min(LEAST_TURNS, method.turns) or time.monotonic() < end:
        for runner in random.sample(runners, len(runners)):
            runner.take_turn(method.seconds / method.turns)
        turns += 1


def check_outputs(played: Round, command: list[str]) -> None:
    sums = {peer.name: figures["checksum"][0] for peer, figures in played.items() if "checksum" in figures}
    if sums and not math.isclose(min(sums.values()), max(sums.values()), rel_tol=0.02):
        fail(f"the peers' outputs differ, with the checksums {sums}; one of them was: {shlex.join(command)}")
    if len({figures["digest"][0] for figures in played.values() if "digest" in figures}) > 1:
        fail(f"the peers' outputs differ in some bit; one of them was: {shlex.join(command)}")


def time_round(method: Method, commands: dict[Peer, list[str]]) -> Round:
    start = time.monotonic()
    runners = {}
    with ExitStack() as stack:
        for peer in random.sample(list(commands), len(commands)):
            runners[peer] = stack.enter_context(Runner(commands[peer]))
            if method.timed_start:
                runners[peer].await_figures()
                runners[peer].pause()
        if not method.timed_start:
            for runner in runners.values():
                runner.await_figures()
                runner.await_rest()
                runner.pause()
        if method.seconds:
            take_turns(list(runners.values()), method, time.monotonic() - start)
    played = {peer: dict(runner.figures) for peer, runner in runners.items()}
    check_outputs(played, next(iter(commands.values())))
    return played
