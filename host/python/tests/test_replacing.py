"""Other people's code, unchanged: once on onnxruntime, and once after `replace_onnxruntime`."""

import importlib.util
import os
import pickle
import sys
import unittest
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES, IRIS, MINILM, assert_same, in_fresh_process, is_mapped, labels, output_of, proto

MODELS = FIXTURES / "models"


def save_answer(client, folder, on_ebb):
    if on_ebb:
        import ebb

        ebb.replace_onnxruntime()
    answer = globals()[client](Path(folder))
    assert is_mapped("onnxruntime_pybind11_state") != on_ebb
    Path(folder, "answer").write_bytes(pickle.dumps(answer))


def answers_of(client, tmp_path):
    """Ebb's, and then onnxruntime's."""
    for on_ebb in [True, False]:
        folder = tmp_path / str(on_ebb)
        folder.mkdir()
        output_of(save_answer, client.__name__, str(folder), on_ebb)
        yield pickle.loads((folder / "answer").read_bytes())


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    for name in ["minilm.onnx", "tokenizer.json", "tokenizer_config.json"]:
        (folder / name).symlink_to(MODELS / name)
    source = ModelSource(hf="Xenova/all-MiniLM-L6-v2")
    TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, source, 384, "minilm.onnx")
    embedding = TextEmbedding("minilm", cache_dir=str(folder), specific_model_path=str(folder))
    sea, tide, tax = embedding.embed(["The sea goes out.", "The tide is ebbing.", "File your taxes."])
    assert sea @ tide > sea @ tax + 0.2
    return [sea, tide, tax]


def rapidocr(_):
    import cv2
    from rapidocr_onnxruntime import RapidOCR

    page = np.full((300, 700, 3), 255, np.uint8)
    for row, text in enumerate(["Memory", "2048"]):
        cv2.putText(page, text, (30, 100 + 130 * row), cv2.FONT_HERSHEY_SIMPLEX, 2, (0, 0, 0), 4)
    lines, _ = RapidOCR()(page)
    assert [text for _, text, _ in lines] == ["Memory", "2048"]
    return lines


def piper(_):
    from piper import PiperVoice, SynthesisConfig

    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    (chunk,) = PiperVoice.load(MODELS / "piper.onnx").synthesize("The tide goes out.", without_noise)
    assert len(chunk.audio_float_array) > chunk.sample_rate / 2
    return chunk.audio_float_array


def quantization(folder):
    """The wheel's own tools make sessions, save optimized models and read their outputs."""
    import onnx
    import onnxruntime
    from onnxruntime.quantization import CalibrationDataReader, quant_pre_process, quantize_static

    product = proto("g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {0.5, -2}> { y = MatMul (x, w) }")
    onnx.save(product, folder / "a.onnx")
    feeds = [{"x": np.array([[step, 1]], np.float32)} for step in range(4)]

    class Reader(CalibrationDataReader):
        def get_next(self):
            return feeds.pop() if len(feeds) > 1 else None

    quant_pre_process(folder / "a.onnx", folder / "b.onnx", skip_symbolic_shape=True)
    quantize_static(folder / "b.onnx", folder / "c.onnx", Reader())
    return [
        (folder / "c.onnx").read_bytes(),
        onnxruntime.InferenceSession(folder / "c.onnx").run(None, feeds[0]),
    ]


@pytest.mark.parametrize("client", [fastembed, rapidocr, piper, quantization])
def test_a_library_gives_onnxruntimes_answers(client, tmp_path):
    assert_same(*answers_of(client, tmp_path))


def quantize_to_4_bits(on_ebb):
    if on_ebb:
        import ebb

        ebb.replace_onnxruntime()
    from onnxruntime.capi._pybind_state import quantize_matmul_4bits

    assert is_mapped("onnxruntime_pybind11_state") != on_ebb
    packed, scales, zeros = np.zeros((1, 1, 8), np.uint8), np.zeros(1, np.float32), np.zeros(1, np.uint8)
    quantize_matmul_4bits(packed, np.arange(16, dtype=np.float32)[:, None], scales, zeros, 16, 1, 16, False)
    assert packed.any()
    print(packed, scales, zeros)


def test_the_wheels_own_module_is_loaded_only_to_quantize_to_4_bits():
    assert output_of(quantize_to_4_bits, True) == output_of(quantize_to_4_bits, False)


def passed_backend_cases(folder):
    os.environ["ONNX_HOME"] = str(folder)
    warnings.simplefilter("ignore")
    import onnx.backend.test
    import onnxruntime.backend

    onnxruntime.set_default_logger_severity(4)
    # Its answers are random, and now and then the published ones.
    runner = onnx.backend.test.BackendTest(onnxruntime.backend).exclude("bernoulli")
    kinds = runner.test_cases
    if not os.environ.get("EBB_TEST_ALL"):
        del kinds["OnnxBackendRealModelTest"]
    # This spares each case a start of the runtime.
    _open = onnxruntime.InferenceSession(IRIS)
    passed = set()
    for kind in kinds.values():
        for case in unittest.defaultTestLoader.loadTestsFromTestCase(kind):
            result = case.run()
            if result.wasSuccessful() and not result.skipped:
                passed.add(case.id())
    return passed


def test_onnxs_backend_runner_passes_all_that_it_does_on_onnxruntime(tmp_path):
    ours, theirs = answers_of(passed_backend_cases, tmp_path)
    print(f"The backend runner passes {len(ours)} cases on Ebb, and {len(theirs)} on onnxruntime")
    assert len(theirs) > 1000 and sorted(theirs - ours) == []


@in_fresh_process
def test_the_replacement_has_the_wheels_place_and_ebbs_contents():
    import ebb

    real = importlib.util.find_spec("onnxruntime")
    ebb.replace_onnxruntime()
    ebb.replace_onnxruntime(memory_limit=1 << 25)
    import onnxruntime
    from onnxruntime.capi import _pybind_state, build_and_package_info
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented

    assert (InferenceSession, NotImplemented) == (ebb.InferenceSession, ebb.NotImplemented)
    assert _pybind_state.get_available_providers() == ebb.get_available_providers()
    assert onnxruntime.__version__ == build_and_package_info.__version__
    assert onnxruntime.__file__ == importlib.util.find_spec("onnxruntime").origin == real.origin
    assert (
        not hasattr(onnxruntime, "get_ep_devices")
        and importlib.util.find_spec("onnxruntime.training") is None
    )
    assert labels(onnxruntime.InferenceSession(IRIS)) == [1, 0, 2]
    with pytest.raises(MemoryError):
        onnxruntime.InferenceSession(MINILM)
    assert InferenceSession(IRIS, memory_limit=None).memory().limit_bytes != 1 << 25
    with pytest.raises(TypeError, match="idle_time"):
        ebb.replace_onnxruntime(idle_time=1)


@in_fresh_process
def test_it_is_too_late_once_onnxruntime_is_imported():
    import onnxruntime

    import ebb

    with pytest.raises(RuntimeError, match="imported already"):
        ebb.replace_onnxruntime()
    assert sys.modules["onnxruntime"] is onnxruntime
