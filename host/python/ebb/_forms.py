"""What the native library takes and gives besides plain arrays. `src/feed.rs` and `src/run.rs` read the fields."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._elements import ELEMENTS, FLOAT8E4M3FN, STRING
from ._errors import Unsupported
from ._native import Adapter

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


class Raw(NamedTuple):
    """A tensor of a type that NumPy lacks, whose elements are the bytes of a contiguous array."""

    element_type: int
    shape: tuple[int, ...]
    array: Array


class Strings(NamedTuple):
    shape: tuple[int, ...]
    strings: list[bytes]


class Items(NamedTuple):
    """A sequence. The element type matters only if it is empty."""

    element_type: int
    items: "list[Form]"


class Entries(NamedTuple):
    """A map, as two tensors."""

    keys: "Form"
    values: "Form"


Form: TypeAlias = "Array | Raw | Strings | Items | Entries"


class Extras(NamedTuple):
    """What a run may have besides inputs and outputs."""

    timeout: float | None = None
    ignores_interrupts: bool = False
    settings: Sequence[tuple[str, str]] = ()
    adapters: Sequence[Adapter] = ()
    buffers: Sequence[tuple[str, Form]] = ()


def contiguous(array: Array) -> Array:
    """The array itself if the runtime can read it in place, and otherwise a copy."""
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def size_of(element_type: int, shape: Sequence[int]) -> int:
    """A tensor's bytes."""
    if any(size < 0 for size in shape):
        raise ValueError(f"the shape {list(shape)} has a negative size")
    return (math.prod(shape) * ELEMENTS[element_type].bits + 7) // 8


def tensor_over(memory: Any, element_type: int, shape: Sequence[int]) -> "Array | Raw":
    """A tensor whose elements are the first bytes of a contiguous buffer."""
    if element_type == STRING:
        raise Unsupported("a tensor of strings cannot be in memory of the caller's")
    if numpy_type := ELEMENTS[element_type].numpy_type:
        return np.ndarray(shape, numpy_type, memory)
    return Raw(element_type, tuple(shape), np.ndarray(size_of(element_type, shape), np.uint8, memory))


def without_raw(output: Any) -> Any:
    """An output as `run` gives it. Of the types that NumPy lacks, onnxruntime gives one as bytes."""
    if isinstance(output, list):
        return [without_raw(element) for element in output]
    if not isinstance(output, Raw):
        return output
    if output.element_type == FLOAT8E4M3FN:
        return output.array.reshape(output.shape)
    name = ELEMENTS[output.element_type].name
    raise Unsupported(f"NumPy has no type for {name}; use run_with_ort_values and OrtValue.data_ptr")
