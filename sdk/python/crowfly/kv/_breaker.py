"""A circuit breaker: during an outage only its own probe waits for the gateway."""

import threading
from collections.abc import Callable

from crowfly import _native
from crowfly._core.connection import printable
from crowfly.kv._counters import Counters, log

_PROBE_INTERVAL_S = 1


def is_refusal(error: Exception) -> bool:
    """Whether the server answered, and only a change of settings will make it answer otherwise."""
    if not isinstance(error, _native.Error):
        return isinstance(error, ValueError)
    return error.kind == _native.ErrorKind.no_direct_path or (
        300 <= error.http_status < 500 and error.http_status not in (408, 429)
    )


def cause_of(error: Exception) -> str:
    is_late = isinstance(error, _native.Error) and error.kind == _native.ErrorKind.cancelled
    return "the gateway or a device did not answer in time" if is_late else printable(str(error))


class Breaker:
    def __init__(self, url: str, probe: Callable[[], object], counters: Counters) -> None:
        self.is_open = False
        self._url, self._probe, self._counters = url, probe, counters
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._prober: threading.Thread | None = None

    def trip(self, error: Exception) -> None:
        with self._lock:
            if self.is_open:
                return
            self.is_open = True
            self._counters.add(outages=1)
            log.warning("%s: every chunk is a miss until the cache answers again: %s", self._url, cause_of(error))
            self._prober = threading.Thread(target=self._await_answer, name="crowfly-kv-probe", daemon=True)
            self._prober.start()

    def close(self) -> None:
        self._closing.set()
        if self._prober:
            self._prober.join()

    def _await_answer(self) -> None:
        while not self._closing.wait(_PROBE_INTERVAL_S):
            try:
                self._probe()
            except Exception as error:
                if is_refusal(error):
                    self._counters.warn_once("refused", f"the gateway refuses the cache: {error}")
            else:
                log.warning("%s: the cache answers again", self._url)
                self.is_open = False
                return
