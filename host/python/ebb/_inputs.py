"""Converts the inputs that are no plain arrays, as onnxruntime does."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._description import without_optional
from ._elements import ELEMENTS, code_of
from ._errors import InvalidArgument
from ._forms import Array, Entries, Form, Items, Raw, Strings, contiguous
from ._values import OrtValue

if TYPE_CHECKING:
    from ._native import Info, Layer


class Converter:
    """Knows the types that one model declares, which decide what a list or a dictionary becomes."""

    def __init__(self, info: "Info") -> None:
        self._types = {
            name: without_optional(layers) for name, layers in info["inputs"] + info["overridable"]
        }

    def __call__(self, name: str, value: Any) -> "Form | None":
        if name not in self._types:
            raise UnusableInput(f"the model has no input {name!r}; its inputs are {list(self._types)}")
        if isinstance(value, OrtValue) and not value.has_value():
            return None
        try:
            return _form_of(value, self._types[name])
        except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
            raise UnusableInput(f"input {name!r}: {error}") from None


class UnusableInput(InvalidArgument, RuntimeError):
    """onnxruntime raises either, by how far the value gets."""


def _form_of(value: Any, declared: "Sequence[Layer]") -> Form:
    outer, *inner = declared
    if isinstance(value, OrtValue):
        value = value._content
    if isinstance(value, Raw):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _form_of_array(np.asarray(value))
    if outer["kind"] == "tensor" and isinstance(value, list):
        return _form_of_list(value, outer)
    if outer["kind"] == "map" and isinstance(value, Mapping):
        return Entries(_form_of_list(list(value), outer), _form_of_list(list(value.values()), inner[0]))
    if (
        outer["kind"] == "seq"
        and isinstance(value, Collection)
        and not isinstance(value, Mapping | str | bytes)
    ):
        return Items(inner[0]["element_type"], [_form_of(item, inner) for item in value])
    wanted = {"tensor": "a NumPy array or a list", "seq": "a list", "map": "a dictionary"}
    raise TypeError(
        f"expected {wanted.get(outer['kind'], 'a type that Ebb lacks')}, got {type(value).__name__}"
    )


def _form_of_list(values: list[Any], declared: "Layer") -> Form:
    element = ELEMENTS[declared["element_type"]]
    if element.numpy_type is None:
        raise TypeError(
            f"NumPy has no type for {element.name}; use OrtValue.ortvalue_from_numpy_with_onnx_type"
        )
    return _form_of_array(np.array(values, element.numpy_type))


def _form_of_array(array: Array) -> Form:
    kind = array.dtype.kind
    if kind in "OT":
        return Strings(array.shape, [str(element).encode() for element in array.flat])
    if kind in "US":
        # In these, the first NUL ends a string.
        strings = (element.encode() if kind == "U" else element for element in array.flat)
        return Strings(array.shape, [string.partition(b"\0")[0] for string in strings])
    if array.dtype.type is np.void and not array.dtype.names:
        return Strings(array.shape, [bytes(element) for element in array.flat])
    code_of(array.dtype)  # It fails for a type that ONNX lacks.
    return contiguous(array)
