"""What Python's own tokenizer and runtime make of sentences.

Usage: reference.py TOKENIZER MODEL SENTENCE...
Prints a line for each: its similarity to the first, then its token ids.
"""

import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.padding = None
session = onnxruntime.InferenceSession(sys.argv[2])
first = None
for encoding in map(tokenizer.compile().encode, sys.argv[3:]):
    ids = np.array([encoding.ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    vector /= np.linalg.norm(vector)
    first = vector if first is None else first
    print(first @ vector, *encoding.ids)
