"""The calls that boto3 lacks."""

import operator
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from crowfly import _batches, _native, _put_many
from crowfly._buffers import view_of
from crowfly._errors import client_error
from crowfly._reader import Reader, read_into
from crowfly._store import Stats, Store
from crowfly._writer import Writer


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


class Extras:
    _store: Store

    def _length_within(self, size: int, offset: int, length: int | None) -> int:
        """As in S3, a range may end past the object, but not start there."""
        if offset >= size and (offset, length) != (0, None) and length != 0:
            message = f"The range starts at {offset}, but the object has {size} bytes."
            raise client_error(self, "GetObject", 416, "InvalidRange", message)
        return max(0, size - offset if length is None else min(length, size - offset))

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
        _check_text(Bucket=Bucket, Key=Key, VersionId=VersionId, IfMatch=IfMatch)
        offset, length = _count("Offset", Offset), None if Length is None else _count("Length", Length, least=1)
        view, name = view_of(Buffer, writable=True), (Bucket, Key, VersionId or "", IfMatch or "")
        if not isinstance(view, memoryview):
            handle = self._store.open(*name)
        elif self._store.route("GetObject", Bucket):
            connection = self._store.connection()
            return connection.call("GetObject", _native.get_into, connection.native, *name, offset, length, view)
        else:
            handle = self._store.open_plain(*name)
        count = self._length_within(handle.size, offset, length)
        if count > view.nbytes:
            raise ValueError(f"s3://{Bucket}/{Key}: a buffer of {view.nbytes} bytes is too short for {count}")
        read_into(handle, [(offset, view[:count])])
        return count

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
        _check_text(Bucket=Bucket, Key=Key, VersionId=VersionId, IfMatch=IfMatch)
        ranges = [_range(pair) for pair in Ranges]
        handle = self._store.open(Bucket, Key, VersionId or "", IfMatch or "")
        size = handle.size
        return handle.read_ranges([(min(at, size), self._length_within(size, at, length)) for at, length in ranges])

    def get_many(
        self, *, Bucket: str, Keys: Iterable[str], ReadAhead: int = _batches.READ_AHEAD_BYTES
    ) -> Generator[bytes, None, None]:
        """Yields each key's bytes, in order. A missing key raises NoSuchKey when its turn comes.

        It takes 1,000 keys at a time, and holds at most `ReadAhead` bytes, or one object if that is larger.
        """
        _check_text(Bucket=Bucket)
        if isinstance(Keys, str | bytes):
            raise TypeError("Keys must be an iterable of keys, not one key")

        def entries(keys: Iterator[str]) -> Iterator[_batches.Entry]:
            while some := list(islice(keys, _batches.MAX_KEYS)):
                for key in some:
                    if not (isinstance(key, str) and key and key.isascii()):
                        _check_text(Key=key)
                batch = self._store.batch(Bucket, some)
                for index in range(len(some)):
                    yield batch, index

        return _batches.read_many(entries(iter(Keys)), _count("ReadAhead", ReadAhead))

    def put_many(self, *, Bucket: str, Objects: _put_many.Objects, **arguments: Any) -> list[dict[str, str]]:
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

        groups = _put_many.groups(pairs())
        return [stored for group in groups for stored in _put_many.put_group(self._store, Bucket, group, arguments)]

    def open_reader(self, *, Bucket: str, Key: str, VersionId: str | None = None, IfMatch: str | None = None) -> Reader:
        """Opens one version of an object as a seekable binary file."""
        _check_text(Bucket=Bucket, Key=Key, VersionId=VersionId, IfMatch=IfMatch)
        return Reader(self._store.open(Bucket, Key, VersionId or "", IfMatch or ""), f"s3://{Bucket}/{Key}")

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
