"""The core's handles and batches through boto3, for the servers and settings that the native client cannot serve."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from botocore.exceptions import ClientError

from crowfly import _native
from crowfly._boto3.errors import Error
from crowfly._boto3.store import BotoStore
from crowfly._core.batches import Batch, Entry, Fetch, naming
from crowfly._core.buffers import View
from crowfly._core.cuda.buffer import DeviceBuffer
from crowfly._core.handles import Handle, Name, Pending

_RANGE_BYTES = 8 << 20
_COPY_BYTES = 1 << 20
_MAX_RANGES_IN_FLIGHT = 64
_MAX_GPU_RANGES_IN_FLIGHT = 8  # Each is held in host memory.


class PlainHandle(Handle):
    def __init__(self, store: BotoStore, name: Name, more: Mapping[str, Any] | None = None) -> None:
        named = zip(("Bucket", "Key", "VersionId", "IfMatch"), name, strict=True)
        self._store, self._arguments = store, {argument: text for argument, text in named if text} | dict(more or {})
        try:
            head = store.boto.head_object(**self._arguments)
        except ClientError:
            # Only a GET's refusal names its cause.
            store.boto.get_object(**self._arguments)["Body"].close()
            head = store.boto.head_object(**self._arguments)
        self.size, self.etag, self.version_id = head["ContentLength"], head["ETag"], head.get("VersionId", "")
        self._arguments |= {"IfMatch": self.etag} | ({"VersionId": self.version_id} if self.version_id else {})

    def _get(self, offset: int, length: int) -> Any:
        # With no range, boto3 checks the object's checksum.
        wanted = {} if length == self.size else {"Range": f"bytes={offset}-{offset + length - 1}"}
        response = self._store.boto.get_object(**self._arguments, **wanted)
        if (response["ETag"], response["ContentLength"]) != (self.etag, length):
            response["Body"].close()
            raise Error(f"{self._arguments['Key']!r}: the server sent another version or range than was asked for")
        return response["Body"]

    def start(self, targets: Sequence[tuple[int, View]]) -> Pending:
        for offset, view in targets:
            if not 0 <= offset <= self.size - len(view):
                key = self._arguments["Key"]
                raise ValueError(f"{key!r}: {len(view)} bytes at {offset} are not within its {self.size}")
        waiting = (
            (offset + at, view[at : at + _RANGE_BYTES])
            for offset, view in list(targets)
            for at in range(0, len(view), _RANGE_BYTES)
        )
        # Requests may outlast a cancellation, but then copy nothing more.
        copying, cancelled = threading.Lock(), threading.Event()

        def fill(offset: int, view: View) -> tuple[DeviceBuffer, bytes] | None:
            """Returns what is left to copy to a GPU, once boto3 has checked all of it."""
            with closing(self._get(offset, len(view))) as body:
                if not isinstance(view, memoryview):
                    data = body.read()
                    self._store.count_plain(read=len(data))
                    return view, data
                done = 0
                while piece := body.read(_COPY_BYTES):
                    with copying:
                        if cancelled.is_set():
                            return None
                        view[done : done + len(piece)] = piece
                    done += len(piece)
            self._store.count_plain(read=done)
            return None

        def wait() -> None:
            try:
                while running:
                    if copy := running.popleft().result():
                        _native.copy_to_gpu(*copy)
                    running.extend(islice(starting, 1))
            finally:
                cancel()

        def cancel() -> None:
            with copying:
                cancelled.set()
            waiting.close()
            while running:
                running.pop().cancel()

        starting = (self._store.pool().submit(fill, *one) for one in waiting)
        is_on_host = all(isinstance(view, memoryview) for _, view in targets)
        running = deque(islice(starting, _MAX_RANGES_IN_FLIGHT if is_on_host else _MAX_GPU_RANGES_IN_FLIGHT))
        return Pending(wait, cancel)


class _PlainBatch(Batch):
    def __init__(self, store: BotoStore, bucket: str, keys: Sequence[str], sizes: Sequence[int]) -> None:
        super().__init__(bucket, keys, sizes)
        self._store = store

    def open(self, index: int) -> Handle:
        return PlainHandle(self._store, Name(self.bucket, self.keys[index]))

    def fetch(self, entries: list[Entry]) -> Fetch:
        bodies = deque(self._store.pool().submit(self._get, *entry) for entry in entries)
        return Fetch((bodies.popleft().result() for _ in entries), lambda: [body.cancel() for body in bodies])

    def _get(self, batch: Batch, index: int) -> bytes:
        with naming(batch, index):
            response = self._store.boto.get_object(Bucket=batch.bucket, Key=batch.keys[index])
        with closing(response["Body"]) as body:
            data: bytes = body.read()
        self._store.count_plain(read=len(data))
        return data


def batch(store: BotoStore, bucket: str, keys: Sequence[str], sizes: Sequence[int] | None) -> Batch:
    def size_of(key: str) -> int:
        try:
            return int(store.boto.head_object(Bucket=bucket, Key=key)["ContentLength"])
        except ClientError:
            return -1  # Reading it will tell why.

    return _PlainBatch(store, bucket, keys, sizes or list(store.pool().map(size_of, keys)))


def listing(store: BotoStore, bucket: str, prefix: str) -> Iterator[Batch]:
    for page in store.boto.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        listed = page.get("Contents", [])
        yield _PlainBatch(store, bucket, [item["Key"] for item in listed], [item["Size"] for item in listed])
