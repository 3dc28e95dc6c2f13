"""Writes the zip files that stand in for an app's package.

usage: package.py FOLDER ABI PLUGIN DROP_IN RUNTIME MODEL OPERATORS
It prints the offset and the length of the model in base.apk.
"""

import struct
import sys
import zipfile
from pathlib import Path

PAGE = 16 << 10


def add(package, name, content, align, method=zipfile.ZIP_STORED):
    """Pads the entry's header, as zipalign does, and gives the offset of its content."""
    entry = zipfile.ZipInfo(name)
    unpadded = package.fp.tell() + 30 + len(name) + 4
    padding = -unpadded % align
    entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
    package.writestr(entry, content, method)
    return unpadded + padding


def main(folder, abi, *files):
    plugin, drop_in, runtime, model, operators = (Path(file).read_bytes() for file in files)
    with zipfile.ZipFile(Path(folder, "base.apk"), "w") as package:
        add(package, "classes.dex", bytes(1000), 1, zipfile.ZIP_DEFLATED)
        add(package, "lib/armeabi-v7a/libonnxruntime.so", b"for another processor", PAGE)
        add(package, f"lib/{abi}/libebb.so", plugin, PAGE)
        add(package, f"lib/{abi}/libonnxruntime.so", runtime, PAGE)
        add(package, f"lib/{abi}/libfreer.so", operators, PAGE)
        print(add(package, "assets/model.onnx", model, 4), len(model))
    with zipfile.ZipFile(Path(folder, "drop-in.apk"), "w") as package:
        add(package, f"lib/{abi}/libonnxruntime.so", drop_in, PAGE)
        add(package, f"lib/{abi}/libonnxruntime_real.so", runtime, PAGE)
    with zipfile.ZipFile(Path(folder, "bad.apk"), "w") as package:
        add(package, "unaligned.so", runtime[:PAGE], 4)
        add(package, "compressed.so", runtime[:PAGE], PAGE, zipfile.ZIP_DEFLATED)
        add(package, "truncated.so", runtime[:PAGE], PAGE)
        # What follows must not pass for the rest of it.
        add(package, "filler", bytes(len(runtime)), 1)
    Path(folder, "cut.apk").write_bytes(Path(folder, "bad.apk").read_bytes()[: 3 * PAGE])


if __name__ == "__main__":
    main(*sys.argv[1:])
