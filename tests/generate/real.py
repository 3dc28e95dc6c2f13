"""A suite of the downloaded models, with the answers of ONNX Runtime's Python package."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
from suite import Suite, run_plain, tensor

MODELS = Path(os.environ["EBB_FIXTURES"]) / "models"


def sentences():
    vocabulary = (MODELS / "vocab.txt").read_text(encoding="utf-8").split("\n")
    texts = ("[CLS] the tide goes out again . [SEP]", "[CLS] where is the beach ? [SEP]")
    rows = [[vocabulary.index(word) for word in text.split()] for text in texts]
    ids = np.array([row + [0] * (16 - len(row)) for row in rows], np.int64)
    return {
        "input_ids": tensor(ids),
        "attention_mask": tensor(ids != 0, np.int64),
        "token_type_ids": tensor(ids * 0),
    }


def main(folder):
    phonemes = [1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 2]
    piper = {
        "input": tensor([phonemes], np.int64),
        "input_lengths": tensor([len(phonemes)], np.int64),
        "scales": tensor([0, 1, 0], np.float32),  # No noise, so that the speech is the same each time.
    }
    kokoro = {
        "input_ids": tensor([[0, 50, 83, 54, 156, 0]], np.int64),
        "style": tensor(np.zeros((1, 256)), np.float32),
        "speed": tensor([1], np.float32),
    }
    suite = Suite(folder)
    for name, inputs in {
        "minilm": sentences(),
        "minilm_q": sentences(),
        "piper": piper,
        "kokoro": kokoro,
    }.items():
        path = MODELS / f"{name}.onnx"
        suite.add(name, path, inputs, run_plain(path, inputs))
    suite.add(
        "iris",
        os.environ["EBB_IRIS"],
        {"input": tensor([[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3]], np.float32)},
    )
    # A model of IR version 3, which makes its weights from constants as it loads.
    resnet = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    suite.add("resnet", resnet, {"gpu_0/data_0": tensor(np.ones((1, 3, 224, 224)), np.float32)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
