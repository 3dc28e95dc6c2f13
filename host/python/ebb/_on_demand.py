"""Keeps a session's model loaded for whoever uses it: again after an unload, and anew in the child of a fork.

| State    | `_recipe` | `model`    | The next run                                            |
|----------|-----------|------------|---------------------------------------------------------|
| Loaded   | Set       | Open       | Takes no lock                                           |
| Idle     | Set       | Closed     | Gets `Gone` from what the timer has closed, and loads   |
| Unloaded | Set       | `None`     | Loads                                                   |
| Forked   | Set       | `None`     | Tries `_inherited`, and loads if that gives `Gone`      |
| Closed   | `None`    | `None`     | Raises `Closed`                                         |
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from . import _native
from ._errors import Cancelled, Closed, Gone, Interrupted
from ._idle import IdleTimer
from ._model_file import ModelFile
from ._native import Model
from ._recipe import Recipe
from ._runtime import libraries

T = TypeVar("T")


class OnDemand:
    """One model, which is loaded at once."""

    def __init__(self, recipe: Recipe, idle_seconds: float | None) -> None:
        self._recipe: Recipe | None = recipe
        self._libraries = libraries()
        self._file = file = ModelFile(recipe.source) if isinstance(recipe.source, str) else None
        # An unload must lose neither the model nor a profile. The timer has this too, so it does not refer to `self`.
        is_profiled = recipe.profile_prefix is not None
        self._may_unload: Callable[[], bool] = lambda: (
            not is_profiled and (file is None or file.is_in_place())
        )
        self._idle_seconds = idle_seconds
        # Held through a load and an unload. A signal's handler may come back here meanwhile.
        self._lock = threading.RLock()
        self.model: Model | None = None
        self._inherited: Model | None = None
        self._timer: IdleTimer | None = None
        _ALL.add(self)
        self.info = self.load().info()
        self._recipe = recipe.again()

    def may_try_again(self, model: Model, error: Gone | Cancelled) -> bool:
        """After a call on `model` has failed. If the session has been closed, the next `load` says so."""
        if isinstance(error, Gone):
            self._unload(model)
            return True
        return isinstance(error, Interrupted) or not model.is_open()

    def peek(self, work: Callable[[Model], T], otherwise: T) -> T:
        """Calls `work(model)` only if the model is loaded."""
        model = self.model or self._inherited
        try:
            return work(model) if model and model.is_open() else otherwise
        except Gone:
            return otherwise

    def unload_if_unused(self) -> bool:
        model = self.model or self._inherited
        if model and not (self._may_unload() and model.close_if_idle(0)):
            return False
        self._unload(model)
        return True

    def close(self) -> None:
        # A load that is under way ends first.
        with self._lock:
            self._recipe = None
        self._unload(self.model or self._inherited)
        if self._file:
            self._file.close()

    def check_open(self) -> Recipe:
        if self._recipe is None:
            raise Closed("the session is closed")
        return self._recipe

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The log follows the lock's release, since a handler on another thread may be waiting for that."""
        try:
            with self._lock:
                yield
        finally:
            _native.deliver_log()

    def load(self) -> Model:
        with self._locked():
            if self.model is None:
                model = self._inherited or self._load_anew()
                self.check_open()
                if self._idle_seconds is not None:
                    self._timer = IdleTimer(model, self._idle_seconds, self._may_unload)
                self.model, self._inherited = model, None
            return self.model

    def _load_anew(self) -> Model:
        recipe = self.check_open()
        if self._file and not self._file.is_in_place():
            recipe = recipe._replace(source=self._file.content(), snapshot=False)
        while True:
            try:
                return _native.load(self._libraries, recipe)
            except Interrupted:
                self.check_open()

    def _unload(self, model: Model | None) -> None:
        with self._locked():
            # Another thread may have replaced it already.
            if model is None or model not in (self.model, self._inherited):
                return
            model.close()
            timer, self._timer = self._timer, None
            self.model = self._inherited = None
        if timer:
            timer.stop()

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._timer = None
        self.model, self._inherited = None, self.model or self._inherited
        if self._inherited:
            self._inherited.forget_runs()


_ALL: "weakref.WeakSet[OnDemand]" = weakref.WeakSet()


def _after_fork() -> None:
    _native.begin_process(threading.get_ident())
    for each in _ALL:
        each._after_fork()


_native.begin_process(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_after_fork)
