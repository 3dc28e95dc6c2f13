"""Prints the tokens that ONNX Runtime generates with a cache that grows: DECODER COUNT TOKEN..."""

import sys

import numpy as np
import onnxruntime as ort

session = ort.InferenceSession(sys.argv[1])
tokens = list(map(int, sys.argv[3:]))
caches = {
    port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in session.get_inputs()[2:]
}
length = 0
for _ in range(int(sys.argv[2])):
    length += len(tokens)
    inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, length), np.int64)}
    logits, *present = session.run(None, inputs | caches)
    caches = dict(zip(caches, present, strict=True))
    tokens = [logits[0, -1].argmax()]
    print(tokens[0])
