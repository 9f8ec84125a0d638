"""Many objects whose layouts came in one request, and reading them whole, in order."""

from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple, cast

from crowfly import _native
from crowfly._core import fork
from crowfly._core.connection import Connect, Connection
from crowfly._core.handles import Handle, Name
from crowfly._core.native_handles import NativeHandle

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


Entry = tuple["Batch", int]


class Fetch(NamedTuple):
    """Whole objects on their way."""

    bodies: Iterator[bytes]
    cancel: Callable[[], object]


class Batch(ABC):
    """Up to 1,000 objects of one bucket. It can be pickled, and used after a fork."""

    is_native = False  # Then a size of -1 means that the key is missing, and not only that it could not be read.

    def __init__(self, bucket: str, keys: Sequence[str], sizes: Iterable[int]) -> None:
        self.bucket, self.keys, self.sizes = bucket, _Keys(keys), array("q", sizes)

    @abstractmethod
    def open(self, index: int) -> Handle:
        """The version that was listed, or what the key means now if that is gone."""

    @abstractmethod
    def fetch(self, entries: list[Entry]) -> Fetch:
        """The entries may be of any batches of this class and store."""


class NativeBatch(Batch):
    is_native = True

    def __init__(self, connect: Connect, connection: Connection, bucket: str, native: _native.Batch) -> None:
        super().__init__(bucket, *native.keys_and_sizes())
        self._connect = connect
        # Saved, once it has been pickled.
        self._opened: tuple[int, Connection, _native.Batch] | bytes = fork.generation, connection, native

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": self._saved()}

    def _saved(self) -> bytes:
        return self._opened[2].save() if isinstance(self._opened, tuple) else self._opened

    def _restored(self) -> tuple[Connection, _native.Batch]:
        if isinstance(self._opened, bytes) or self._opened[0] != fork.generation:
            connection = self._connect()
            native = connection.call("GetObject", _native.restore_batch, connection.native, self._saved())
            self._opened = fork.generation, connection, native
        return self._opened[1:]

    def open(self, index: int) -> Handle:
        connection, native = self._restored()

        def as_listed() -> tuple[Connection, _native.Reader] | None:
            try:
                return connection, native.open(index)
            except _native.Error as error:
                if error.kind not in (_native.ErrorKind.expired, _native.ErrorKind.service):
                    raise
                return None

        opened = connection.call("GetObject", as_listed)
        return NativeHandle(self._connect, Name(self.bucket, self.keys[index]), opened=opened)

    def fetch(self, entries: list[Entry]) -> Fetch:
        connection = self._restored()[0]
        natives = [(cast(NativeBatch, batch)._restored()[1], index) for batch, index in entries]
        fetch = connection.call("GetObject", _native.Fetch, natives)

        def bodies() -> Iterator[bytes]:
            results = deque(connection.call("GetObject", fetch.wait))
            for batch, index in entries:
                result = results.popleft()
                if not isinstance(result, bytes):
                    with naming(batch, index):
                        if result is not None:
                            raise connection.translated("GetObject", result)
                        handle = NativeHandle(self._connect, Name(batch.bucket, batch.keys[index]))
                        result = handle.read(0, handle.size)
                yield result

        return Fetch(bodies(), fetch.cancel)


@contextmanager
def naming(batch: Batch, index: int) -> Iterator[None]:
    """S3's message does not say which of many keys it is about."""
    try:
        yield
    except Exception as error:
        error.add_note(f"while reading {batch.keys[index]!r} in the bucket {batch.bucket!r}")
        raise


def _grouped(entries: Iterable[Entry], most_bytes: int) -> Iterator[tuple[list[Entry], int]]:
    group: list[Entry] = []
    group_bytes = 0
    for entry in entries:
        batch, index = entry
        size = max(0, batch.sizes[index])
        is_full = len(group) == _GROUP_OBJECTS or group_bytes + size > most_bytes
        if group and (is_full or type(batch) is not type(group[0][0])):
            yield group, group_bytes
            group, group_bytes = [], 0
        group.append(entry)
        group_bytes += size
    if group:
        yield group, group_bytes


def read_many(entries: Iterable[Entry], read_ahead_bytes: int = READ_AHEAD_BYTES) -> Generator[bytes, None, None]:
    """Holds at most `read_ahead_bytes` that it has not yielded, or one object if that is larger."""
    generation = fork.generation
    ahead: deque[tuple[Fetch, int]] = deque()
    ahead_bytes = 0

    def oldest() -> Iterator[bytes]:
        nonlocal ahead_bytes
        for body in ahead[0][0].bodies:
            yield body
            if generation != fork.generation:
                raise ValueError("this iterator was started before a fork, and only the parent may go on with it")
        ahead_bytes -= ahead.popleft()[1]

    try:
        for group, size in _grouped(entries, min(_GROUP_BYTES, read_ahead_bytes // 4)):
            while ahead and (len(ahead) == _MAX_GROUPS or ahead_bytes + size > read_ahead_bytes):
                yield from oldest()
            ahead.append((group[0][0].fetch(group), size))
            ahead_bytes += size
        while ahead:
            yield from oldest()
    finally:
        if generation == fork.generation:
            for unread, _ in ahead:
                unread.cancel()
