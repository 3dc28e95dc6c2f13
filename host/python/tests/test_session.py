"""onnxruntime's API: descriptions, options, errors, and what is not supported."""

import enum
import json
import os
import pickle
import queue
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import DOUBLE, FIXTURES, FLOWERS, IRIS, MINILM, ROOT, assert_same, floats, labels, model, proto

import ebb

FOLDABLE = "g (float[1] x) => (float[1] y) <float[1] one = {1}> { two = Add (one, one) y = Mul (x, two) }"


def description_of(session):
    ports = [session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()]
    fields = "producer_name graph_name graph_description domain description version custom_metadata_map"
    return (
        [[(port.name, port.type, port.shape, str(port)) for port in some] for some in ports],
        [getattr(session.get_modelmeta(), field) for field in fields.split()],
        session.get_providers(),
        session.get_provider_options(),
    )


def options_with(**attributes):
    options = ebb.SessionOptions()
    vars(options).update(attributes)
    return options


def test_models_are_described_as_by_onnxruntime():
    graph = """g (float[n,?,3] a, int64 b, seq(string[2]) c, optional(bool[2]) d, map(int64,double) e, float[] f,
        float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Neg (w) }"""
    rich = proto(graph, ', producer_name: "é", domain: "d", model_version: 7, metadata_props: ["k" : "v"]')
    rich.doc_string, rich.graph.doc_string = "the model", "the graph"
    for source in [IRIS, str(MINILM), rich.SerializeToString()]:
        assert description_of(ebb.InferenceSession(source)) == description_of(
            onnxruntime.InferenceSession(source)
        )
    session = ebb.InferenceSession(rich.SerializeToString(), isolate=True)
    assert description_of(session) == description_of(onnxruntime.InferenceSession(rich.SerializeToString()))


def test_every_name_of_onnxruntimes_is_there_or_says_that_it_is_not():
    def check(ours, theirs, names):
        for name in names:
            try:
                own = getattr(ours, name)
            except ebb.Unsupported as error:
                assert isinstance(error, AttributeError) and name in str(error)
                continue
            if isinstance(own, enum.EnumMeta):
                members = getattr(theirs, name).__members__
                assert dict(own.__members__) == {key: int(value) for key, value in members.items()}
            elif not callable(own):
                assert own == (int if isinstance(own, int) else str)(getattr(theirs, name)), name

    def public(thing):
        return [name for name in dir(thing) if not name.startswith("_")]

    check(ebb, onnxruntime, [name for name in public(onnxruntime) if callable(getattr(onnxruntime, name))])
    for make in [
        lambda package: package.SessionOptions(),
        lambda package: package.RunOptions(),
        lambda package: package.InferenceSession(IRIS),
        lambda package: package.InferenceSession(IRIS).io_binding(),
        lambda package: package.OrtValue.ortvalue_from_numpy(floats(1)),
        lambda package: package.OrtDevice.make("cpu", 0),
    ]:
        ours, theirs = make(ebb), make(onnxruntime)
        check(ours, theirs, public(theirs))
        assert all(hasattr(ours, name) for name in dir(ours))
    with pytest.raises(NotImplementedError, match="Ebb does not support onnxruntime's SparseTensor"):
        ebb.SparseTensor.sparse_coo_from_numpy()
    assert not isinstance(1, ebb.SparseTensor | None)


def test_the_runtime_is_described_as_by_onnxruntime():
    for function in ["get_device", "get_version_string", "has_collective_ops"]:
        assert getattr(ebb, function)() == getattr(onnxruntime, function)()
    assert ebb.__version__ == onnxruntime.__version__
    assert ["AzureExecutionProvider", *ebb.get_available_providers()] == onnxruntime.get_available_providers()


