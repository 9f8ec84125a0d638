"""The core's client, whose calls are those that the drop-in has beyond boto3's."""

import operator
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from crowfly._core import batches
from crowfly._core.buffers import view_of
from crowfly._core.handles import Name
from crowfly._core.put_many import Objects, groups
from crowfly._core.reader import Reader
from crowfly._core.store import Stats, Store
from crowfly._core.writer import Writer

_PUT_MANY_FIELDS = {"etag": "ETag", "x-amz-version-id": "VersionId"}


def _check_text(**arguments: str | None) -> None:
    for name, value in arguments.items():
        if value is None and name not in ("Bucket", "Key"):
            continue
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a str, not {type(value).__name__}")
        if not value:
            raise ValueError(f"{name} is empty")
        if not value.isascii():
            value.encode()  # Names a lone surrogate.


def _name(bucket: str, key: str, version_id: str | None, if_match: str | None) -> Name:
    _check_text(Bucket=bucket, Key=key, VersionId=version_id, IfMatch=if_match)
    return Name(bucket, key, version_id or "", if_match or "")


def _count(name: str, value: int, least: int = 0) -> int:
    if not least <= operator.index(value) < 1 << 63:
        raise ValueError(f"{name} must be from {least} to 2**63 - 1, not {value}")
    return operator.index(value)


def _range(pair: tuple[int, int]) -> tuple[int, int]:
    try:
        offset, length = pair
    except (TypeError, ValueError):
        raise TypeError(f"Ranges must hold (offset, length) pairs, not {pair!r}") from None
    return _count("An offset", offset), _count("A length", length)


class Client:
    """Any number of threads may share one. It can be pickled, and used on both sides of a fork."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def close(self) -> None:
        """Gives up connections and threads. Open bodies, readers and writers go on, and a later call makes new ones."""
        self._store.close()

    def get_into(
        self,
        *,
        Bucket: str,
        Key: str,
        Buffer: object,
        Offset: int = 0,
        Length: int | None = None,
        VersionId: str | None = None,
        IfMatch: str | None = None,
    ) -> int:
        """Reads the object, or `Length` bytes from `Offset`, into the start of a writable buffer or tensor.

        Returns how many bytes it read. A buffer that is too short is a ValueError. The rest of the buffer, and all of
        it after an error, is undefined.
        """
        name = _name(Bucket, Key, VersionId, IfMatch)
        offset, length = _count("Offset", Offset), None if Length is None else _count("Length", Length, least=1)
        return self._store.get_into(name, offset, length, view_of(Buffer, writable=True))

    def get_ranges(
        self,
        *,
        Bucket: str,
        Key: str,
        Ranges: Iterable[tuple[int, int]],
        VersionId: str | None = None,
        IfMatch: str | None = None,
    ) -> list[bytes]:
        """Reads each (offset, length) of one version, all at once."""
        name = _name(Bucket, Key, VersionId, IfMatch)
        ranges = [_range(pair) for pair in Ranges]
        handle = self._store.open(name)
        size, within = handle.size, self._store.length_within
        return handle.read_ranges([(min(at, size), within(size, at, length)) for at, length in ranges])

    def get_many(
        self, *, Bucket: str, Keys: Iterable[str], ReadAhead: int = batches.READ_AHEAD_BYTES
    ) -> Generator[bytes, None, None]:
        """Yields each key's bytes, in order. A missing key raises NoSuchKey when its turn comes.

        It takes 1,000 keys at a time, and holds at most `ReadAhead` bytes, or one object if that is larger.
        """
        _check_text(Bucket=Bucket)
        if isinstance(Keys, str | bytes):
            raise TypeError("Keys must be an iterable of keys, not one key")

        def entries(keys: Iterator[str]) -> Iterator[batches.Entry]:
            while some := list(islice(keys, batches.MAX_KEYS)):
                for key in some:
                    if not (isinstance(key, str) and key and key.isascii()):
                        _check_text(Key=key)
                batch = self._store.batch(Bucket, some)
                for index in range(len(some)):
                    yield batch, index

        return batches.read_many(entries(iter(Keys)), _count("ReadAhead", ReadAhead))

    def put_many(self, *, Bucket: str, Objects: Objects, **arguments: Any) -> list[dict[str, str]]:
        """Stores each (key, body), with put_object's other arguments. Returns each one's ETag and any VersionId.

        Small objects share their requests. After an error, any of those taken so far may have been stored, each whole.
        """
        _check_text(Bucket=Bucket)
        if refused := arguments.keys() & {"Key", "Body", "ContentLength", "IfMatch", "IfNoneMatch"}:
            raise TypeError(f"put_many() takes no {min(refused)}, which is for one object")

        def pairs() -> Iterator[tuple[str, object]]:
            for pair in Objects.items() if isinstance(Objects, Mapping) else Objects:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise TypeError(f"Objects must be a mapping or hold (key, body) pairs, not {type(pair).__name__}s")
                _check_text(Key=pair[0])
                yield pair[0], pair[1]

        replies = (reply for group in groups(pairs()) for reply in self._store.put_many(Bucket, group, arguments))
        return [{field: one[name] for name, field in _PUT_MANY_FIELDS.items() if name in one} for one in replies]

    def open_reader(self, *, Bucket: str, Key: str, VersionId: str | None = None, IfMatch: str | None = None) -> Reader:
        """Opens one version of an object as a seekable binary file."""
        name = _name(Bucket, Key, VersionId, IfMatch)
        return Reader(self._store.open(name), name.url)

    def open_writer(self, *, Bucket: str, Key: str, ContentLength: int | None = None, **arguments: Any) -> Writer:
        """Opens a binary file that becomes the object when it is closed. It takes put_object's arguments, but Body."""
        _check_text(Bucket=Bucket, Key=Key)
        if "Body" in arguments:
            raise TypeError("open_writer() takes no Body: write to the file that it returns")
        size = None if ContentLength is None else _count("ContentLength", ContentLength)
        return Writer(self._store.create(Bucket, Key, size, arguments), f"s3://{Bucket}/{Key}")

    def stats(self) -> Stats:
        """Object bytes by path, and each reason for a fallback."""
        return self._store.stats()
