"""Reads of many objects or ranges at once, and downloads."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby, islice
from typing import Any, BinaryIO

from crowfly._core import batches
from crowfly.fsspec._errors import as_os_errors, os_error
from crowfly.fsspec._files import CHUNK_BYTES
from crowfly.fsspec._requests import Requests
from crowfly.fsspec._tree import object_at, split

# As in a slice: None is the object's start or end, and a negative number counts from its end.
Span = tuple[int | None, int | None]


def read_spans(requests: Requests, path: str, spans: list[Span], version_id: str | None = None) -> list[bytes]:
    """All from one version."""
    place = object_at(path)
    with as_os_errors(path):
        handle = requests.open(place, version_id)
        ranges = [range(handle.size)[start:end] for start, end in spans]
        return handle.read_ranges([(each.start, len(each)) for each in ranges])


def read_each(requests: Requests, paths: list[str]) -> Iterator[bytes | OSError]:
    """Each object's bytes or error, in order."""
    for bucket, group in groupby(paths, lambda path: split(path)[0]):
        while some := list(islice(group, batches.MAX_KEYS)):
            done = 0
            with suppress(OSError), as_os_errors(bucket):
                for result in _read_batch(requests, bucket, some) if all(map(requests.can_batch, some)) else ():
                    done += 1
                    yield result
            # That error may belong to one object, or to all. Each is asked for its own.
            for path in some[done:]:
                yield _read_alone(requests, path)


def _read_batch(requests: Requests, bucket: str, paths: list[str]) -> Iterator[bytes | OSError]:
    """As get_many, but goes on past a missing key: a sparse array has many."""
    batch = requests.client._store.batch(bucket, [object_at(path)["Key"] for path in paths])
    with closing(batches.read_many((batch, at) for at, size in enumerate(batch.sizes) if size >= 0)) as bodies:
        for path, size in zip(paths, batch.sizes, strict=True):
            if size >= 0:
                yield next(bodies)
            else:
                yield os_error(errno.ENOENT, path) if batch.is_native else _read_alone(requests, path)


def _read_alone(requests: Requests, path: str) -> bytes | OSError:
    try:
        return read_spans(requests, path, [(None, None)])[0]
    except OSError as error:
        return error


def download(requests: Requests, path: str, output: BinaryIO, callback: Any, version_id: str | None = None) -> None:
    with as_os_errors(path), requests.open_reader(object_at(path), version_id) as reader:
        callback.set_size(reader.size)
        while chunk := reader.read(CHUNK_BYTES):
            output.write(chunk)
            callback.relative_update(len(chunk))


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A local file that takes the name only when it is whole."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as special:
            yield special
        return
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    partial = f"{folder}/.crowfly-{secrets.token_hex(8)}"
    try:
        with open(partial, "xb") as output:
            with suppress(FileNotFoundError):
                os.chmod(partial, os.stat(path).st_mode & 0o777)
            yield output
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
