"""Counts instructions with callgrind, which needs no hardware counters and does not mind a busy machine."""

import os
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import fail
from plan import Peer
from rounds import Figures, Round


def count(command: list[str]) -> Figures:
    """Runs counter.c, which dumps the counts once and prints how many times it did the work."""
    with tempfile.TemporaryDirectory() as folder:
        callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
        callgrind += [f"--callgrind-out-file={folder}/counts", *command]
        done = subprocess.run(callgrind, stdout=subprocess.PIPE, check=False)
        if done.returncode != 0:
            fail(f"status {done.returncode} from: {shlex.join(callgrind)}")
        total = re.search(rb"^totals: (\d+)", Path(folder, "counts.1").read_bytes(), re.MULTILINE)
    if not total:
        fail(f"no total in the counts of: {shlex.join(callgrind)}")
    return {"instructions": [int(total[1]) / int(done.stdout)]}


def count_round(commands: dict[Peer, list[str]]) -> Round:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(commands, pool.map(count, commands.values()), strict=True))
