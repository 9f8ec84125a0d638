"""Many objects whose layouts came in one request, and reading them whole, in order."""

from array import array
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from crowfly import _fork, _native
from crowfly._connection import Connection
from crowfly._direct import DirectHandle
from crowfly._errors import ExpiredError
from crowfly._handles import Handle

if TYPE_CHECKING:
    from crowfly._store import Store

MAX_KEYS = 1000
READ_AHEAD_BYTES = 32 << 20
_GROUP_BYTES = 2 << 20
_GROUP_OBJECTS = 32
_MAX_GROUPS = 8


class _Keys:
    """Half the size of a list of them, and with no reference counts to make forked readers copy its pages."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._text = "".join(keys)
        self._bounds = array("I", accumulate(map(len, keys), initial=0))

    def __getitem__(self, index: int) -> str:
        return self._text[self._bounds[index] : self._bounds[index + 1]]


class Batch:
    """Up to 1,000 objects of one bucket. It can be pickled, and used after a fork."""

    def __init__(self, store: "Store", bucket: str, keys: Sequence[str], sizes: Iterable[int]) -> None:
        self.store, self.bucket, self.keys = store, bucket, _Keys(keys)
        self.sizes = array("q", sizes)  # -1 for a missing key.
        # Saved once it has been pickled, and None if boto3 reads it.
        self._opened: tuple[int, Connection, _native.Batch] | bytes | None = None

    @classmethod
    def of_native(cls, store: "Store", connection: Connection, bucket: str, native: _native.Batch) -> "Batch":
        batch = cls(store, bucket, *native.keys_and_sizes())
        batch._opened = _fork.generation, connection, native
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": self._opened[2].save() if isinstance(self._opened, tuple) else self._opened}

    @property
    def is_native(self) -> bool:
        return self._opened is not None

    def native(self) -> tuple[Connection, _native.Batch]:
        opened = self._opened
        assert opened is not None
        if isinstance(opened, tuple) and opened[0] == _fork.generation:
            return opened[1:]
        connection, saved = self.store.connection(), opened[2].save() if isinstance(opened, tuple) else opened
        restored = connection.call("GetObject", _native.restore_batch, connection.native, saved)
        self._opened = _fork.generation, connection, restored
        return connection, restored

    def open(self, index: int) -> Handle:
        """The version that was listed, or what the key means now if that is gone."""
        if not self.is_native:
            return self.store.open_plain(self.bucket, self.keys[index])
        connection, native = self.native()
        try:
            reader = connection.call("GetObject", native.open, index)
        except (ExpiredError, ClientError):
            return self.store.open(self.bucket, self.keys[index])
        return DirectHandle(self.store, connection, (self.bucket, self.keys[index], ""), reader)


Entry = tuple[Batch, int]


@contextmanager
def _naming(batch: Batch, index: int) -> Iterator[None]:
    """S3's message does not say which of many keys it is about."""
    try:
        yield
    except Exception as error:
        error.add_note(f"while reading {batch.keys[index]!r} in the bucket {batch.bucket!r}")
        raise


class _NativeGroup:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._connection = entries[0][0].native()[0]
        natives = [(batch.native()[1], index) for batch, index in entries]
        self._fetch = self._connection.call("GetObject", _native.Fetch, natives)

    def bodies(self) -> Iterator[bytes]:
        results = deque(self._connection.call("GetObject", self._fetch.wait))
        for batch, index in self._entries:
            result = results.popleft()
            if not isinstance(result, bytes):
                with _naming(batch, index):
                    if result is not None:
                        raise self._connection.translated("GetObject", result)
                    handle = batch.store.open(batch.bucket, batch.keys[index])
                    result = handle.read(0, handle.size)
            yield result

    def cancel(self) -> None:
        self._fetch.cancel()


class _PlainGroup:
    def __init__(self, entries: list[Entry]) -> None:
        self._bodies = deque(batch.store.pool().submit(self._get, batch, index) for batch, index in entries)

    @staticmethod
    def _get(batch: Batch, index: int) -> bytes:
        with _naming(batch, index):
            response = batch.store.call_plain("get_object", Bucket=batch.bucket, Key=batch.keys[index])
        with closing(response["Body"]) as body:
            data: bytes = body.read()
        batch.store.count_plain(read=len(data))
        return data

    def bodies(self) -> Iterator[bytes]:
        while self._bodies:
            yield self._bodies.popleft().result()

    def cancel(self) -> None:
        for body in self._bodies:
            body.cancel()


def _grouped(entries: Iterable[Entry], most_bytes: int) -> Iterator[tuple[list[Entry], int]]:
    group: list[Entry] = []
    group_bytes = 0
    for entry in entries:
        batch, index = entry
        size = max(0, batch.sizes[index])
        if group and (len(group) == _GROUP_OBJECTS or group_bytes + size > most_bytes):
            yield group, group_bytes
            group, group_bytes = [], 0
        group.append(entry)
        group_bytes += size
    if group:
        yield group, group_bytes


def read_many(entries: Iterable[Entry], read_ahead_bytes: int = READ_AHEAD_BYTES) -> Generator[bytes, None, None]:
    """Holds at most `read_ahead_bytes` that it has not yielded, or one object if that is larger."""
    generation = _fork.generation
    ahead: deque[tuple[_NativeGroup | _PlainGroup, int]] = deque()
    ahead_bytes = 0

    def oldest() -> Iterator[bytes]:
        nonlocal ahead_bytes
        for body in ahead[0][0].bodies():
            yield body
            if generation != _fork.generation:
                raise ValueError("this iterator was started before a fork, and only the parent may go on with it")
        ahead_bytes -= ahead.popleft()[1]

    try:
        for group, size in _grouped(entries, min(_GROUP_BYTES, read_ahead_bytes // 4)):
            while ahead and (len(ahead) == _MAX_GROUPS or ahead_bytes + size > read_ahead_bytes):
                yield from oldest()
            is_native = all(batch.is_native for batch, _ in group)
            ahead.append((_NativeGroup(group) if is_native else _PlainGroup(group), size))
            ahead_bytes += size
        while ahead:
            yield from oldest()
    finally:
        if generation == _fork.generation:
            for unread, _ in ahead:
                unread.cancel()
