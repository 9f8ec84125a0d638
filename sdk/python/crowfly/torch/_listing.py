"""Which objects a data set has."""

import hashlib
import itertools
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import crowfly
from crowfly._core.batches import MAX_KEYS, Entry

_UNKNOWN_SIZE = -1


class Listing:
    """Names and sizes, with no reference counts to make forked workers copy their pages."""

    def __init__(self, objects: Iterable[tuple[str, int]]) -> None:
        """Each name is BUCKET/KEY."""
        self._text, self._bounds, self._sizes = bytearray(), array("Q", [0]), array("q")
        digest = hashlib.sha256()
        for name, size in objects:
            self._text += (encoded := name.encode())
            self._bounds.append(len(self._text))
            self._sizes.append(size)
            digest.update(b"%d %d %b" % (size, len(encoded), encoded))
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._sizes)

    def entries(self, client: crowfly.Client, numbers: Iterable[int]) -> Iterator[Entry]:
        """In that order, with one request for each bucket among each 1,000."""
        numbers = iter(numbers)
        while some := list(itertools.islice(numbers, MAX_KEYS)):
            buckets = []
            objects: dict[str, list[tuple[str, int]]] = {}
            for number in some:
                bucket, _, key = self._text[self._bounds[number] : self._bounds[number + 1]].decode().partition("/")
                buckets.append(bucket)
                objects.setdefault(bucket, []).append((key, self._sizes[number]))
            entries = {}
            for bucket, of_bucket in objects.items():
                keys, sizes = zip(*of_bucket, strict=True)
                batch = client._store.batch(bucket, keys, None if _UNKNOWN_SIZE in sizes else sizes)
                entries[bucket] = zip(itertools.repeat(batch), itertools.count())
            yield from (next(entries[bucket]) for bucket in buckets)


class Prefix(NamedTuple):
    client: crowfly.Client
    bucket: str
    prefix: str

    def entries(self) -> Iterator[Entry]:
        is_empty = True
        for batch in self.client._store.listing(self.bucket, self.prefix):
            is_empty = is_empty and not batch.sizes
            yield from zip(itertools.repeat(batch), range(len(batch.sizes)))
        if is_empty:
            url = f"s3://{self.bucket}/{self.prefix}"
            raise FileNotFoundError(f"no object's URL begins with {url!r}: check the prefix, which is not a pattern")

    def listing(self) -> Listing:
        return Listing((f"{self.bucket}/{batch.keys[at]}", batch.sizes[at]) for batch, at in self.entries())


class Urls(NamedTuple):
    client: crowfly.Client
    urls: list[str]

    def entries(self) -> Iterator[Entry]:
        return self.listing().entries(self.client, range(len(self.urls)))

    def listing(self) -> Listing:
        return Listing((str(url).partition("://")[2], _UNKNOWN_SIZE) for url in self.urls)


Source = Prefix | Urls
