"""ONNX Runtime's Python API, in a package that gives its memory back.

    with ebb.InferenceSession("model.onnx") as session:
        outputs = session.run(None, {"input": array})

After `ebb.replace_onnxruntime()`, libraries that import onnxruntime get this too.
"""

from typing import TYPE_CHECKING

from . import _unsupported
from ._description import Memory, ModelMetadata, NodeArg
from ._devices import (
    OrtArenaCfg,
    OrtDevice,
    OrtMemoryInfo,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
from ._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    OrtSparseFormat,
)
from ._errors import (
    Cancelled,
    Closed,
    Crashed,
    DeviceReset,
    EngineError,
    EPFail,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidModel,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    OutOfMemory,
    RunFailed,
    RuntimeException,
    RuntimeUnavailable,
    TimedOut,
    Unsupported,
)
from ._errors import NotImplemented as NotImplemented
from ._io_binding import IOBinding
from ._log import set_default_logger_severity, set_default_logger_verbosity
from ._options import LoraAdapter, RunOptions, SessionOptions
from ._recipe import Features
from ._replace import replace_onnxruntime
from ._runtime import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
)
from ._session import InferenceSession
from ._values import OrtValue, copy_tensors

SessionIOBinding = IOBinding

# `NotImplemented` is left out, since `import *` would have it hide Python's own.
__all__ = [
    "Cancelled",
    "Closed",
    "Crashed",
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "Features",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidModel",
    "InvalidProtobuf",
    "LoraAdapter",
    "Memory",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelMetadata",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSparseFormat",
    "OrtValue",
    "OutOfMemory",
    "RunFailed",
    "RunOptions",
    "RuntimeException",
    "RuntimeUnavailable",
    "SessionIOBinding",
    "SessionOptions",
    "TimedOut",
    "Unsupported",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# ONNX Runtime's version, which is what programs compare. Ebb's own is that of the distribution, ebb-onnx.
__version__: str

if not TYPE_CHECKING:
    globals().update({name: _unsupported.unusable_class(name) for name in _unsupported.CLASSES.split()})

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return get_version_string()
        if name in _unsupported.FUNCTIONS.split():
            raise _unsupported.Absent(name)
        raise AttributeError(f"module 'ebb' has no attribute {name!r}")
