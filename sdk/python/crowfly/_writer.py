"""A new object, as a file that is written in order."""

import io
import sys
import threading
from collections import deque
from types import TracebackType
from typing import Any

from crowfly import _cuda, _fork
from crowfly._buffers import view_of
from crowfly._connection import log, printable
from crowfly._handles import Pending, Upload

_GATHERED_BYTES = 1 << 20
_MAX_COPIED_BYTES = 4 << 20
_MAX_BYTES_IN_FLIGHT = 32 << 20
_RESPONSE_FIELDS = {
    "etag": "ETag",
    "x-amz-version-id": "VersionId",
    "x-amz-expiration": "Expiration",
    "x-amz-checksum-crc32c": "ChecksumCRC32C",
}


def is_closed_by_exception(name: str, handled_when_opened: BaseException | None) -> bool:
    """Logs it if so. Only the thread or task that calls close() can see the exception."""
    if (handled := sys.exception()) is None or handled is handled_when_opened:
        return False
    log.warning("%s was not stored: its writer was closed during %r", printable(name), handled)
    return True


class Writer(io.BufferedIOBase):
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
        self._upload: Upload | None = upload
        self._has_failed = False
        self._generation = _fork.generation
        self._lock = threading.RLock()
        self._gathered = bytearray()
        self._in_flight: deque[tuple[Pending, int]] = deque()
        self._bytes_in_flight = 0
        self._written = 0
        # A writer that is opened in a handler, as to save on Ctrl-C, has nothing to fear from that exception.
        self._handled_when_opened = sys.exception()

    def _locked(self) -> "threading.RLock":
        if self._generation != _fork.generation:
            raise ValueError(f"{self.name}: the writer was opened before a fork, and only the parent may use it")
        return self._lock

    def _open_upload(self) -> Upload:
        if self._upload is None:
            state = "was aborted by an earlier error" if self._has_failed else "is closed"
            raise ValueError(f"{self.name}: the writer {state}")
        return self._upload

    def _send(self, upload: Upload, view: memoryview, bytes_left_in_flight: int = _MAX_BYTES_IN_FLIGHT) -> None:
        if view:
            self._in_flight.append((upload.start(view), len(view)))
            self._bytes_in_flight += len(view)
        while self._bytes_in_flight > bytes_left_in_flight:
            pending, size = self._in_flight.popleft()
            pending.wait()
            self._bytes_in_flight -= size

    def _send_gathered(self, upload: Upload) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        self._send(upload, memoryview(gathered))

    def write(self, buffer: object, /) -> int:
        """Takes a tensor too, on the CPU or a CUDA device. The buffer may be reused as soon as this returns."""
        with self._locked():
            upload = self._open_upload()
            try:
                view = view_of(buffer, writable=False)
                if not isinstance(view, memoryview):
                    self._send_gathered(upload)
                    _cuda.write_from(upload, view)
                elif len(view) > _MAX_COPIED_BYTES:
                    self._send_gathered(upload)
                    self._send(upload, view, bytes_left_in_flight=0)
                elif isinstance(buffer, bytes) and len(view) >= _GATHERED_BYTES:
                    self._send_gathered(upload)
                    self._send(upload, view)
                else:
                    self._gathered += view
                    if len(self._gathered) >= _GATHERED_BYTES:
                        self._send_gathered(upload)
                self._written += view.nbytes
            except BaseException:
                self._fail()
                raise
            return view.nbytes

    def commit(self) -> dict[str, Any]:
        """Makes the object durable and visible, and closes the writer. Returns its ETag and any VersionId."""
        with self._locked():
            if self.response is None:
                upload = self._open_upload()
                try:
                    self._send_gathered(upload)
                    headers = upload.commit().headers
                    self.response = {
                        field: headers[name] for name, field in _RESPONSE_FIELDS.items() if name in headers
                    }
                finally:
                    self.abort()
            return self.response

    def abort(self) -> None:
        """Closes the writer and gives its space back. After a commit it does nothing."""
        if self._generation == _fork.generation:
            with self._lock:
                self._release()
        super().close()

    def _release(self) -> None:
        upload, self._upload, self._handled_when_opened = self._upload, None, None
        if upload is not None:
            upload.abort()
        self._gathered = bytearray()
        self._in_flight.clear()

    def _fail(self) -> None:
        """Stays open, so that a caller who swallows the error hears of it again from close()."""
        self._has_failed = True
        self._release()

    def close(self) -> None:
        if self.closed:
            return
        if self._generation != _fork.generation or is_closed_by_exception(self.name, self._handled_when_opened):
            self.abort()
        else:
            self._commit_and_close()

    def _commit_and_close(self) -> None:
        try:
            self.commit()
        finally:
            self.abort()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is not None or self._generation != _fork.generation:
            self.abort()
        elif not self.closed:
            self._commit_and_close()

    def __del__(self) -> None:
        if self._upload is not None and not self.closed and self._generation == _fork.generation:
            log.warning("%s was not stored: its writer was dropped without being closed", printable(self.name))
        self.abort()

    def _dealloc_warn(self, wrapper: object) -> None:
        """io's wrappers call this when they are collected, just before they close what they wrap."""
        self.__del__()

    def tell(self) -> int:
        return self._written

    def writable(self) -> bool:
        return True
