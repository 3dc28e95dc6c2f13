"""Keeps a session's model loaded for whoever uses it: again after an unload, and anew in the child of a fork.

| State    | `_recipe` | `model`    | The next run                                            |
|----------|-----------|------------|---------------------------------------------------------|
| Loaded   | Set       | Open       | Just runs                                               |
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
from ._errors import Cancelled, Closed, Gone, Interrupted, InvalidArgument
from ._idle import IdleTimer
from ._native import Model, ModelFile
from ._recipe import Recipe
from ._runtime import libraries

T = TypeVar("T")


class _Hindrances:
    """What may keep a model from being unloaded. The timer has this too, so it does not refer to the session."""

    def __init__(self, file: ModelFile | None, is_profiling: bool) -> None:
        self._file = file
        self.is_profiling = is_profiling
        # The run that a load is for has yet to begin.
        self.is_loading = False

    def are_none(self) -> bool:
        return not (self.is_profiling or self.is_loading) and (self._file is None or self._file.is_in_place())


class OnDemand:
    """One model, which is loaded at once."""

    def __init__(self, recipe: Recipe, idle_seconds: float | None) -> None:
        self._recipe: Recipe | None = recipe
        self._libraries = libraries()
        self._file = ModelFile(recipe.source) if isinstance(recipe.source, str) else None
        self._hindrances = _Hindrances(self._file, is_profiling=recipe.profile_prefix is not None)
        self._idle_seconds = idle_seconds
        # Held through a load and an unload. A signal's handler may come back here meanwhile.
        self._lock = threading.RLock()
        self.model: Model | None = None
        self._inherited: Model | None = None
        self._timer: IdleTimer | None = None
        _ALL.add(weakref.ref(self, _ALL.discard))
        try:
            self.info = self.load().info()
        except BaseException:
            self.close()
            raise
        self._recipe = recipe.again()

    def recover(self, model: Model, error: Gone | Cancelled) -> bool:
        """Drops `model` if a call has found it gone, and says whether to make that call again."""
        if isinstance(error, Gone):
            self._unload(model)
            return True
        # If closing the session is what has stopped the call, the next `load` raises `Closed`.
        return isinstance(error, Interrupted) or not model.is_open()

    def end_profiling(self) -> str:
        if not self._hindrances.is_profiling:
            return ""
        try:
            path = self.peek(Model.end_profiling, "")
        except InvalidArgument:
            path = ""  # The child of a fork has loaded the model again, with no profiler.
        self._hindrances.is_profiling = False
        return path

    def peek(self, work: Callable[[Model], T], otherwise: T) -> T:
        """Calls `work(model)` only if the model is loaded."""
        model = self.model or self._inherited
        try:
            return work(model) if model and model.is_open() else otherwise
        except Gone:
            return otherwise

    def unload_if_unused(self) -> bool:
        model = self.model or self._inherited
        if model and not (self._hindrances.are_none() and model.close_if_idle(0)):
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
        self._hindrances.is_loading = True
        try:
            with self._locked():
                if self.model is None:
                    model = self._inherited or self._load_anew()
                    if self._idle_seconds is not None:
                        self._timer = IdleTimer(model, self._idle_seconds, self._hindrances.are_none)
                    self.model, self._inherited = model, None
                self.check_open()
                return self.model
        finally:
            self._hindrances.is_loading = False

    def _load_anew(self) -> Model:
        while True:
            recipe = self.check_open()
            by_path = self._file if self._file and self._file.is_in_place() else None
            if self._file and not by_path:
                folder = os.path.dirname(os.fsdecode(recipe.source))
                recipe = recipe._replace(source=self._file.content(), data_dir=folder, snapshot=False)
            try:
                model = _native.load(self._libraries, recipe)
            except Interrupted:
                continue
            # Meanwhile a signal's handler may have closed the session, or the file may have been replaced.
            if self._recipe and (by_path is None or by_path.is_in_place()):
                return model
            model.close()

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
        self._hindrances.is_loading = False
        self.model, self._inherited = None, self.model or self._inherited
        if self._inherited:
            self._inherited.forget_runs()


# A WeakSet's callback is Python code, in which a KeyboardInterrupt would be lost.
_ALL: "set[weakref.ref[OnDemand]]" = set()


def _after_fork() -> None:
    _native.begin_process(threading.get_ident())
    for reference in list(_ALL):
        if on_demand := reference():
            on_demand._after_fork()


_native.begin_process(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_after_fork)
