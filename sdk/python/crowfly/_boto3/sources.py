"""The bytes of an upload, from any Body that boto3 takes."""

import io
import mmap
import os
from collections.abc import Callable, Iterator
from typing import Any

from s3transfer.compat import seekable

from crowfly._core.handles import Upload
from crowfly._core.write_queue import WriteQueue

_CHUNK_BYTES = 2 << 20
_IN_FLIGHT_BYTES = 24 << 20


def remaining_bytes(body: Any) -> int | None:
    """None if only reading it can tell."""
    if isinstance(body, bytes | bytearray):
        return len(body)
    try:
        if not seekable(body):
            return None
        start = body.tell()
        body.seek(0, os.SEEK_END)
    except (OSError, TypeError):  # Some streams can only be rewound.
        return None
    end = body.tell()
    body.seek(start)
    return int(max(end - start, 0))


def is_in_memory(body: Any) -> bool:
    # A subclass of a stream may do something else when it is read.
    return isinstance(body, bytes | bytearray) or type(body) in (io.BytesIO, mmap.mmap)


def take_view(body: Any) -> memoryview | None:
    """The rest of a body that is in memory, with no copy. It then counts as read."""
    if not is_in_memory(body):
        return None
    if isinstance(body, bytes | bytearray):
        return memoryview(body)
    start = body.tell()
    body.seek(0, os.SEEK_END)
    return memoryview(body.getvalue() if isinstance(body, io.BytesIO) else body)[start:]


def chunks_of(body: Any, limit: int | None) -> Iterator[bytes]:
    """Uses only read(), since a wrapper that shows progress or transforms the bytes may wrap nothing else."""
    # s3transfer's bodies report progress, and keep to max_bandwidth, only once told that they are being sent.
    if hasattr(body, "signal_transferring"):
        body.signal_transferring()
    done = 0
    while limit is None or done < limit:
        chunk = body.read(_CHUNK_BYTES if limit is None else min(_CHUNK_BYTES, limit - done))
        if not isinstance(chunk, bytes | bytearray | memoryview):
            raise TypeError(f"the body's read() must return bytes, but returned {type(chunk).__name__}")
        chunk = bytes(chunk)  # Copies only what the body might use again.
        if not chunk:
            break
        done += len(chunk)
        yield chunk
    if limit is not None and done != limit:
        raise OSError(f"the body had {limit} bytes when its upload began, but gave {done}")


def pump(body: Any, limit: int | None, upload: Upload) -> None:
    """Reads each chunk while earlier ones are being written."""
    queue = WriteQueue(upload, 0, _IN_FLIGHT_BYTES)
    for chunk in chunks_of(body, limit):
        queue.add(chunk)
    queue.finish()


class Reporting:
    """A file that tells a transfer's Callback how much has been read, and takes that back if it is read again."""

    def __init__(self, file: Any, callback: Callable[[int], object]) -> None:
        self._file = file
        self._callback = callback
        self._reported = 0

    def read(self, size: int = -1) -> Any:
        data = self._file.read(size)
        if data:
            self._reported += len(data)
            self._callback(len(data))
        return data

    def seekable(self) -> bool:
        return bool(seekable(self._file))

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._file.seek(offset, whence)
        if self._reported:
            taken_back, self._reported = self._reported, 0
            self._callback(-taken_back)
