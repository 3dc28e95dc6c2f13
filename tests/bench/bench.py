"""Compares Ebb with plain ONNX Runtime, or with another build of itself, and prints Markdown tables."""

import argparse
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from cases import DECODER, EACH_MODEL, PEEK
from commands import BUILD, Commands, build, fail
from plan import PEERS, SECTIONS, STEADY
from publish import PAGE, publish, split_page
from schedule import play_until
from tables import report
from trials import Choice, Plugins, Trial, arrange


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument

    def add_names(flags: str, known: list[str]) -> None:
        def parse(text: str) -> list[str]:
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not one of {', '.join(known)}")
            return text.split(",")

        add(*flags.split(), type=parse, action="extend", default=[], metavar="A,B", help=", ".join(known))

    sized = [f"{case.model}:{case.size}" for case in STEADY.cases if case.size]
    cores = len(os.sched_getaffinity(0))
    add_names("-s --section", list(SECTIONS))
    add_names("-m --model", [case.model for case in [*EACH_MODEL, DECODER, PEEK]] + sized)
    add_names("-p --peer", list(PEERS))
    add("--against", type=Path, metavar="LIBEBB_SO", help="compare each of Ebb's rows with this plugin's")
    add("--budget", type=float, default=480, metavar="SECONDS", help="the most time, once built (480)")
    add("--precision", type=float, default=2, metavar="PERCENT", help="the margin at which a row stops (2)")
    add("-r", "--repetitions", type=int, help="time exactly this many rounds, whatever the budget")
    add("-t", "--threads", type=int, default=cores, help="threads of one run (the cores)")
    add("--callers", type=int, default=2 * cores, help="concurrent callers (twice the cores)")
    add("--seconds", type=float, help="the least time for which each process takes turns (0.06 to 1)")
    add("--publish", action="store_true", help="also put the results into docs/benchmarks.md")
    add("-v", "--verbose", action="store_true", help="show each command, and keep its inputs")
    options = parser.parse_args()

    for name in ["budget", "precision", "repetitions", "threads", "callers", "seconds"]:
        if getattr(options, name) is not None and not getattr(options, name) > 0:
            parser.error(f"--{name} must be more than 0")
    if options.against and not options.against.is_file():
        parser.error(f"--against: {options.against} is not a file")
    if options.publish and (options.section or options.model or options.peer or options.against):
        parser.error("--publish needs every row: leave out --section, --model, --peer and --against")
    return options


def copy_plugins(other: Path, scratch: Path) -> Plugins:
    """Puts both on one file system under names of one length, so that only their contents differ."""
    plugins = Plugins(this=scratch / "a/libebb.so", other=scratch / "b/libebb.so")
    for source, copy in [(Path(os.environ["EBB_PLUGIN"]), plugins.this), (other, plugins.other)]:
        copy.parent.mkdir()
        shutil.copy(source, copy)
    return plugins


def choose(options: argparse.Namespace, scratch: Path) -> Choice:
    # Counting is slow, and would surprise someone who asks for a quick look at one model or peer.
    narrowed = options.model or options.peer
    return Choice(
        sections=options.section or [name for name in SECTIONS if not (narrowed and name == "instructions")],
        models=options.model,
        peers=options.peer,
        plugins=copy_plugins(options.against, scratch) if options.against else None,
        seconds=options.seconds,
        precision=options.precision / 100,
    )


def measure(trials: list[Trial], options: argparse.Namespace, scratch: Path) -> None:
    for trial in trials:
        for peer in trial.peers:
            build(peer.backend, trial.method.counted)
    start = time.monotonic()
    limit = f"{options.repetitions} rounds" if options.repetitions else f"at most {options.budget:g} s"
    print(f"Measuring: {limit}", file=sys.stderr)
    commands = Commands(scratch, options.threads, options.callers, options.verbose)
    for trial in trials:
        trial.set_up(commands)
    for trial in trials:
        for _ in range(trial.method.counted_rounds):
            trial.play_round()
    timed = [trial for trial in trials if not trial.method.counted]
    if options.repetitions:
        for trial in timed * options.repetitions:
            trial.play_with(trial.peers)
    else:
        play_until(start + options.budget, timed)
    print(f"Done in {time.monotonic() - start:.0f} s", file=sys.stderr)


def describe_machine(options: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge = pages.read_text().split("[")[1].split("]")[0] if pages.exists() else "absent"
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} cores; Linux {platform.release()}, "
        f"transparent huge pages: {huge}; {' '.join(platform.libc_ver())};\n"
        f"{Path(os.environ['EBB_RUNTIME']).name}; {options.threads} threads a run; "
        f"{options.callers} concurrent callers. In brackets: the 95% confidence interval.\n"
    )


def main() -> None:
    options = parse_arguments()
    if options.publish:
        split_page()  # Fails now, rather than after the measuring.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # A runner that is stopped between its turns cannot notice that this process has gone, so unwind.
    signal.signal(signal.SIGTERM, lambda *_: fail("terminated"))
    BUILD.mkdir(parents=True, exist_ok=True)
    # Not /tmp, which may be held in memory: prepared models should be files like any other.
    scratch = Path(tempfile.mkdtemp(prefix="inputs-", dir=BUILD))
    try:
        trials, rows = arrange(choose(options, scratch))
        if not rows:
            fail("no row has that section, model and peer")
        measure(trials, options, scratch)
    finally:
        if not options.verbose:
            shutil.rmtree(scratch)
    print(describe_machine(options))
    print(report(rows, options.precision / 100), flush=True)
    if options.publish:
        publish(rows, describe_machine(options))
        print(f"Wrote {PAGE}. Check its causes of misses, and the figures in README.md.", file=sys.stderr)


if __name__ == "__main__":
    main()
