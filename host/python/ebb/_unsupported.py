"""The parts of onnxruntime's API that Ebb does not have.

A function or method is absent, so that `hasattr` can tell. A class is there, since programs import it for
annotations and `isinstance`, and fails when it is used. Either way the error says why.
"""

from typing import Any, NoReturn

from ._errors import Unsupported

CLASSES = """
    AdapterFormat ModelCompiler ModelPackage ModelPackageComponentContext ModelPackageContext ModelPackageOptions
    ModelPackageWriteMode OrtCompileApiFlags OrtEpAssignedNode OrtEpAssignedSubgraph OrtEpContextData
    OrtEpContextDataBuffer OrtEpDevice OrtExternalInitializerInfo OrtHardwareDevice OrtSyncStream SparseTensor
"""
FUNCTIONS = """
    enable_telemetry_events get_build_info get_ep_devices register_execution_provider_library
    set_default_logger_callback set_global_thread_pool_sizes set_seed unregister_execution_provider_library
"""


class Absent(Unsupported, AttributeError):
    def __init__(self, name: str) -> None:
        super().__init__(name)

    def __str__(self) -> str:
        return f"Ebb does not support onnxruntime's {self.args[0]}"


class AbsentMethod:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"{owner.__name__}.{name}"

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise Absent(self._name)


def present_names(self: object) -> list[str]:
    """For `__dir__`, so that every name that is listed can be read."""
    absent = {
        name
        for kind in type(self).__mro__
        for name, value in vars(kind).items()
        if type(value) is AbsentMethod
    }
    return [name for name in object.__dir__(self) if name not in absent]


class _UnusableClass(type):
    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Absent(cls.__name__)

    def __getattr__(cls, name: str) -> NoReturn:
        raise Absent(f"{cls.__name__}.{name}")


def unusable_class(name: str) -> type:
    return _UnusableClass(name, (), {"__module__": "ebb"})
