"""Deadlines for native calls, whose own patience with a hung device is half a minute."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from crowfly import _native

_INTERVAL_S = 0.25


class Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[_native.Stop, float] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="crowfly-kv-watchdog", daemon=True)
        self._thread.start()

    @contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        """After that long, this thread's native calls fail as cancelled."""
        stop = _native.Stop()
        self._deadlines[stop] = time.monotonic() + seconds
        _native.set_stop(stop)
        try:
            yield
        finally:
            _native.set_stop(None)
            del self._deadlines[stop]

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed.wait(_INTERVAL_S):
            for stop, deadline in self._deadlines.copy().items():
                if time.monotonic() > deadline:
                    stop.request()
