"""`IOBinding`: a run's inputs and outputs, given ahead of it."""

import signal
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._devices import require_cpu
from ._elements import code_of
from ._forms import Array, Extras, Raw, size_of, tensor_over, without_raw
from ._options import RunOptions
from ._runner import Runner
from ._values import OrtValue


class _ForeignMemory:
    """Shows NumPy bytes that the caller keeps alive."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
        }


def _tensor_at(address: int, element_type: Any, shape: Sequence[int]) -> "Array | Raw":
    code = code_of(element_type)
    size = size_of(code, shape)
    if size and not address:
        raise ValueError("buffer_ptr is null")
    return tensor_over(np.asarray(_ForeignMemory(address, size)) if size else bytearray(), code, shape)


class IOBinding:
    """Tensors that are bound are read and written in place, by each run anew."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # In the order of binding. Those that have no memory of the caller's are `None`.
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory must stay valid for as long as it is bound."""
        require_cpu(device_type)
        self._inputs[name] = OrtValue(_tensor_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run gives a new value."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        else:
            self._buffers[name] = OrtValue(_tensor_at(buffer_ptr, element_type, shape))
        self._results.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue if ortvalue.has_value() else None
        self._results.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return [buffer or self._results.get(name, OrtValue(None)) for name, buffer in self._buffers.items()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        outputs = [without_raw(value._content) for value in self.get_outputs()]
        return [output.copy() if isinstance(output, np.ndarray) else output for output in outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for on the CPU."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for on the CPU."""

    def _run(self, runner: Runner, options: RunOptions | None, extras: Extras) -> None:
        if not self._buffers:
            raise RuntimeError("no output is bound")
        buffers = [(name, buffer._tensor()) for name, buffer in self._buffers.items() if buffer]
        if buffers:
            # This run cannot be made again, so it is not stopped for a handler that may let the program go on.
            has_own_handler = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
            extras = extras._replace(buffers=buffers, ignores_interrupts=has_own_handler)
        names = list(self._buffers)
        outputs = runner.run(names, self._inputs, options, extras)
        self._results = dict(zip(names, map(OrtValue, outputs), strict=True))
