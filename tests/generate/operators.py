"""Turns ONNX's operator cases into two suites: as published, and with their inputs as initializers.

Every case that plain ONNX Runtime can run is kept, and Ebb must give the runtime's very bits, also where those
are not the published answer. The output lists what was dropped or differs, and the counts.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import OptionalProto, SequenceProto, TensorProto, numpy_helper
from suite import Sequence, Suite, named, run_plain

CASES = Path(onnx.__file__).parent / "backend/test/data/node"


def from_proto(proto, declared):
    if isinstance(proto, OptionalProto):
        held = [field for field in ("tensor_value", "sequence_value") if proto.HasField(field)]
        return from_proto(getattr(proto, held[0]), declared.optional_type.elem_type) if held else None
    if isinstance(proto, SequenceProto):
        return Sequence(list(proto.tensor_values), declared.sequence_type.elem_type.tensor_type.elem_type)
    return proto


def read(folder, stem, ports):
    kinds = {"tensor_type": TensorProto, "sequence_type": SequenceProto, "optional_type": OptionalProto}
    values = {}
    for index, port in enumerate(ports):
        data = (folder / f"test_data_set_0/{stem}_{index}.pb").read_bytes()
        values[port.name] = from_proto(kinds[port.type.WhichOneof("value")].FromString(data), port.type)
    return values


def close(got, want):
    """Within 1e-5 plus a relative 1e-3, or more for the types that have fewer digits."""
    if got is None or want is None:
        return got is want
    if isinstance(want, Sequence):
        return len(got.items) == len(want.items) and all(map(close, got.items, want.items))
    if got.data_type != want.data_type or list(got.dims) != list(want.dims):
        return False
    if want.data_type == TensorProto.STRING:
        return list(got.string_data) == list(want.string_data)
    relative = {TensorProto.BFLOAT16: 2**-6, TensorProto.FLOAT16: 2**-8}.get(want.data_type, 1e-3)
    got, want = (numpy_helper.to_array(proto).astype(np.float64) for proto in (got, want))
    return np.allclose(got, want, rtol=relative, atol=1e-5, equal_nan=True)


def add_if_it_runs(suite, name, path, inputs, published):
    try:
        outputs = run_plain(path, inputs)
    except Exception as error:  # noqa: BLE001 - the runtime's error types share no other base.
        print(f"{suite.folder.name}: {name}: {str(error).splitlines()[0][:200]}")
        return
    suite.add(name, path, inputs, outputs)
    if not all(close(outputs[key], published[key]) for key in published):
        print(f"{suite.folder.name}: {name}: differs from the published answer")


def main(root):
    # StringNormalizer loads a locale into libc for good, so it has a suite and a baseline of its own.
    fed, embedded, locale = (Suite(root / name) for name in ("fed", "embedded", "locale"))
    for folder in sorted(CASES.iterdir()):
        # Their answers differ from run to run.
        if folder.name.startswith("test_bernoulli") and "seed" not in folder.name:
            continue
        model = onnx.load(folder / "model.onnx")
        inputs = read(folder, "input", model.graph.input)
        published = read(folder, "output", model.graph.output)
        if any(node.op_type == "StringNormalizer" for node in model.graph.node):
            # The default is en_US.UTF-8, which many machines lack.
            model.graph.node[0].attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
            add_if_it_runs(locale, folder.name, locale.save(folder.name, model), inputs, published)
            continue
        add_if_it_runs(fed, folder.name, folder / "model.onnx", inputs, published)

        for port in [port for port in model.graph.input if port.type.HasField("tensor_type")]:
            model.graph.initializer.append(named(port.name, inputs.pop(port.name)))
            model.graph.input.remove(port)
        model.ir_version = max(model.ir_version, 4)  # Before 4, an initializer had to be an input too.
        add_if_it_runs(embedded, folder.name, embedded.save(folder.name, model), inputs, published)
    print(f"kept {fed.count} fed, {locale.count} with a locale, {embedded.count} embedded")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
