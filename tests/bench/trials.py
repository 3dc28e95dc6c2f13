"""Turns a choice of sections, models and peers into trials, and the rows that they fill."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from cases import Case
from commands import Commands
from instructions import count_round
from plan import PEERS, SECTIONS, Method, Peer, can_play
from rounds import Round, time_round
from rows import Row
from schedule import ROUNDS_TO_STOP


@dataclass
class Trial:
    """Peers that are measured side by side on one case, round after round."""

    method: Method
    case: Case
    peers: tuple[Peer, ...]
    precision: float
    rows: list[Row] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    commands: dict[Peer, list[str]] = field(default_factory=dict)

    def set_up(self, commands: Commands) -> None:
        self.commands = {peer: commands.make(self.method, self.case, peer) for peer in self.peers}

    def play_with(self, peers: tuple[Peer, ...]) -> None:
        commands = {peer: self.commands[peer] for peer in peers}
        played = count_round(commands) if self.method.counted else time_round(self.method, commands)
        self.rounds.append({peer: played[peer] for peer in peers})

    def play_round(self) -> None:
        """After the first rounds, leaves out the peers on which no verdict depends."""
        needed = {peer for row in self.rows for peer in [row.peer, row.reference]}
        early = len(self.rounds) < ROUNDS_TO_STOP
        self.play_with(tuple(peer for peer in self.peers if early or peer in needed))

    def shortfall(self) -> float:
        return max(row.shortfall(self.precision) for row in self.rows)


@dataclass(frozen=True)
class Plugins:
    this: Path
    other: Path


@dataclass(frozen=True)
class Lineup:
    """The peers of one trial."""

    peers: tuple[Peer, ...]
    # Those that get a row.
    subjects: list[Peer]
    reference: Peer | None


@dataclass(frozen=True)
class Choice:
    """What the command line asks for. No models means all, and no peers means each section's own."""

    sections: list[str]
    models: list[str]
    peers: list[str]
    plugins: Plugins | None
    seconds: float | None
    precision: float

    def includes(self, case: Case) -> bool:
        return not self.models or case.model in self.models or f"{case.model}:{case.size}" in self.models

    def lineups(self, peers: list[Peer], reference: Peer) -> Iterator[Lineup]:
        ebbs = [peer for peer in peers if peer.is_ebb]
        if self.plugins:
            # The drop-in is no part of a plugin, and the Python package carries its own.
            for peer in [peer for peer in ebbs if not peer.is_drop_in and peer.backend != "python"]:
                this = replace(peer, plugin=self.plugins.this)
                other = replace(peer, name=f"other {peer.name}", plugin=self.plugins.other)
                yield Lineup((this, other), [this], other)
        elif ebbs:
            yield Lineup(tuple(peers), ebbs, reference if reference in peers else None)
        elif peers:
            yield Lineup(tuple(peers), peers, None)


def arrange(choice: Choice) -> tuple[list[Trial], list[Row]]:
    """Tables with the same method, case and peers share a trial. The rows are in the order of printing."""
    trials: dict[tuple[Method, Case, tuple[Peer, ...]], Trial] = {}
    rows = []
    for section in [SECTIONS[name] for name in dict.fromkeys(choice.sections)]:
        named = [PEERS[name] for name in dict.fromkeys(choice.peers or section.peers)]
        for table in section.tables:
            method = table.method
            if choice.seconds and method.seconds:
                method = replace(method, seconds=choice.seconds)
            for case in filter(choice.includes, table.cases):
                players = [peer for peer in named if can_play(peer, section, table, case)]
                for lineup in choice.lineups(players, PEERS[section.reference]):
                    fresh = Trial(method, case, lineup.peers, choice.precision)
                    trial = trials.setdefault((method, case, lineup.peers), fresh)
                    added = [
                        Row(table, case, peer, lineup.reference, trial.rounds) for peer in lineup.subjects
                    ]
                    trial.rows += added
                    rows += added
    return list(trials.values()), rows
