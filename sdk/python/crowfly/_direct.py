"""Handles and uploads of the native client."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from crowfly import _fork, _native
from crowfly._connection import Connection
from crowfly._handles import Pending, Stored

if TYPE_CHECKING:
    from crowfly._store import Store


class _Read:
    def __init__(self, connection: Connection, read: _native.Read) -> None:
        self._connection, self._read = connection, read

    def wait(self) -> None:
        try:
            self._connection.call("GetObject", self._read.wait)
        finally:
            self._read.cancel()  # In case the wait never began.

    def cancel(self) -> None:
        self._read.cancel()


class DirectHandle:
    def __init__(
        self,
        store: "Store",
        connection: Connection,
        name: tuple[str, str, str],
        reader: _native.Reader,
        customer_key: bytes = b"",
    ) -> None:
        """`name` is the bucket, key and version id that were asked for."""
        self.size, self.etag, self.version_id = reader.size, reader.etag, reader.version_id
        self._store, self._name, self._customer_key = store, name, customer_key
        self._opened = _fork.generation, connection, reader

    def _reader(self) -> tuple[Connection, _native.Reader]:
        generation, connection, reader = self._opened
        if generation != _fork.generation:
            bucket, key, version_id = self._name
            connection = self._store.connection()
            name = bucket, key, version_id or self.version_id
            reader = connection.call(
                "GetObject", _native.open_reader, connection.native, *name, self.etag, "", self._customer_key
            )
            self._opened = _fork.generation, connection, reader
        return connection, reader

    @property
    def headers(self) -> dict[str, str]:
        return self._reader()[1].headers

    def start(self, targets: Sequence[tuple[int, memoryview]]) -> Pending:
        connection, reader = self._reader()
        return _Read(connection, connection.call("GetObject", reader.start, targets))

    def read_into(self, targets: Sequence[tuple[int, memoryview]]) -> None:
        connection, reader = self._reader()
        connection.call("GetObject", reader.read_into, targets)

    def read_ranges(self, offsets_and_lengths: Sequence[tuple[int, int]]) -> list[bytes]:
        connection, reader = self._reader()
        return connection.call("GetObject", reader.read_bytes, offsets_and_lengths)

    def read(self, offset: int, length: int) -> bytes:
        return self.read_ranges([(offset, length)])[0]

    def prefetch(self, offset: int, length: int) -> int:
        connection, reader = self._reader()
        return connection.call("GetObject", reader.prefetch, offset, length)


class _Write:
    def __init__(self, upload: "DirectUpload", ticket: int) -> None:
        self._upload, self._ticket, self._ended = upload, ticket, False

    def wait(self) -> None:
        try:
            self._upload.wait(self._ticket)
            self._ended = True
        finally:
            self.cancel()

    def cancel(self) -> None:
        if not self._ended:
            self._upload.abort()


class DirectUpload:
    def __init__(self, connection: Connection, request: _native.PutRequest) -> None:
        self._connection = connection
        self._writer = connection.call("PutObject", _native.Writer, connection.native, request)

    def start(self, source: memoryview) -> Pending:
        return _Write(self, self._connection.call("PutObject", self._writer.start, source))

    def wait(self, ticket: int) -> None:
        self._connection.call("PutObject", self._writer.wait, ticket)

    def commit(self) -> Stored:
        return Stored(*self._connection.call("PutObject", self._writer.commit))

    def abort(self) -> None:
        self._writer.abort()
