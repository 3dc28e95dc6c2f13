"""Calls the plugin through ctypes, in a Python that uses the onnxruntime package before, during and after."""

import _ctypes
import ctypes
import os
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_char,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path

import numpy as np
import onnxruntime

FLOAT32 = 1
ENTRIES = ["start", "shutdown", "load_file", "load_fd", "release_model", "run", "result_tensor"]


class Api(Structure):
    _fields_ = [("struct_size", c_uint32), ("abi_minor", c_uint32), *((name, c_void_p) for name in ENTRIES)]


class Error(Structure):
    _fields_ = [("status", c_int32), ("message", c_char * 1020)]


class Tensor(Structure):
    _fields_ = [
        ("dtype", c_int32),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("size_bytes", c_uint64),
    ]


class Input(Structure):
    _fields_ = [("name", c_char_p), ("tensor", Tensor), ("value", c_uint64)]


flowers = np.float32([[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]])
session = onnxruntime.InferenceSession(os.environ["EBB_IRIS"])


def own_labels():
    return session.run(["output_label"], {"input": flowers})[0].tolist()


def mapped(path):
    return os.path.realpath(path) in Path("/proc/self/maps").read_text()


def cycle():
    plugin = ctypes.CDLL(os.environ["EBB_PLUGIN"])
    plugin.ebb_get_api.restype = POINTER(Api)
    api = plugin.ebb_get_api(1).contents

    def call(name, *args):
        error = Error()
        assert ctypes.CFUNCTYPE(c_int32)(getattr(api, name))(*args, byref(error)) == 0, error.message

    engine, model, result, output = c_uint64(), c_uint64(), c_uint64(), Tensor()
    call("start", None, byref(engine))
    call("load_file", engine, os.environb[b"EBB_IRIS"], None, byref(model))
    tensor = Tensor(FLOAT32, 2, (c_int64 * 2)(*flowers.shape), flowers.ctypes.data, flowers.nbytes)
    call("run", model, byref(Input(b"input", tensor)), c_size_t(1), None, byref(result))
    call("result_tensor", result, b"output_label", byref(output))
    assert ctypes.cast(output.data, POINTER(c_int64))[:3] == own_labels()
    assert mapped(os.environ["EBB_RUNTIME"])
    call("shutdown", engine)
    _ctypes.dlclose(plugin._handle)


assert own_labels() == [1, 0, 2]
descriptors = os.listdir("/proc/self/fd")
for _ in range(3):
    cycle()
    assert not mapped(os.environ["EBB_RUNTIME"]) and not mapped(os.environ["EBB_PLUGIN"])
    assert os.listdir("/proc/self/fd") == descriptors
    assert own_labels() == [1, 0, 2]
