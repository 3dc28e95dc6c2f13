"""Writes a Llama-like decoder with seeded weights, in the layout that onnxruntime-genai reads.

It is small, or with --large has the sizes of SmolLM2-135M and 4-bit weights.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

IS_LARGE = "--large" in sys.argv
LAYERS, HEADS, SHARED_HEADS, HEAD_SIZE, HIDDEN, VOCABULARY, CONTEXT = (
    (30, 9, 3, 64, 1536, 49152, 4096) if IS_LARGE else (4, 8, 2, 32, 1024, 2000, 256)
)
WIDTH = HEADS * HEAD_SIZE
# So many 4-bit weights share a scale.
BLOCK = 32

random = np.random.default_rng(1)
nodes, weights = [], []


def constant(values):
    weights.append(numpy_helper.from_array(values, f"w{len(weights)}"))
    return weights[-1].name


def op(kind, *inputs, outputs=(), **attributes):
    outputs = outputs or [f"v{len(nodes)}"]
    nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
    return outputs[0]


def linear(x, rows, columns, **options):
    if IS_LARGE:
        packed = random.integers(0, 256, (columns, rows // BLOCK, BLOCK // 2), np.uint8)
        scales = random.standard_normal(columns * rows // BLOCK, np.float32) / np.float32(5 * rows**0.5)
        sizes = {"K": rows, "N": columns, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        return op(
            "MatMulNBits", x, constant(packed), constant(scales), domain="com.microsoft", **sizes, **options
        )
    matrix = random.standard_normal((rows, columns), np.float32) / np.float32(rows**0.5)
    return op("MatMul", x, constant(matrix), **options)


def normalize(x):
    return op("SimplifiedLayerNormalization", x, constant(np.ones(WIDTH, np.float32)), axis=-1)


def cache_names(stem, layer):
    return [f"{stem}.{layer}.{part}" for part in ("key", "value")]


def graph():
    angles = np.outer(np.arange(CONTEXT), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False))
    rotary = [constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
    one = constant(np.array([1]))
    last = op("Cast", op("Sub", op("ReduceSum", "attention_mask", one), one), to=TensorProto.INT32)
    total = op(
        "Cast", op("Gather", op("Shape", "attention_mask"), constant(np.array(1))), to=TensorProto.INT32
    )

    x = op("Gather", constant(random.standard_normal((VOCABULARY, WIDTH), np.float32)), "input_ids")
    for layer in range(LAYERS):
        normal = normalize(x)
        projected = [
            linear(normal, WIDTH, heads * HEAD_SIZE) for heads in (HEADS, SHARED_HEADS, SHARED_HEADS)
        ]
        attention = op(
            "GroupQueryAttention",
            *projected,
            *cache_names("past_key_values", layer),
            last,
            total,
            *rotary,
            outputs=[f"attention{layer}", *cache_names("present", layer)],
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=SHARED_HEADS,
            do_rotary=1,
        )
        x = op("Add", x, linear(attention, WIDTH, WIDTH))
        normal = normalize(x)
        gated = op("Mul", op("Relu", linear(normal, WIDTH, HIDDEN)), linear(normal, WIDTH, HIDDEN))
        x = op("Add", x, linear(gated, HIDDEN, WIDTH))
    linear(normalize(x), WIDTH, VOCABULARY, outputs=["logits"])

    def caches(stem, length):
        names = [name for layer in range(LAYERS) for name in cache_names(stem, layer)]
        return [port(name, TensorProto.FLOAT, ["batch", SHARED_HEADS, length, HEAD_SIZE]) for name in names]

    port = helper.make_tensor_value_info
    inputs = [port("input_ids", TensorProto.INT64, ["batch", "new"])]
    inputs += [
        port("attention_mask", TensorProto.INT64, ["batch", "all"]),
        *caches("past_key_values", "past"),
    ]
    outputs = [port("logits", TensorProto.FLOAT, ["batch", "new", VOCABULARY]), *caches("present", "all")]
    return helper.make_graph(nodes, "decoder", inputs, outputs, weights)


def configuration():
    decoder = {
        "filename": "model.onnx",
        "session_options": {"intra_op_num_threads": 2},
        "head_size": HEAD_SIZE,
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": SHARED_HEADS,
        "num_hidden_layers": LAYERS,
    }
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    model = {
        "type": "llama",
        "vocab_size": VOCABULARY,
        "context_length": CONTEXT,
        "decoder": decoder,
    } | tokens
    return {"model": model, "search": {"max_length": CONTEXT, "past_present_share_buffer": True}}


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph(), opset_imports=opsets, ir_version=10), folder / "model.onnx")
    (folder / "genai_config.json").write_text(json.dumps(configuration()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