def test_ebb_runtime_names_another_runtime(monkeypatch):
    with ebb.InferenceSession(IRIS) as newest:
        monkeypatch.setenv("EBB_RUNTIME", str(FIXTURES / "runtime-1.20.1/libonnxruntime.so.1.20.1"))
        assert (ebb.__version__, labels(ebb.InferenceSession(IRIS))) == ("1.20.1", labels(newest))
    monkeypatch.setenv("EBB_RUNTIME", "/no/such/runtime")
    with pytest.raises(ebb.RuntimeUnavailable, match="/no/such/runtime"):
        ebb.InferenceSession(IRIS)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("/no/such.onnx", "/no/such.onnx"),
        (b"junk", "."),
        (b"", "empty"),
        (model("g (float[1] x) => (float[1] y) { y = Unheard (x) }"), "Unheard"),
        (model("g (int16[1] x) => (int16[1] y) { y = MatMulInteger (x, x) }"), "int16"),
        (model("g (bfloat16[1] x) => (bfloat16[1] y) { y = Add (x, x) }"), "implementation"),
        (7, "a path or bytes"),
    ],
    ids=["missing", "junk", "empty", "unknown operator", "wrong type", "no kernel", "a number"],
)
def test_a_bad_model_raises_what_onnxruntime_does(source, words):
    with pytest.raises(Exception, match=".") as theirs:
        onnxruntime.InferenceSession(source, enable_fallback=False)
    with pytest.raises(getattr(ebb, theirs.typename, theirs.type), match=words):
        ebb.InferenceSession(source)


def test_a_path_may_be_any_bytes(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9 \xf0\x9f\x8c\x8a.onnx")
    path.write_bytes(IRIS.read_bytes())
    assert labels(ebb.InferenceSession(path)) == [1, 0, 2]


def test_external_data_is_beside_the_file_or_for_bytes_where_a_setting_says(tmp_path, monkeypatch):
    adding = proto("g (float[1] x) => (float[512] y) { y = Add (x, w) }")
    adding.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(512, dtype=np.float32), "w"))
    onnx.save(adding, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    content = (tmp_path / "m.onnx").read_bytes()
    options = ebb.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    sessions = [ebb.InferenceSession(tmp_path / "m.onnx"), ebb.InferenceSession(content, options)]
    monkeypatch.chdir(tmp_path)
    sessions.append(ebb.InferenceSession(content))
    sessions.append(ebb.InferenceSession("m.onnx"))
    monkeypatch.chdir("/")
    sessions.append(pickle.loads(pickle.dumps(sessions[-1])))
    assert all(session.unload() for session in sessions)
    (tmp_path / "m.onnx").unlink()
    for session in sessions:
        assert session.run(None, {"x": floats(1)})[0][-1] == 512


@pytest.mark.parametrize("version", ["1.20.1", "1.32.0"])
def test_optimization_is_as_asked_and_the_result_can_be_saved(tmp_path, monkeypatch, version):
    monkeypatch.setenv("EBB_RUNTIME", str(FIXTURES / f"runtime-{version}/libonnxruntime.so.{version}"))

    def nodes_left(level, **keywords):
        path = tmp_path / "optimized.onnx"
        options = options_with(graph_optimization_level=level, optimized_model_filepath=str(path))
        session = ebb.InferenceSession(model(FOLDABLE), options, **keywords)
        count = len(onnx.load(path).graph.node)
        path.unlink()
        session.unload()
        assert session.run(None, {"x": floats(3)})[0] == 6 and not path.exists()
        return count

    levels = ebb.GraphOptimizationLevel
    assert (nodes_left(levels.ORT_DISABLE_ALL), nodes_left(levels.ORT_ENABLE_BASIC)) == (2, 1)
    assert (
        nodes_left(levels.ORT_ENABLE_BASIC, disabled_optimizers=["ConstantSharing", "ConstantFolding"]) == 2
    )


def test_threads_dimensions_and_entries():
    options = options_with(intra_op_num_threads=3)
    options.add_free_dimension_override_by_name("n", 2)
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    sessions = [ebb.InferenceSession(model(DOUBLE), options) for _ in range(2)]
    options.intra_op_num_threads = 1
    for session in sessions:
        assert (session.memory().threads, session.get_inputs()[0].shape) == (2, [2])
        assert_same(session.run(None, {"x": floats(1e-40, 1)}), [floats(0, 2)])
        assert session.get_session_options().intra_op_num_threads == 3
    with pytest.raises(RuntimeError, match="unknown"):
        options.get_session_config_entry("unknown")


def test_profiling(tmp_path):
    options = options_with(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    session = ebb.InferenceSession(model(DOUBLE), options)
    session.run(None, {"x": floats(1)})
    assert not session.unload()
    assert "model_run" in {event["name"] for event in json.loads(Path(session.end_profiling()).read_text())}
    assert session.end_profiling() == ebb.InferenceSession(IRIS).end_profiling() == "" and session.unload()


@pytest.mark.skipif(not (FIXTURES / "include").is_dir(), reason="needs conda")
def test_custom_operators(tmp_path):
    library = tmp_path / "triple.so"
    source = ROOT / "tests/custom_operators/triple.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{FIXTURES}/include", source, "-o", library], check=True)
    options = ebb.SessionOptions()
    options.register_custom_ops_library(str(library))
    tripling = proto("g (float[n] x) => (float[n] y) { y = test.ebb.Triple (x) }")
    tripling.opset_import.add(domain="test.ebb", version=1)
    session = ebb.InferenceSession(tripling.SerializeToString(), options)
    assert_same(session.run(None, {"x": floats(2)}), [floats(6)])


