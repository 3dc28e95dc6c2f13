"""`IOBinding` and `OrtValue`. What has a `package` holds for onnxruntime too."""

import numpy as np
import onnxruntime
import pytest
from support import DOUBLE, FLOWERS, IRIS, assert_same, floats, model

import ebb

on_both = pytest.mark.parametrize("package", [ebb, onnxruntime], ids=["ebb", "onnxruntime"])


def bind_memory(bind, name, array):
    bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


@on_both
def test_a_value_shares_an_arrays_memory(package):
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    value = package.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(int32)", 6)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == (
        "cpu",
        array.ctypes.data,
        24,
    )
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    value.update_inplace(np.ones((3, 2), np.int32).T)
    for same in [value.numpy(), np.asarray(value), package.OrtValue.from_dlpack(array).numpy()]:
        assert_same(same, np.ones((2, 3), np.int32))
        assert np.shares_memory(same, array)
    with pytest.raises(RuntimeError):
        value.update_inplace(np.ones(5, np.int32))


@on_both
def test_a_value_is_made_from_a_shape(package):
    for element_type, name, size in [(np.float16, "float16", 12), (7, "int64", 48), (22, "int4", 3)]:
        value = package.OrtValue.ortvalue_from_shape_and_type([2, 3], element_type)
        assert (value.data_type(), value.shape(), value.tensor_size_in_bytes()) == (
            f"tensor({name})",
            [2, 3],
            size,
        )


@on_both
def test_outputs_with_no_buffer_come_in_the_order_of_binding(package):
    session = package.InferenceSession(IRIS)
    binding = session.io_binding()
    binding.bind_cpu_input("input", FLOWERS["input"])
    binding.bind_output("output_probability")
    binding.bind_output("output_label", "cpu")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), session.run(["output_probability", "output_label"], FLOWERS))
    maps, label = binding.get_outputs()
    assert (maps.data_type(), maps.is_tensor()) == ("seq(map(int64,tensor(float)))", False)
    assert label.numpy().tolist() == [1, 0, 2]


@on_both
def test_bound_memory_is_read_and_written_by_each_run(package):
    session = package.InferenceSession(model(DOUBLE))
    x, y = floats(1, 2), floats(0, 0)
    by_address, by_value = session.io_binding(), session.io_binding()
    bind_memory(by_address.bind_input, "x", x)
    bind_memory(by_address.bind_output, "y", y)
    by_value.bind_ortvalue_input("x", package.OrtValue.ortvalue_from_numpy(x))
    by_value.bind_ortvalue_output("y", package.OrtValue.ortvalue_from_numpy(y))
    for binding in [by_address, by_value] * 2:
        x += 1
        session.run_with_iobinding(binding, package.RunOptions())
        assert_same(y, 2 * x)
        assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


@on_both
def test_state_is_updated_in_place_or_fed_back(package):
    session = package.InferenceSession(model(DOUBLE))
    state = package.OrtValue.ortvalue_from_numpy(floats(1))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    for _ in range(2):
        (state,) = session.run_with_ort_values(["y"], {"x": state})
    assert_same(state.numpy(), floats(32))


def test_what_cannot_be_bound_is_refused():
    session = ebb.InferenceSession(model(DOUBLE))
    memory, frozen = floats(1, 2, 3), floats(1, 2)
    frozen.flags.writeable = False
    binding = session.io_binding()
    binding.bind_cpu_input("x", memory[:2])
    with pytest.raises(RuntimeError, match="no output is bound"):
        session.run_with_iobinding(binding)
    for array, error, words in [
        (memory[1:], ebb.InvalidArgument, "overlaps"),
        (frozen, ValueError, "read-only"),
        (floats(0), ebb.InvalidArgument, "shape"),
        (np.zeros(2), ebb.InvalidArgument, "float64"),
    ]:
        binding.bind_ortvalue_output("y", ebb.OrtValue.ortvalue_from_numpy(array))
        with pytest.raises(error, match=words):
            session.run_with_iobinding(binding)
    with pytest.raises(ebb.Unsupported, match="cuda"):
        binding.bind_output("y", "cuda")
    with pytest.raises(ValueError, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [1], 0)
    with pytest.raises(ValueError, match="session that made it"):
        ebb.InferenceSession(model(DOUBLE)).run_with_iobinding(binding)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(
        [memory, frozen, *binding.copy_outputs_to_cpu()], [floats(1, 2, 3), floats(1, 2), floats(2, 4)]
    )
