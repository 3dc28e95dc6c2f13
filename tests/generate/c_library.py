"""Models that show how the runtime uses the C library: its locale, and its way of aborting."""

import sys
from pathlib import Path

import onnx

MODELS = {
    # For x = [0.5], y is [1.25, 2.5, 1, 7 / 24]. Numbers are parsed as it loads and as it runs, one is
    # printed, and older runtimes parse the constants in the definition of HardSwish.
    "decimals": """
        decimals (float[1] x) => (float[4] y)
        <string[1] early = {"1.25"}, string[1] late = {"2.5"}, string[1] half = {"0.5"}> {
            folded = Cast <to = 1> (early)
            zero = Cast <to = 7> (x)
            chosen = Gather (late, zero)
            parsed = Cast <to = 1> (chosen)
            printed = Cast <to = 8> (x)
            is_same = Equal (printed, half)
            same = Cast <to = 1> (is_same)
            swish = HardSwish (x)
            y = Concat <axis = 0> (folded, parsed, same, swish)
        }""",
    # With no steps, the runtime calls std::terminate.
    "gru": """
        gru (float[steps, 1, 1] x) => (float[steps, 1, 1, 1] y)
        <float[1, 3, 1] w = {1, 2, 3}, float[1, 3, 1] r = {4, 5, 6}> {
            y = GRU <hidden_size = 1> (x, w, r)
        }""",
}

folder = Path(sys.argv[1])
folder.mkdir(parents=True)
for name, graph in MODELS.items():
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + graph)
    onnx.save(model, folder / f"{name}.onnx")
