"""Handles and uploads of the native client."""

from collections.abc import Callable, Sequence

from crowfly import _native
from crowfly._core import fork
from crowfly._core.buffers import View
from crowfly._core.connection import Connect, Connection
from crowfly._core.handles import FINISHED, Handle, Headers, Name, Pending


def _pending(connection: Connection, operation: str, wait: Callable[[], None], cancel: Callable[[], None]) -> Pending:
    def wait_or_cancel() -> None:
        try:
            connection.call(operation, wait)
        except BaseException:
            cancel()  # In case the wait never began.
            raise

    return Pending(wait_or_cancel, cancel)


class NativeHandle(Handle):
    def __init__(
        self,
        connect: Connect,
        name: Name,
        customer_key: bytes = b"",
        if_none_match: str = "",
        opened: tuple[Connection, _native.Reader] | None = None,
    ) -> None:
        self._connect, self._customer_key = connect, customer_key
        connection, reader = opened or self._open(name, if_none_match)
        self._opened = fork.generation, connection, reader
        self.size, self.etag, self.version_id = reader.size, reader.etag, reader.version_id
        self._name = Name(name.bucket, name.key, name.version_id or self.version_id, self.etag)

    def _open(self, name: Name, if_none_match: str = "") -> tuple[Connection, _native.Reader]:
        connection, request = self._connect(), (name, if_none_match, self._customer_key)
        return connection, connection.call("GetObject", _native.open_reader, connection.native, *request)

    def _reader(self) -> tuple[Connection, _native.Reader]:
        if self._opened[0] != fork.generation:
            self._opened = fork.generation, *self._open(self._name)
        return self._opened[1:]

    @property
    def headers(self) -> Headers:
        """As a GET of the whole object has them."""
        return self._reader()[1].headers

    def start(self, targets: Sequence[tuple[int, View]]) -> Pending:
        connection, reader = self._reader()
        read = connection.call("GetObject", reader.start, targets)
        return _pending(connection, "GetObject", read.wait, read.cancel)

    def read_into(self, targets: Sequence[tuple[int, View]]) -> None:
        connection, reader = self._reader()
        connection.call("GetObject", reader.read_into, targets)

    def read_ranges(self, offsets_and_lengths: Sequence[tuple[int, int]]) -> list[bytes]:
        connection, reader = self._reader()
        return connection.call("GetObject", reader.read_bytes, offsets_and_lengths)

    def prefetch(self, offset: int, length: int) -> int:
        connection, reader = self._reader()
        return connection.call("GetObject", reader.prefetch, offset, length)


class NativeUpload:
    def __init__(self, connection: Connection, request: _native.PutRequest) -> None:
        self._connection = connection
        self._writer = connection.call("PutObject", _native.Writer, connection.native, request)

    def start(self, source: View) -> Pending:
        if not isinstance(source, memoryview):
            self._connection.call("PutObject", self._writer.write_from_gpu, source)
            return FINISHED
        ticket = self._connection.call("PutObject", self._writer.start, source)
        return _pending(self._connection, "PutObject", lambda: self._writer.wait(ticket), self.abort)

    def commit(self) -> Headers:
        return self._connection.call("PutObject", self._writer.commit)

    def abort(self) -> None:
        self._writer.abort()
