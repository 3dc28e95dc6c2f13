"""Unloads a model that has had no run for a while."""

import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue

from ._native import Model, deliver_log

# The shortest wait, so that a long run does not keep the thread busy.
_LEAST_SECONDS = 0.01


class IdleTimer:
    """A thread that ends with its model, and does not keep that alive."""

    def __init__(self, model: Model, seconds: float, may_unload: Callable[[], bool]) -> None:
        self._seconds = seconds
        self._may_unload = may_unload
        # The garbage collector may call `put` at any moment, which only this kind of queue allows.
        self._end: SimpleQueue[object] = SimpleQueue()
        self._model = weakref.ref(model, self._end.put)
        self._thread = threading.Thread(target=self._watch, name="ebb-idle", daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        wait: float | None = self._seconds
        while wait is not None:
            try:
                self._end.get(timeout=min(max(wait, _LEAST_SECONDS), threading.TIMEOUT_MAX))
                return
            except Empty:
                wait = self._close_if_idle()
        deliver_log()

    def _close_if_idle(self) -> float | None:
        """The seconds until it should look again, if it should."""
        model = self._model()
        if model is None:
            return None
        if not self._may_unload():
            return max(self._seconds, 1)
        return None if model.close_if_idle(self._seconds) else self._seconds - (model.idle_seconds() or 0)

    def stop(self) -> None:
        self._end.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join()
