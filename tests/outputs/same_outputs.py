"""Requires the file that save.c saved to hold exactly the bytes that ONNX Runtime's Python package gives."""

import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2

iris = onnxruntime.InferenceSession(os.environ["EBB_IRIS"], options)
flowers = np.float32([[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]])
labels, maps = iris.run(["output_label", "output_probability"], {"input": flowers})
probabilities = np.float32([[row[key] for key in sorted(row)] for row in maps])

minilm = onnxruntime.InferenceSession(Path(os.environ["EBB_FIXTURES"], "models/minilm.onnx"), options)
ids = np.int64([[101, 1996, 10401, 3632, 2041, 2153, 1012, 102]])
sentence = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
(embedding,) = minilm.run(["last_hidden_state"], sentence)

with open(sys.argv[1], "rb") as saved:
    for expected in (labels, probabilities, embedding):
        found = np.frombuffer(saved.read(expected.nbytes), expected.dtype).reshape(expected.shape)
        np.testing.assert_array_equal(found, expected)
    assert not saved.read()
