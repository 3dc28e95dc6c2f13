"""What the wheel carries besides its code."""

import json
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import onnxruntime
import pytest
from support import FIXTURES

import ebb

PACKAGE = Path(ebb.__file__).parent


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_command_runs_on_the_runtime_of_the_onnxruntime_wheel():
    command = PACKAGE.parent / "bin/ebb"
    which = output_of(command, "runtime", "which")
    assert f"{onnxruntime.__path__[0]}/capi/libonnxruntime" in which and f"{PACKAGE}/lib/libebb.so" in which
    assert json.loads(output_of(command, "run", "--json", "--isolate"))["outputs"]


@pytest.mark.skipif(not (FIXTURES / "include").is_dir(), reason="needs conda")
def test_every_binary_is_for_manylinux_2_28():
    assert "Tag: cp310-abi3-manylinux_2_28_" in distribution("ebb-onnx").read_text("WHEEL")
    for name in ["_native.abi3.so", "lib/libebb.so", "bin/ebb"]:
        versions = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "-VW", PACKAGE / name))
        assert max(map(int, versions)) <= 28, name


def test_the_stub_is_that_of_the_native_library(tmp_path):
    checked = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "ebb._native"], cwd=tmp_path, check=False
    )
    assert checked.returncode == 0 and (PACKAGE / "py.typed").exists()
