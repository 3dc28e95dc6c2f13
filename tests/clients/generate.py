"""An ordinary user of onnxruntime-genai: generates tokens in three ways, and prints them and the last logits."""

import hashlib
import sys

import numpy as np
import onnxruntime_genai as genai

model = genai.Model(sys.argv[1])
for search in [{}, {"do_sample": True, "top_k": 20, "random_seed": 1}, {"past_present_share_buffer": False}]:
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(min_length=100, max_length=100, **search)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(np.arange(10, 30, dtype=np.int32))
    while not generator.is_done():
        generator.generate_next_token()
    tokens = generator.get_sequence(0).tolist()
    assert len(set(tokens)) > 40, tokens
    print(tokens, hashlib.sha256(generator.get_output("logits").tobytes()).hexdigest())
