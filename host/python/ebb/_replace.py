"""Makes `import onnxruntime` give Ebb.

The modules that would load the runtime are replaced. The wheel's pure Python, such as `onnxruntime.quantization`
and `onnxruntime.backend`, is still found where it is installed, and runs on Ebb.
"""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ._recipe import Features, check_features
from ._runtime import find_wheel
from ._session import DEFAULT_FEATURES
from ._unsupported import Absent

if TYPE_CHECKING:
    from typing_extensions import Unpack

_INNER_MODULES = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]


@cache
def _wheels_extension() -> ModuleType:
    """onnxruntime's own native module, which alone has the functions that quantize to 4 bits. It never unloads."""
    name = "onnxruntime_pybind11_state"
    spec = PathFinder.find_spec(name, sys.modules["onnxruntime.capi"].__path__)
    if spec is None or spec.loader is None:
        raise Absent("quantizers without its wheel")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _add_module(name: str, folders: list[str] | None, origin: str | None = None) -> ModuleType:
    """A module that has Ebb's names. With `folders` it is a package, whose other modules are in those."""
    ebb = sys.modules[__package__ or "ebb"]
    spec = ModuleSpec(name, loader=None, origin=origin)
    spec.submodule_search_locations = folders
    spec.has_location = origin is not None
    module = module_from_spec(spec)

    def look_up(attribute: str) -> Any:
        if attribute in ("__version__", "version"):
            return ebb.__version__
        if attribute.startswith("quantize_") and name.startswith("onnxruntime.capi."):
            return lambda *arguments, **keywords: getattr(_wheels_extension(), attribute)(
                *arguments, **keywords
            )
        raise Absent(attribute)

    vars(module).update({key: value for key, value in vars(ebb).items() if not key.startswith("_")})
    vars(module).update(
        __all__=ebb.__all__, __getattr__=look_up, Session=ebb.InferenceSession, package_name="onnxruntime"
    )
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def replace_onnxruntime(**features: "Unpack[Features]") -> None:
    """From now on `import onnxruntime` gives Ebb. The keywords are defaults for every later session."""
    if unknown := features.keys() - Features.__annotations__.keys():
        raise TypeError(f"replace_onnxruntime has no keyword {min(unknown)!r}")
    check_features(features)
    present = sys.modules.get("onnxruntime")
    if present is None:
        wheel = find_wheel()
        folders = list((wheel and wheel.submodule_search_locations) or [])
        _add_module("onnxruntime", folders, wheel.origin if wheel else None)
        _add_module("onnxruntime.capi", [os.path.join(folder, "capi") for folder in folders])
        for name in _INNER_MODULES:
            _add_module(f"onnxruntime.capi.{name}", None)
    elif not hasattr(present, "replace_onnxruntime"):
        raise RuntimeError(
            "onnxruntime has been imported already; call replace_onnxruntime before whatever imports it"
        )
    DEFAULT_FEATURES.update(features)
