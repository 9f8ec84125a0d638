"""A new object, as a file that is written in order."""

import threading
from typing import Any

from crowfly._core import fork
from crowfly._core.buffers import view_of
from crowfly._core.handles import Upload
from crowfly._core.output import Output
from crowfly._core.write_queue import WriteQueue

_GATHERED_BYTES = 1 << 20
_MAX_COPIED_BYTES = 4 << 20
_IN_FLIGHT_BYTES = 27 << 20  # With the oldest write, that is under 32 MiB.
_RESPONSE_FIELDS = {
    "etag": "ETag",
    "x-amz-version-id": "VersionId",
    "x-amz-expiration": "Expiration",
    "x-amz-checksum-crc32c": "ChecksumCRC32C",
}


class Writer(Output):
    """A binary file from open_writer(). Nothing is visible until it commits.

    It commits on commit(), on close(), and at the end of a `with` block. It aborts instead after any error of its own,
    when it is closed on account of an exception, as wrappers such as TextIOWrapper and GzipFile do, and when it is
    collected.
    """

    mode = "wb"

    def __init__(self, upload: Upload, name: str) -> None:
        self.name = name
        self.response: dict[str, Any] | None = None
        """What commit() returns, once it has."""
        self._queue: WriteQueue | None = WriteQueue(upload, _GATHERED_BYTES, _IN_FLIGHT_BYTES)
        self._has_failed = False
        self._lock = threading.RLock()
        self._written = 0
        super().__init__(name)

    def _locked(self) -> "threading.RLock":
        if self._generation != fork.generation:
            raise ValueError(f"{self.name}: the writer was opened before a fork, and only the parent may use it")
        return self._lock

    def _open_queue(self) -> WriteQueue:
        if self._queue is None:
            state = "was aborted by an earlier error" if self._has_failed else "is closed"
            raise ValueError(f"{self.name}: the writer {state}")
        return self._queue

    def write(self, buffer: object, /) -> int:
        """Takes a tensor too, on the CPU or a CUDA device. The buffer may be reused as soon as this returns."""
        with self._locked():
            queue = self._open_queue()
            try:
                view = view_of(buffer, writable=False)
                if not isinstance(view, memoryview):
                    queue.flush()
                    queue.upload.start(view).wait()
                elif len(view) > _MAX_COPIED_BYTES:
                    queue.add(view)
                    queue.finish()
                else:
                    queue.add(view, copy=not isinstance(buffer, bytes))
                self._written += view.nbytes
            except BaseException:
                # It stays open, so that a caller who swallows the error hears of it again from close().
                self._has_failed = True
                self._release()
                raise
            return view.nbytes

    def commit(self) -> dict[str, Any]:
        """Makes the object durable and visible, and closes the writer. Returns its ETag and any VersionId."""
        with self._locked():
            if self.response is None:
                queue = self._open_queue()
                try:
                    queue.flush()
                    reply = queue.upload.commit()
                    self.response = {field: reply[name] for name, field in _RESPONSE_FIELDS.items() if name in reply}
                finally:
                    self.abort()
            return self.response

    def abort(self) -> None:
        """Closes the writer and gives its space back. After a commit it does nothing."""
        if self._generation == fork.generation:
            with self._lock:
                self._release()
        self._mark_closed()

    def _release(self) -> None:
        queue, self._queue = self._queue, None
        if queue is not None:
            queue.upload.abort()

    _discard = abort

    def _finish(self) -> None:
        if not self.closed:
            try:
                self.commit()
            finally:
                self.abort()

    def tell(self) -> int:
        return self._written
