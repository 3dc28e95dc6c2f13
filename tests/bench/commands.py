"""Builds the runners, writes their inputs and prepared models, and makes their command lines."""

import ctypes.util
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn

import onnx
from cases import ROOT, Case
from plan import Method, Peer

SOURCES = ROOT / "tests/bench"
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "bench"


def fail(message: str) -> NoReturn:
    sys.exit(f"scripts/bench: {message}")


def execute(command: list[str]) -> None:
    status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    if status != 0:
        fail(f"status {status} from: {shlex.join(command)}")


def install_package() -> Path:
    """The folder of the Python package: $EBB_PYTHON_SITE, or else a build that carries $EBB_PLUGIN."""
    if site := os.environ.get("EBB_PYTHON_SITE"):
        return Path(site)
    folder = BUILD / "python"
    shutil.rmtree(folder, ignore_errors=True)
    # The command is not needed.
    carried = [f"EBB_BUNDLE_PLUGIN={os.environ['EBB_PLUGIN']}", f"EBB_BUNDLE_COMMAND={os.devnull}"]
    execute(["env", *carried, str(ROOT / "scripts/wheel"), "--output", str(folder)])
    install = ["pip", "install", "--disable-pip-version-check", "--no-deps", f"--target={folder}"]
    execute([sys.executable, "-m", *install, str(*folder.glob("*.whl"))])
    return folder


@cache
def build(backend: str, counted: bool) -> Path:
    """The runner, or for Python the package."""
    if backend == "python":
        return install_package()
    if backend == "rust":
        manifest = SOURCES / "rust/Cargo.toml"
        execute(["cargo", "build", "--release", f"--manifest-path={manifest}", f"--target-dir={BUILD}"])
        return BUILD / "release/ebb-bench"
    if counted and not shutil.which("valgrind"):
        fail("counting instructions needs valgrind; install it, or choose other sections with --section")
    driver = "counter" if counted else "runner"
    program = BUILD / f"{backend}-{driver}"
    parts = (
        []
        if counted
        else ["crowds", "figures", *(f"../harness/{name}" for name in ("baseline", "checks", "process"))]
    )
    sources = [f"{SOURCES}/{name}.c" for name in [driver, *parts, "job", backend]]
    includes = [f"-I{ROOT}/ffi/include", "-isystem", f"{os.environ['EBB_FIXTURES']}/include"]
    flags = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", *includes]
    execute(["cc", *flags, *sources, "-pthread", "-ldl", "-lm", "-o", str(program)])
    return program


@cache
def find_library(name: str) -> str:
    # The linker only warns of a preload that it cannot find, which would time glibc under another name.
    return ctypes.util.find_library(name) or fail(f"install lib{name}, or choose other peers with --peer")


@cache
def read_into_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(1 << 22):
            pass


@cache
def write_decoder(folder: Path) -> Path:
    execute(
        [sys.executable, "-B", str(ROOT / "tests/generate/decoder.py"), str(folder / "decoder"), "--large"]
    )
    return folder / "decoder/model.onnx"


@cache
def write_peek(folder: Path) -> Path:
    graph = "peek (float[n] x) => (float y) <int64 first = {0}> { y = Gather (x, first) }"
    onnx.save(
        onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + graph), folder / "peek.onnx"
    )
    return folder / "peek.onnx"


@cache
def copy_into(folder: Path, path: Path) -> Path:
    folder.mkdir(exist_ok=True)
    return Path(shutil.copy(path, folder))


@cache
def prepare(runner: Path, options: tuple[str, ...]) -> None:
    # The first load writes the entry. The second fails unless it is served from it.
    execute([str(runner), "ready", *options])
    execute([str(runner), "steady", *options])


@dataclass(frozen=True)
class Commands:
    """Makes command lines that are ready to run: the files that they name exist."""

    scratch: Path
    threads: int
    callers: int
    verbose: bool

    def make(self, method: Method, case: Case, peer: Peer) -> list[str]:
        plugin = peer.plugin or Path(os.environ["EBB_PLUGIN"])
        threads = 1 if method.one_thread else self.threads
        runtime = Path(os.environ["EBB_DROP_IN" if peer.is_drop_in else "EBB_RUNTIME"])
        files = {"plugin": plugin, "runtime": runtime, "model": self.model_of(case)}
        # Two plugins must not read each other's entries.
        folder = peer.plugin.parent if peer.plugin else self.scratch
        if method.is_cold:
            folder /= "cold"
            files = {name: copy_into(folder, path) for name, path in files.items()}
        options = [f"{name}={path}" for name, path in files.items()]
        options += [f"threads={threads}", f"callers={self.callers}", *self.case_options(case), *peer.options]
        if peer.prepared:
            options.append(f"cache={folder}/prepared")
            prepare(build(peer.backend, False), tuple(options))
        built = build(peer.backend, method.counted)
        command = [str(built), peer.mode or method.mode, *options]
        if peer.backend == "python":
            command = [sys.executable, str(SOURCES / "runner.py"), method.mode, f"site={built}", *options]
        if peer.preload:
            command = ["env", f"LD_PRELOAD={find_library(peer.preload)}", *command]
        if self.verbose:
            print(f"ORT_DISABLE_TELEMETRY=1 {shlex.join(command)}", file=sys.stderr)
        return command

    def model_of(self, case: Case) -> Path:
        write = {"decoder": write_decoder, "peek": write_peek}.get(case.model)
        model = write(self.scratch) if write else case.path(Path(os.environ["EBB_FIXTURES"]))
        read_into_page_cache(model)
        return model

    def case_options(self, case: Case) -> list[str]:
        options = [f"output={case.output}", *case.options]
        for index, (name, array) in enumerate(case.inputs.items()):
            shape = "x".join(map(str, array.shape))
            path = self.scratch / f"{case.model}-{shape}-{index}.bin"
            array.tofile(path)
            options.append(f"input={onnx.helper.np_dtype_to_tensor_dtype(array.dtype)}:{shape}:{name}:{path}")
        return options
