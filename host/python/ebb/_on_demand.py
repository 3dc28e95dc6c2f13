"""Keeps a session's model loaded for whoever uses it: again after an unload, and anew in the child of a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from . import _native
from ._errors import Cancelled, Closed, Fail, Gone, NoSuchFile
from ._idle import IdleTimer
from ._native import Model
from ._recipe import Recipe
from ._runtime import libraries

T = TypeVar("T")


def _stamp_of(source: str | bytes) -> tuple[int, int] | None:
    if isinstance(source, bytes):
        return None
    try:
        status = os.stat(source)
    except OSError as error:
        raise NoSuchFile(f"cannot load {source}: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns


class OnDemand:
    """One model, which is loaded at once."""

    def __init__(self, recipe: Recipe, idle_seconds: float | None) -> None:
        # `None` once it is closed.
        self._recipe: Recipe | None = recipe
        self._libraries = libraries()
        self._stamp = _stamp_of(recipe.source)
        self._idle_seconds = idle_seconds
        # Held through a load and an unload. A signal's or a logger's handler may come back here meanwhile.
        self._lock = threading.RLock()
        self._model: Model | None = None
        # A fork's parent's model, until it has been tried. It works here only if its engine had no threads.
        self._inherited: Model | None = None
        self._timer: IdleTimer | None = None
        _ALL.add(self)
        self.info = self._load().info()
        self._recipe = recipe.again()

    def use(self, work: Callable[..., T], *arguments: object) -> T:
        """Calls `work(model, *arguments)`, again if the model was lost, or Ctrl-C stopped it for nothing."""
        while True:
            model = self._model or self._load()
            try:
                return work(model, *arguments)
            except Gone:
                self._unload(model)
            except Terminated as error:
                raise Cancelled(*error.args) from None
            except Cancelled:
                # Either the model was closed, which the next round finds, or the handler of SIGINT raised nothing.
                pass

    def peek(self, work: Callable[[Model], T], otherwise: T) -> T:
        """The same, but only if the model is loaded."""
        model = self._model or self._inherited
        try:
            return work(model) if model and model.is_open() else otherwise
        except Gone:
            return otherwise

    def unload_if_unused(self) -> bool:
        with self._lock:
            model = self._model or self._inherited
            if model and model.close_if_idle(0) is not None:
                return False
            self._unload(model)
            return True

    def close(self) -> None:
        with self._lock:
            self._recipe = None
            self._unload(self._model or self._inherited)

    def check_open(self) -> Recipe:
        if self._recipe is None:
            raise Closed("the session is closed")
        return self._recipe

    def _load(self) -> Model:
        with self._lock:
            if self._model is None:
                model = self._inherited or self._load_anew()
                self._model, self._inherited = model, None
                if self._idle_seconds is not None:
                    self._timer = IdleTimer(model, self._idle_seconds)
            return self._model

    def _load_anew(self) -> Model:
        while True:
            recipe = self.check_open()
            if _stamp_of(recipe.source) != self._stamp:
                raise Fail(f"{recipe.source!r} has changed since the session was made; make a new one")
            try:
                model = _native.load(self._libraries, recipe)
            except Cancelled:
                continue  # The handler of SIGINT has raised nothing.
            self.check_open()
            return model

    def _unload(self, model: Model | None) -> None:
        """Another thread may have replaced `model` already."""
        with self._lock:
            if model and model in (self._model, self._inherited):
                timer, self._timer = self._timer, None
                self._model = self._inherited = None
                if timer:
                    timer.stop()
                model.close()

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._timer = None
        self._model, self._inherited = None, self._model or self._inherited


class Terminated(Exception):
    """What `work` raises in place of `Cancelled`, if it was stopped on purpose."""


_ALL: "weakref.WeakSet[OnDemand]" = weakref.WeakSet()


def _after_fork() -> None:
    _native.set_main_thread(threading.get_ident())
    for each in _ALL:
        each._after_fork()


_native.set_main_thread(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_after_fork)
