"""ONNX's element types, which are known by their numbers in `TensorProto.DataType`."""

from typing import Any, NamedTuple

import numpy as np

from ._errors import Unsupported


class Element(NamedTuple):
    # As onnxruntime spells it.
    name: str
    bits: int
    numpy_type: type[Any] | None = None


STRING = 8
FLOAT8E4M3FN = 17
ELEMENTS = {
    1: Element("float", 32, np.float32),
    2: Element("uint8", 8, np.uint8),
    3: Element("int8", 8, np.int8),
    4: Element("uint16", 16, np.uint16),
    5: Element("int16", 16, np.int16),
    6: Element("int32", 32, np.int32),
    7: Element("int64", 64, np.int64),
    STRING: Element("string", 64, np.object_),
    9: Element("bool", 8, np.bool_),
    10: Element("float16", 16, np.float16),
    11: Element("double", 64, np.float64),
    12: Element("uint32", 32, np.uint32),
    13: Element("uint64", 64, np.uint64),
    14: Element("complex64", 64, np.complex64),
    15: Element("complex128", 128, np.complex128),
    16: Element("bfloat16", 16),
    FLOAT8E4M3FN: Element("float8e4m3fn", 8),
    18: Element("float8e4m3fnuz", 8),
    19: Element("float8e5m2", 8),
    20: Element("float8e5m2fnuz", 8),
    21: Element("uint4", 4),
    22: Element("int4", 4),
    23: Element("float4e2m1", 4),
    24: Element("float8e8m0", 8),
    25: Element("uint2", 2),
    26: Element("int2", 2),
}
_BY_DTYPE = {np.dtype(element.numpy_type): code for code, element in ELEMENTS.items() if element.numpy_type}


def code_of(element_type: Any) -> int:
    """The number of a type that is given by that, or in any way that NumPy knows."""
    if isinstance(element_type, int):
        code = element_type if element_type in ELEMENTS else None
    else:
        code = _BY_DTYPE.get(np.dtype(element_type).newbyteorder("="))
    if code is None:
        raise Unsupported(f"{element_type} is no element type of ONNX's")
    return code
