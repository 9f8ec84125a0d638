"""One version of an object, as a file."""

import errno
import io
import operator
import threading
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from crowfly._core import fork, window_memory
from crowfly._core.buffers import View, view_of
from crowfly._core.handles import Handle, Pending

_FIRST_WINDOW_BYTES = 64 << 10
_MAX_WINDOW_BYTES = 4 << 20
_WINDOWS_AHEAD = 3
_UNBUFFERED_BYTES = 1 << 20


class _Window(NamedTuple):
    start: int
    data: bytearray
    pending: Pending

    @property
    def end(self) -> int:
        return self.start + len(self.data)


def read_into(handle: Handle, targets: Iterable[tuple[int, View]]) -> None:
    if targets := list(targets):
        handle.read_into(targets)


class Reader(io.BufferedIOBase):
    """A seekable binary file from open_reader(). It gives one version's bytes, whatever happens to the key.

    Large reads go straight to their destination. Small ones share windows, which grow while reading is sequential, to
    16 MiB in all, or less when many readers are busy. Threads may share it, and a forked child may go on using it.
    """

    mode = "rb"

    def __init__(self, handle: Handle, name: str, start: int = 0, end: int | None = None) -> None:
        self.name = name
        self.size = (handle.size if end is None else end) - start
        self.etag = handle.etag
        self.version_id = handle.version_id or None
        self._handle: Handle | None = handle
        # These three, and the windows, count from the object's start.
        self._start, self._end, self._position = start, start + self.size, start
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._generation = fork.generation
        self._lock = threading.RLock()
        self._data, self._data_start = bytearray(), -1
        self._ahead: deque[_Window] = deque()

    def _locked(self) -> "threading.RLock":
        if self._generation != fork.generation:
            self._start_afresh()
        return self._lock

    def _open_handle(self) -> Handle:
        if self._handle is None:
            raise ValueError("I/O operation on closed file")
        return self._handle

    def _drop_windows(self) -> None:
        self._data, self._data_start = bytearray(), -1
        while self._ahead:
            self._ahead.pop().pending.cancel()

    def _request(self, start: int, size: int) -> None:
        # Ending where a checksum's chunk does, so that none is read twice.
        end = min(self._end, (start + size) // _FIRST_WINDOW_BYTES * _FIRST_WINDOW_BYTES)
        data = window_memory.allocate(end - start)
        self._ahead.append(_Window(start, data, self._open_handle().start([(start, memoryview(data))])))

    def _window_at(self, position: int, wanted: int) -> tuple[bytearray, int]:
        """The window that holds the byte at `position`, and that byte's place in it."""
        if 0 <= position - self._data_start < len(self._data):
            return self._data, position - self._data_start
        # A short skip, as over an archive's padding, is still sequential.
        is_sequential = 0 <= position - self._data_start < 2 * len(self._data)
        size = min(_MAX_WINDOW_BYTES, max(wanted, 2 * len(self._data) * is_sequential) + _FIRST_WINDOW_BYTES)
        try:
            while self._ahead and not self._ahead[0].start <= position < self._ahead[0].end:
                self._ahead.popleft().pending.cancel()
            self._data = bytearray()
            if not self._ahead:
                if size > window_memory.SMALL_BYTES:
                    size = min(size, max(window_memory.SMALL_BYTES, window_memory.room()))
                self._request(position, size)
            while is_sequential and size >= _UNBUFFERED_BYTES and len(self._ahead) <= _WINDOWS_AHEAD:
                if self._ahead[-1].end == self._end or window_memory.room() < size:
                    break
                self._request(self._ahead[-1].end, size)
            self._ahead[0].pending.wait()
        except BaseException:
            self._drop_windows()
            raise
        self._data_start, self._data, _ = self._ahead.popleft()
        return self._data, position - self._data_start

    def _pieces(self, count: int) -> Iterable[memoryview]:
        position, end = self._position, self._position + count
        while position < end:
            data, at = self._window_at(position, end - position)
            piece = memoryview(data)[at : at + end - position]
            position += len(piece)
            yield piece

    def _available(self, wanted: int | None) -> int:
        self._open_handle()
        left = max(0, self._end - self._position)
        return left if wanted is None or operator.index(wanted) < 0 else min(left, wanted)

    def _skips_windows(self, count: int) -> bool:
        """Whether a read is large enough to go to its destination, even if that fetches some bytes again."""
        if count < _UNBUFFERED_BYTES and count < self.size:
            return False
        fetched_end = self._ahead[-1].end if self._ahead else self._data_start + len(self._data)
        if self._data_start <= self._position and count <= 2 * (fetched_end - self._position):
            return False
        self._drop_windows()
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        with self._locked():
            count = self._available(size)
            if self._skips_windows(count):
                data = self._open_handle().read(self._position, count)
            else:
                data = b"".join(self._pieces(count))
            self._position += count
            return data

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(_FIRST_WINDOW_BYTES if size < 0 else size)

    def readinto(self, buffer: object, /) -> int:
        """Takes a tensor too, on the CPU or a CUDA device. After an error its contents are undefined."""
        view = view_of(buffer, writable=True)
        with self._locked():
            count = self._available(view.nbytes)
            if not isinstance(view, memoryview) or self._skips_windows(count):
                read_into(self._open_handle(), [(self._position, view[:count])] if count else [])
            else:
                for piece in self._pieces(count):
                    view[: len(piece)] = piece
                    view = view[len(piece) :]
            self._position += count
            return count

    def readinto1(self, buffer: object, /) -> int:
        return self.readinto(buffer)

    def readline(self, size: int | None = -1, /) -> bytes:
        with self._locked():
            position, end = self._position, self._position + self._available(size)
            pieces = []
            while position < end:
                data, at = self._window_at(position, 1)
                line_end = data.find(b"\n", at, at + end - position) + 1
                pieces.append(data[at : line_end or at + end - position])
                position += len(pieces[-1])
                if line_end:
                    break
            self._position = position
            return b"".join(pieces)

    def peek(self, size: int = 0, /) -> bytes:
        with self._locked():
            if not self._available(1):
                return b""
            data, at = self._window_at(self._position, 1)
            return bytes(data[at : at + max(size, io.DEFAULT_BUFFER_SIZE)])

    def read_ranges_into(self, targets: Iterable[tuple[int, object]]) -> None:
        """Fills each buffer or tensor with the bytes from its offset on, all at once. The position does not move."""
        views = [(operator.index(offset), view_of(buffer, writable=True)) for offset, buffer in targets]
        for offset, view in views:
            if not 0 <= offset <= self.size - view.nbytes:
                raise ValueError(f"{self.name}: {view.nbytes} bytes at {offset} are not within its {self.size}")
        read_into(self._open_handle(), [(self._start + offset, view) for offset, view in views])

    def prefetch(self, offset: int, length: int) -> int:
        """Starts to fetch a range that later reads will want. Returns how many of its bytes there was room for."""
        offset, length = operator.index(offset), operator.index(length)
        if min(offset, length) < 0:
            raise ValueError(f"{self.name}: cannot prefetch {length} bytes at {offset}")
        offset = min(offset, self.size)
        return self._open_handle().prefetch(self._start + offset, min(length, self.size - offset))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        with self._locked():
            self._open_handle()
            origins = {io.SEEK_SET: self._start, io.SEEK_CUR: self._position, io.SEEK_END: self._end}
            if whence not in origins:
                raise ValueError(f"whence must be 0, 1 or 2, not {whence!r}")
            position = origins[whence] + operator.index(offset)
            if position < self._start:
                # As a file does: zipfile relies on it.
                raise OSError(errno.EINVAL, "cannot seek to before the start", self.name)
            self._position = position
            return position - self._start

    def tell(self) -> int:
        self._open_handle()
        return self._position - self._start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        with self._locked():
            self._handle = None
            self._drop_windows()
            super().close()
