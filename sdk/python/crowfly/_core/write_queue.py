"""Keeps an upload busy, in bounded memory."""

from collections import deque

from crowfly._core.handles import Pending, Upload


class WriteQueue:
    """Gathers writes of under `short_bytes`, and has under `in_flight_bytes` in flight beyond its oldest write."""

    def __init__(self, upload: Upload, short_bytes: int, in_flight_bytes: int) -> None:
        self.upload = upload
        self.size = 0
        self._short_bytes, self._most_in_flight_bytes = short_bytes, in_flight_bytes
        self._gathered = bytearray()
        self._in_flight: deque[tuple[Pending, int]] = deque()
        self._in_flight_bytes = 0

    def add(self, data: bytes | memoryview, copy: bool = False) -> None:
        """Without `copy`, the data must not change until finish() has returned, or the upload has ended."""
        self.size += len(data)
        if copy or len(data) < self._short_bytes:
            self._gathered += data
            if len(self._gathered) >= self._short_bytes:
                self.flush()
        else:
            self.flush()
            self._start(memoryview(data))

    def flush(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._start(memoryview(gathered))

    def finish(self) -> None:
        self.flush()
        while self._in_flight:
            self._finish_oldest()

    def _start(self, view: memoryview) -> None:
        self._in_flight.append((self.upload.start(view), len(view)))
        self._in_flight_bytes += len(view)
        while self._in_flight_bytes - self._in_flight[0][1] >= self._most_in_flight_bytes:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        pending, size = self._in_flight.popleft()
        self._in_flight_bytes -= size
        pending.wait()
