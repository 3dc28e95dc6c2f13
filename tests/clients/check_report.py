"""Checks, by the drop-in's report, that a client's own options got it the lean load and then the cache."""

import json
import sys
from pathlib import Path

lines = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
loads = [line for line in lines if line["event"] == "loaded"]
largest = max(loads, key=lambda line: line["live_bytes"])
assert not largest["prepared"] and largest["peak_bytes"] < 1.2 * largest["live_bytes"], largest
assert any(line["prepared"] for line in loads if line["model"] == largest["model"]), loads
