"""`OrtValue`. Its memory is NumPy's, so it keeps no model loaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._devices import OrtMemoryInfo, require_cpu
from ._elements import ELEMENTS, STRING, code_of
from ._errors import Unsupported
from ._forms import Array, Raw, contiguous, size_of, tensor_over, without_raw
from ._unsupported import AbsentMethod, present_names


def _spell_type(content: Any) -> str:
    """Python's objects do not tell a map's exact types, so those are the ones that ZipMap gives."""
    if isinstance(content, list):
        return f"seq({_spell_type(content[0]) if content else ''})"
    if isinstance(content, dict):
        return f"map({'string' if isinstance(next(iter(content), 0), str) else 'int64'},tensor(float))"
    return f"tensor({ELEMENTS[OrtValue(content).element_type()].name})"


class OrtValue:
    """A tensor in the CPU's memory or, as an output, a sequence, a map or an empty optional."""

    def __init__(self, content: "Array | Raw | list[Any] | dict[Any, Any] | None") -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """It shares the array's memory, if that is contiguous."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray) or code_of(numpy_obj.dtype) == STRING:
            raise Unsupported("an OrtValue can be made only of a NumPy array of numbers")
        return cls(contiguous(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """The array's bytes as a tensor of its shape, of a type such as bfloat16."""
        element = ELEMENTS[code_of(onnx_element_type)]
        if data.dtype.hasobject or data.itemsize != max(element.bits // 8, 1):
            raise Unsupported(f"an array of {data.dtype} cannot hold a tensor of {element.name}")
        return cls(tensor_over(contiguous(data).reshape(-1).view(np.uint8), onnx_element_type, data.shape))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """A tensor of zeros."""
        require_cpu(device_type)
        code = code_of(element_type)
        return cls(tensor_over(np.zeros(size_of(code, shape), np.uint8), code, shape))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    __dir__ = present_names
    ort_value_from_sparse_tensor = AbsentMethod()
    as_sparse_tensor = AbsentMethod()

    def _tensor(self) -> "Array | Raw":
        if not isinstance(self._content, np.ndarray | Raw):
            raise Unsupported("this OrtValue is no tensor")
        return self._content

    def _memory(self) -> Array:
        tensor = self._tensor()
        return tensor.array if isinstance(tensor, Raw) else tensor

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | Raw)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list) and not any(isinstance(item, dict) for item in self._content)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        tensor = self._tensor()
        return tensor.element_type if isinstance(tensor, Raw) else code_of(tensor.dtype)

    def data_type(self) -> str:
        return _spell_type(self._content)

    def tensor_size_in_bytes(self) -> int:
        return self._memory().nbytes

    def data_ptr(self) -> int:
        return self._memory().ctypes.data

    def numpy(self) -> Array:
        """An array that shares its memory."""
        array: Array = without_raw(self._tensor())
        return array.view()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies as many elements as it has, of the same size, over its own."""
        source = data._memory() if isinstance(data, OrtValue) else contiguous(data)
        own = self._memory()
        if source.nbytes != own.nbytes:
            raise RuntimeError(f"the OrtValue has {own.nbytes} bytes, and the data has {source.nbytes}")
        own.reshape(-1).view(np.uint8)[:] = source.reshape(-1).view(np.uint8)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
