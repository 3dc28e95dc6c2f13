"""Compares Ebb with plain ONNX Runtime in alternating fresh processes, and prints Markdown tables."""

import argparse
import ctypes.util
import math
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import onnx
from plan import EACH_MODEL, PEERS, ROOT, SECTIONS, Case, Section
from tables import Samples, render

SOURCES = ROOT / "tests/bench"
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "bench"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)

    def names(flags: str, known: list[str]) -> None:
        def parse(text: str) -> list[str]:
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not one of {', '.join(known)}")
            return text.split(",")

        parser.add_argument(*flags.split(), type=parse, action="extend", metavar="A,B", help=", ".join(known))

    sized = [case.name().replace(" ", ":") for case in SECTIONS["steady"].cases if case.size]
    names("-s --section", list(SECTIONS))
    names("-m --model", [case.model for case in EACH_MODEL] + sized)
    names("-p --peer", list(PEERS))
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("-r", "--repetitions", type=int, default=5, help="processes for each figure (5)")
    parser.add_argument("-t", "--threads", type=int, default=cores, help="threads of one run (the cores)")
    parser.add_argument("--callers", type=int, default=2 * cores, help="concurrent callers (twice the cores)")
    parser.add_argument("--seconds", type=float, help="how long each process measures (0.25 to 1)")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each command, and keep its inputs")
    options = parser.parse_args()
    if min(options.repetitions, options.threads, options.callers) < 1:
        parser.error("repetitions, threads and callers must be at least 1")
    return options


def execute(command: list[str], variables: dict[str, str] | None = None) -> str:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | (variables or {})
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"scripts/bench: status {done.returncode} from: {shlex.join(command)}")
    return done.stdout


@cache
def program(name: str) -> Path:
    """Builds a runner when it is first needed."""
    if name == "rust":
        manifest = SOURCES / "rust/Cargo.toml"
        execute(["cargo", "build", "--release", f"--manifest-path={manifest}", f"--target-dir={BUILD}"])
        return BUILD / "release/ebb-bench"
    includes = [f"-I{ROOT}/ffi/include", "-isystem", f"{os.environ['EBB_FIXTURES']}/include"]
    flags = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", *includes, "-o", str(BUILD / name)]
    execute(["cc", *flags, f"{SOURCES}/runner.c", f"{SOURCES}/{name}.c", "-pthread", "-ldl", "-lm"])
    return BUILD / name


@cache
def jemalloc() -> str:
    # The linker only warns of a preload that it cannot find, which would time glibc under jemalloc's name.
    return ctypes.util.find_library("jemalloc") or sys.exit(
        "scripts/bench: install libjemalloc2, or use --peer"
    )


def can_run(peer: str, section: Section, case: Case) -> bool:
    if PEERS[peer].program == "rust":
        return peer in section.peers and not case.options
    return peer != "process" or peer in section.peers


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.measured: dict[tuple[str, Case], dict[str, list[dict[str, float]]]] = {}

    def case_options(self, case: Case) -> list[str]:
        model = case.path(Path(os.environ["EBB_FIXTURES"]))
        words = [
            f"plugin={os.environ['EBB_PLUGIN']}",
            f"runtime={os.environ['EBB_RUNTIME']}",
            f"model={model}",
        ]
        words += [f"threads={self.options.threads}", f"output={case.output}", *case.options]
        for index, (name, array) in enumerate(case.inputs.items()):
            shape = "x".join(map(str, array.shape))
            path = self.scratch / f"{case.model}-{shape}-{index}.bin"
            array.tofile(path)
            words.append(f"input={onnx.helper.np_dtype_to_tensor_dtype(array.dtype)}:{shape}:{name}:{path}")
        # Every side starts with the model in the page cache.
        with model.open("rb") as file:
            while file.read(1 << 22):
                pass
        return words

    def measure(self, section: Section, case: Case, peers: list[str]) -> dict[str, list[dict[str, float]]]:
        shared = self.case_options(case)
        shared += [f"seconds={self.options.seconds or section.seconds}", f"callers={self.options.callers}"]
        commands = {}
        for peer in peers:
            mode = "process" if peer == "process" else section.mode
            runner, words = str(program(PEERS[peer].program)), [*shared, *PEERS[peer].options]
            if peer == "ebb-prepared":
                words.append(f"cache={self.scratch}/prepared")
                # The first load writes the entry. The second fails unless it is served from it.
                execute([runner, "ready", *words])
                execute([runner, "steady", *words, "seconds=0"])
            variables = {"LD_PRELOAD": jemalloc()} if peer == "jemalloc" else {}
            commands[peer] = ([runner, mode, *words], variables)
            if self.options.verbose:
                assignments = [f"{key}={value}" for key, value in variables.items()]
                print(
                    shlex.join(["env", "ORT_DISABLE_TELEMETRY=1", *assignments, *commands[peer][0]]),
                    file=sys.stderr,
                )
        samples: dict[str, list[dict[str, float]]] = {peer: [] for peer in peers}
        for repetition in range(self.options.repetitions):
            # Each peer takes its turn at going first.
            first = repetition % len(peers)
            for peer in peers[first:] + peers[:first]:
                lines = map(str.split, execute(*commands[peer]).splitlines())
                samples[peer].append({name: float(value) for name, value in lines})
        sums = [run["checksum"] for runs in samples.values() for run in runs if "checksum" in run]
        if not all(math.isclose(value, sums[0], rel_tol=0.02) for value in sums):
            sys.exit(f"scripts/bench: the peers disagree on the output of {case.name()}: {samples}")
        return samples

    def section(self, name: str) -> Samples:
        section, samples = SECTIONS[name], {}
        for case in section.cases:
            wanted = self.options.model or [case.model]
            peers = [
                peer
                for peer in dict.fromkeys(self.options.peer or section.peers)
                if can_run(peer, section, case)
            ]
            if peers and (case.model in wanted or f"{case.model}:{case.size}" in wanted):
                if (section.mode, case) not in self.measured:
                    print(f"{name}: {case.name()}", file=sys.stderr)
                    self.measured[section.mode, case] = self.measure(section, case, peers)
                samples[case] = self.measured[section.mode, case]
        return samples


def describe_machine(options: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge = pages.read_text().split("[")[1].split("]")[0] if pages.exists() else "absent"
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} cores; Linux {platform.release()}, transparent huge pages: {huge}; "
        f"{' '.join(platform.libc_ver())}; {Path(os.environ['EBB_RUNTIME']).name}.\n"
        f"{options.threads} threads a run; {options.callers} concurrent callers. "
        f"Each figure is the median (least–most) of {options.repetitions} processes.\n"
    )


def main() -> None:
    options, start, printed = parse_arguments(), time.monotonic(), False
    BUILD.mkdir(parents=True, exist_ok=True)
    print(describe_machine(options))
    # Not /tmp, which may be held in memory: prepared models should be files like any other.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        scratch = BUILD / "kept" if options.verbose else Path(folder)
        scratch.mkdir(exist_ok=True)
        bench = Bench(options, scratch)
        for name in options.section or SECTIONS:
            samples = bench.section(name)
            for table in SECTIONS[name].tables if samples else []:
                print(render(table, samples, show_inputs=SECTIONS[name].mode != "ready"), flush=True)
                printed = True
    if not printed:
        sys.exit("scripts/bench: no row has that section, model and peer")
    print(f"Done in {time.monotonic() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
