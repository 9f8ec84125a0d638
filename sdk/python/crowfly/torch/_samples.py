"""The objects of a data set, as files."""

import functools
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import crowfly
from crowfly._core.batches import Entry, read_many

_MOST_WHOLE_BYTES = 8 << 20
_READ_AHEAD_BYTES = 16 << 20


class Sample(io.BufferedIOBase):
    """One object of a data set: a binary file that can be read and sought."""

    bucket: str
    key: str
    size: int


@Sample.register
class _WholeSample(io.BytesIO):
    bucket: str
    key: str
    size: int


@Sample.register
class _StreamedSample(crowfly.Reader):
    bucket: str
    key: str


def _is_large(entry: Entry) -> bool:
    return entry[0].sizes[entry[1]] > _MOST_WHOLE_BYTES


def _streamed(entries: Iterable[Entry]) -> Iterator[_StreamedSample]:
    for batch, index in entries:
        key = batch.keys[index]
        sample = _StreamedSample(batch.open(index), f"s3://{batch.bucket}/{key}")
        sample.bucket, sample.key = batch.bucket, key
        yield sample


def _whole(entries: Iterable[Entry]) -> Iterator[_WholeSample]:
    in_flight: deque[Entry] = deque()

    def noted(entry: Entry) -> Entry:
        in_flight.append(entry)
        return entry

    for body in read_many(map(noted, entries), _READ_AHEAD_BYTES):
        batch, index = in_flight.popleft()
        sample = _WholeSample(body)
        sample.bucket, sample.key, sample.size = batch.bucket, batch.keys[index], len(body)
        yield sample


@functools.cache
def _keep_freed_memory() -> None:
    """glibc gives back freed memory beyond twice the largest block that it has seen freed, and so a whole batch of
    samples. To fault that in again for the next batch costs as much as to read it."""
    bytes(_READ_AHEAD_BYTES)


def read_samples(entries: Iterable[Entry]) -> Iterator[io.BufferedIOBase]:
    """In order. Small objects are read whole and ahead of need; large ones only as far as their reader asks."""
    _keep_freed_memory()
    for is_large, run in itertools.groupby(entries, _is_large):
        yield from (_streamed if is_large else _whole)(run)
