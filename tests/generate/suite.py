"""Writes suites of cases for tests/outputs/suite.cpp, and runs cases on plain ONNX Runtime.

A suite is a folder with `cases.bin`, and `bundle.bin`, which holds every model at an odd offset.
`cases.bin` is a series of little-endian 64-bit words and blobs; a blob is its length, then its bytes,
NUL-padded to a whole word and by at least one byte.
"""

import ctypes
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

ort.set_default_logger_severity(4)

NONE, TENSOR, SEQUENCE, MAP = range(4)


@dataclass
class Sequence:
    """A value is this, a Map, a TensorProto, or None for an empty optional."""

    items: list
    dtype: int = 0


@dataclass
class Map:
    keys: TensorProto
    values: TensorProto


def tensor(values, dtype=None):
    return numpy_helper.from_array(np.asarray(values, dtype))


def strings(items, shape=None):
    return TensorProto(
        data_type=TensorProto.STRING, dims=[len(items)] if shape is None else shape, string_data=items
    )


def raw_bytes(proto):
    return proto.raw_data or numpy_helper.from_array(numpy_helper.to_array(proto)).raw_data


def words(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def blob(data):
    data = data.encode() if isinstance(data, str) else data
    return words(len(data)) + data + bytes(8 - len(data) % 8)


def encode(value):
    if value is None:
        return words(NONE)
    if isinstance(value, Sequence):
        return words(SEQUENCE, value.dtype, len(value.items)) + b"".join(map(encode, value.items))
    if isinstance(value, Map):
        return words(MAP) + encode(value.keys) + encode(value.values)
    head = words(TENSOR, value.data_type, len(value.dims), *value.dims)
    if value.data_type == TensorProto.STRING:
        return head + words(len(value.string_data)) + b"".join(map(blob, value.string_data))
    return head + blob(value.raw_data if value.HasField("raw_data") else raw_bytes(value))


class Suite:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.count = 0
        for name in ("cases.bin", "bundle.bin"):
            (self.folder / name).write_bytes(b"")

    def save(self, name, model, **options):
        path = self.folder / f"{name}.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path, **options)
        return path

    def add(self, name, path, inputs, outputs=None):
        """With no `outputs`, those of plain ONNX Runtime are expected."""
        outputs = run_plain(path, inputs) if outputs is None else outputs
        with open(self.folder / "bundle.bin", "ab") as bundle, open(path, "rb") as model:
            bundle.write(b"\xff" * (1 + bundle.tell() % 2))
            offset = bundle.tell()
            shutil.copyfileobj(model, bundle)
            length = bundle.tell() - offset
            bundle.write(b"\xff" * 3)
        record = blob(name) + blob(str(path)) + words(offset, length)
        for values in (inputs, outputs):
            record += words(len(values)) + b"".join(blob(key) + encode(values[key]) for key in values)
        with open(self.folder / "cases.bin", "ab") as cases:
            cases.write(record)
        self.count += 1


def plain_session(path, threads=1):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def run_plain(path, inputs, threads=1):
    session = plain_session(path, threads)
    names = [port.name for port in session.get_outputs()]
    types = [port.type for port in session.get_inputs() + session.get_outputs()]
    feeds = {name: value for name, value in inputs.items() if value is not None}
    # Python objects cannot carry bfloat16, float8 or the packed types, and OrtValues cannot carry strings.
    if all(kind.startswith("tensor") and "string" not in kind for kind in types):
        outputs = session.run_with_ort_values(names, {name: to_ort(value) for name, value in feeds.items()})
        return {name: from_ort(output) for name, output in zip(names, outputs)}
    outputs = session.run(names, {name: to_python(value) for name, value in feeds.items()})
    return {name: from_python(output) for name, output in zip(names, outputs)}


def to_ort(proto):
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(proto.dims), proto.data_type)
    data = raw_bytes(proto)
    assert len(data) == value.tensor_size_in_bytes()
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def from_ort(value):
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)


def to_python(value):
    if isinstance(value, Sequence):
        return [to_python(item) for item in value.items]
    if isinstance(value, Map):
        return dict(zip(to_python(value.keys).tolist(), to_python(value.values).tolist()))
    return numpy_helper.to_array(value)


def from_python(value):
    if value is None:
        return None
    if isinstance(value, list):
        return Sequence([from_python(item) for item in value])
    if isinstance(value, dict):
        key_type = object if any(isinstance(key, str) for key in value) else np.int64
        return Map(tensor(list(value), key_type), tensor(list(value.values()), np.float32))
    return numpy_helper.from_array(value)


def port(name, dtype=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, dtype, shape)


def named(name, proto):
    proto.name = name
    return proto


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def model(nodes, inputs, outputs, initializers=(), opset=21, ir_version=10, domains=()):
    graph = helper.make_graph(nodes, "graph", inputs, outputs, list(initializers))
    opsets = [helper.make_opsetid(*pair) for pair in [("", opset), *domains]]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
