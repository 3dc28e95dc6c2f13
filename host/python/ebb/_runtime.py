"""Finds the plugin and ONNX Runtime's library, and answers what is asked about the runtime."""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import NamedTuple

from . import _native

PACKAGE = os.path.dirname(os.path.abspath(__file__))


class Libraries(NamedTuple):
    plugin: str
    # With none, the plugin searches.
    runtime: str | None


def find_wheel() -> ModuleSpec | None:
    """The installed `onnxruntime` package, which this does not import."""
    return find_spec("onnxruntime")


def _runtime_in_wheel() -> str | None:
    spec = find_wheel()
    for package in (spec and spec.submodule_search_locations) or []:
        folder = os.path.join(package, "capi")
        names = os.listdir(folder) if os.path.isdir(folder) else []
        if libraries := [
            os.path.join(folder, name) for name in names if name.startswith("libonnxruntime.so")
        ]:
            # If one of onnxruntime's wheels is installed over another, the older library stays.
            return os.path.abspath(max(libraries, key=os.path.getmtime))
    return None


def libraries() -> Libraries:
    return Libraries(
        os.path.join(PACKAGE, "lib", "libebb.so"), os.environ.get("EBB_RUNTIME") or _runtime_in_wheel()
    )


@cache
def _describe(of: Libraries, isolate: bool) -> tuple[str, list[str]]:
    return _native.describe_runtime(of, isolate)


def _has_provider_libraries(runtime: str) -> bool:
    names = os.listdir(os.path.dirname(os.path.realpath(runtime))) if os.path.exists(runtime) else []
    return any(name.startswith("libonnxruntime_providers_") and "_shared." not in name for name in names)


def get_version_string() -> str:
    """ONNX Runtime's version."""
    return _describe(libraries(), False)[0]


def get_available_providers() -> list[str]:
    """Best first. For a build with more than the CPU's, such as onnxruntime-gpu, a helper process is asked."""
    found = libraries()
    return list(_describe(found, bool(found.runtime and _has_provider_libraries(found.runtime)))[1])


def get_all_providers() -> list[str]:
    """The same. onnxruntime also lists those of its other builds."""
    return get_available_providers()


def get_device() -> str:
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def has_collective_ops() -> bool:
    return False


def disable_telemetry_events() -> None:
    """Has no effect, since Ebb sends none."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect. A provider runs in a process of its own, which finds libraries by LD_LIBRARY_PATH."""


def print_debug_info() -> None:
    plugin, runtime = libraries()
    print(f"Python {sys.version}\nEbb's plugin: {plugin}\nONNX Runtime {get_version_string()}: {runtime}")
    print(f"Providers: {', '.join(get_available_providers())}")
