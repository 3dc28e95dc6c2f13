"""Unloads a model that has had no run for a while."""

import threading
import weakref
from queue import Empty, SimpleQueue

from ._native import Model

# The shortest wait, so that a long run does not keep the thread busy.
_LEAST_SECONDS = 0.01


class IdleTimer:
    """A thread that ends with its model, and does not keep that alive."""

    def __init__(self, model: Model, seconds: float) -> None:
        self._seconds = seconds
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

    def _close_if_idle(self) -> float | None:
        model = self._model()
        return model.close_if_idle(self._seconds) if model else None

    def stop(self) -> None:
        """Afterwards no unload of its own is under way."""
        self._end.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join()
