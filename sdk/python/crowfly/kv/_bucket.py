"""Chunks as the objects of one bucket. Every call blocks, but not for long."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from crowfly import _native
from crowfly._core.buffers import View
from crowfly._core.handles import Name
from crowfly._core.native_handles import NativeHandle
from crowfly._core.reader import read_into
from crowfly._core.store import Store
from crowfly._core.writer import Writer
from crowfly.kv._watchdog import Watchdog

_GROUP_BYTES = 32 << 20
_MAX_BATCHED_BYTES = 1 << 20  # Up to this size, objects share the requests that store them.
_LEAST_BYTES_PER_S = 20e6


class Chunk(NamedTuple):
    position: int  # In the call.
    key: str  # The object's.
    pieces: Sequence[View]
    size: int

    @property
    def is_on_host(self) -> bool:
        return all(isinstance(piece, memoryview) for piece in self.pieces)


def groups(chunks: Sequence[Chunk], writing: bool) -> Iterator[list[Chunk]]:
    """Each group is for one call of read() or write(). Several can then run side by side."""
    group: list[Chunk] = []
    size = 0
    for chunk in chunks:
        if not chunk.is_on_host or (writing and _is_streamed(chunk)):
            yield [chunk]
            continue
        group.append(chunk)
        size += chunk.size
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _is_streamed(chunk: Chunk) -> bool:
    return not chunk.is_on_host or (len(chunk.pieces) > 1 and chunk.size > _MAX_BATCHED_BYTES)


class _ImpatientStore(Store):
    """An engine can recompute a chunk sooner than a gateway can restart."""

    def __init__(self, endpoint_url: str | None, path: str, timeout_s: float) -> None:
        super().__init__(path)
        self._gateways, self._timeout_ms = endpoint_url, max(1, round(1000 * timeout_s))

    def _completed(self, config: _native.Config) -> _native.Config:
        config = super()._completed(config)
        config.endpoint = self._gateways or config.endpoint
        config.connect_timeout_ms = config.stall_timeout_ms = self._timeout_ms
        config.max_attempts, config.restart_wait_ms = 1, 0
        return config


class Bucket:
    def __init__(self, name: str, endpoint_url: str | None, path: str, timeout_s: float) -> None:
        self._name, self._timeout_s = name, timeout_s
        self._store = _ImpatientStore(endpoint_url, path, timeout_s)
        self._store.connection()  # Checks the settings.
        self._watchdog = Watchdog()

    def close(self) -> None:
        self._watchdog.close()
        self._store.close()

    def requests(self) -> int:
        return self._store.stats()["requests"]

    def look_up(self, keys: Sequence[str]) -> _native.Batch:
        """One request, for at most 1,000."""
        connection = self._store.connection()
        with self._watchdog.limit(self._patience_s([])):
            return connection.call("GetObject", _native.open_batch, connection.native, self._name, keys)

    def read(self, batch: _native.Batch, first: int, group: Sequence[Chunk]) -> Sequence[Exception | None]:
        """Gives each chunk's error. The batch starts at the position `first`."""
        connection = self._store.connection()
        with self._watchdog.limit(self._patience_s(group)):
            if group[0].is_on_host:
                # One native call, since each return from one waits for the engine's thread to give up the GIL.
                targets = [(chunk.position - first, cast(Sequence[memoryview], chunk.pieces)) for chunk in group]
                return connection.call("GetObject", batch.read_each, targets)
            (chunk,) = group
            offset, ranges = 0, []
            for piece in chunk.pieces:
                ranges.append((offset, piece))
                offset += piece.nbytes
            try:
                opened = connection, connection.call("GetObject", batch.open, chunk.position - first)
                read_into(NativeHandle(self._store.connection, Name(self._name, chunk.key), opened=opened), ranges)
            except _native.Error as error:
                return [error]
            return [None]

    def write(self, group: Sequence[Chunk]) -> None:
        with self._watchdog.limit(self._patience_s(group)):
            if not _is_streamed(group[0]):
                self._store.put_many(self._name, {chunk.key: _joined(chunk) for chunk in group}, {})
                return
            (chunk,) = group
            upload = self._store.create(self._name, chunk.key, chunk.size, {})
            if not chunk.is_on_host:
                with Writer(upload, Name(self._name, chunk.key).url) as writer:
                    for piece in chunk.pieces:
                        writer.write(piece)
                return
            try:
                for piece in chunk.pieces:  # A Writer would copy them.
                    upload.start(cast(memoryview, piece))
                upload.commit()
            finally:
                upload.abort()

    def _patience_s(self, group: Sequence[Chunk]) -> float:
        """Long enough to give up on one gateway and ask another."""
        return 2 * self._timeout_s + sum(chunk.size for chunk in group) / _LEAST_BYTES_PER_S


def _joined(chunk: Chunk) -> memoryview:
    """Copying the pieces of a small chunk costs less than a reservation and a commit of its own."""
    pieces = cast(Sequence[memoryview], chunk.pieces)
    return pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))
