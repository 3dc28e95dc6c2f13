"""Starts the `ebb` command that the package carries, on the runtime that sessions use."""

import os
import sys
from typing import NoReturn

from ._runtime import PACKAGE, libraries


def main() -> NoReturn:
    environment = dict(os.environ)
    if runtime := libraries().runtime:
        environment["EBB_RUNTIME"] = runtime
    os.execve(os.path.join(PACKAGE, "bin", "ebb"), ["ebb", *sys.argv[1:]], environment)
