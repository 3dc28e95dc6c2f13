"""A model's file, which a session may have to load again long after the program has replaced or removed it."""

import mmap
import os
import weakref

from ._errors import Fail, NoSuchFile


def _stamp_of(file: str | int) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class ModelFile:
    """It holds the file open. External data is found by name at each load."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise NoSuchFile(f"cannot load {path}: {error.strerror}") from None
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self._stamp = _stamp_of(self._descriptor)

    def is_in_place(self) -> bool:
        return _stamp_of(self._path) == self._stamp

    def content(self) -> bytes:
        if _stamp_of(self._descriptor) != self._stamp:
            raise Fail(f"{self._path} has been written to since the session was made; make a new one")
        with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as mapping:
            return mapping[:]