def test_an_adapter_overrides_weights_also_after_an_unload(tmp_path):
    written = onnxruntime.AdapterFormat()
    written.set_parameters({"w": onnxruntime.OrtValue.ortvalue_from_numpy(floats(5))})
    written.export_adapter(str(tmp_path / "adapter"))
    adapter, options = ebb.LoraAdapter(), ebb.RunOptions()
    adapter.Load(tmp_path / "adapter")
    options.add_active_adapter(adapter)
    graph = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {1}> { y = Add (x, w) }"
    session = ebb.InferenceSession(model(graph))
    for _ in range(2):
        assert [session.run(None, {"x": floats(1)}, given)[0] for given in (options, None)] == [6, 2]
        session.unload()
    assert session.run(None, {"x": floats(1), "w": [2]})[0] == 3


def test_providers():
    cpu = "CPUExecutionProvider"
    tuned = [(cpu, {"arena_extend_strategy": "kSameAsRequested"})]
    for providers, options in [
        (onnxruntime.get_available_providers(), None),
        (tuned, None),
        ((cpu,), [{}]),
        ([], None),
    ]:
        assert ebb.InferenceSession(IRIS, None, providers, options).get_providers() == [cpu]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as warned:
        session = ebb.InferenceSession(IRIS, providers=["CUDAExecutionProvider"])
    session.set_providers([cpu])
    assert labels(session) == [1, 0, 2] and warned[0].filename == __file__
    for providers, options in [({cpu}, None), ([cpu], []), (tuned, [{}]), ([7], None), ([cpu], ["a"])]:
        with pytest.raises(ValueError, match="provider"):
            ebb.InferenceSession(IRIS, None, providers, options, enable_fallback=False)
        with pytest.warns(UserWarning, match="running on the CPU"):
            assert ebb.InferenceSession(IRIS, None, providers, options).get_providers() == [cpu]


def test_another_provider_gets_a_process_of_its_own(monkeypatch):
    monkeypatch.setenv("EBB_RUNTIME", str(FIXTURES / "openvino-1.24.1/libonnxruntime.so.1.24.1"))
    name, options = "OpenVINOExecutionProvider", {"device_type": "CPU"}
    with ebb.InferenceSession(model(DOUBLE)) as session:
        session.set_providers([name], [options])
        assert (session.get_providers()[0], session.get_provider_options()[name]) == (name, options)
        assert_same(session.run(None, {"x": floats(2)}), [floats(4)])
    with pytest.raises(ebb.Unsupported, match="isolat"):
        ebb.InferenceSession(model(DOUBLE), providers=[(name, options)], isolate=False)


def test_run_async_calls_back():
    session, told = ebb.InferenceSession(IRIS), queue.SimpleQueue()
    session.run_async(["output_label"], FLOWERS, lambda *all: told.put(all), "mine")
    outputs, *rest = told.get(timeout=60)
    assert (outputs[0].tolist(), rest) == ([1, 0, 2], ["mine", ""])
    session.run_async(["unknown"], FLOWERS, lambda *all: told.put(all), None)
    assert "unknown" in told.get(timeout=60)[2]


def test_an_unknown_keyword_is_ignored_as_by_onnxruntime_but_with_a_warning():
    with pytest.warns(UserWarning, match="memory_limt"):
        assert labels(ebb.InferenceSession(IRIS, memory_limt=1)) == [1, 0, 2]
