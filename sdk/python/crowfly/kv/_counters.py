"""What a cache has done, and what has gone wrong."""

import logging
import threading
from collections import Counter
from typing import TypedDict, cast

from crowfly._core.connection import printable

log = logging.getLogger("crowfly.kv")


class Stats(TypedDict):
    """Chunks, unless the name says otherwise, since the cache was made."""

    lookups: int
    lookup_hits: int
    gets: int
    get_hits: int
    puts: int
    stored: int
    read_bytes: int
    written_bytes: int
    unreadable: int  # Damaged, lost, or of another size than the buffer.
    errors: int  # Calls to the gateway or the devices that failed.
    skipped: int  # Not tried, because of an outage or a full queue.
    outages: int
    requests: int  # To the gateway.


class Counters:
    """Any thread may use it."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._logged: set[str] = set()

    def add(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)

    def warn_once(self, kind: str, message: str) -> None:
        with self._lock:
            if kind in self._logged:
                return
            self._logged.add(kind)
        log.warning("%s: %s (more of this kind are only counted)", self._url, printable(message))

    def stats(self) -> Stats:
        with self._lock:
            return cast(Stats, {name: self._counts[name] for name in Stats.__annotations__})
