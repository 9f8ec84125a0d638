"""Objects, through the native client."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict, cast

from crowfly import _native
from crowfly._core import fork
from crowfly._core.arguments import put_request
from crowfly._core.batches import Batch, NativeBatch
from crowfly._core.buffers import View
from crowfly._core.connection import Connection, apply_variables
from crowfly._core.handles import Handle, Headers, Name, Upload
from crowfly._core.native_handles import NativeHandle, NativeUpload
from crowfly._core.reader import read_into


class Fallback(TypedDict):
    count: int
    detail: str  # Of the latest.


class Stats(TypedDict):
    """Totals of this process, since the client was made."""

    direct_read_bytes: int
    direct_write_bytes: int
    gateway_read_bytes: int
    gateway_write_bytes: int
    rdma_bytes: int
    tcp_bytes: int
    kernel_bytes: int
    sidecar_bytes: int
    recovered_bytes: int
    steered_bytes: int
    hedged_bytes: int
    requests: int
    retries: int
    layouts_fetched: int
    layouts_reused: int
    renewals: int
    holds: int
    fallbacks: dict[str, Fallback]


class Store:
    """Takes its endpoints and keys from the environment, as the SDK does, and falls back to the SDK's plain S3.

    Any thread may use it, and so may a forked child. An adapter's subclass may have other settings and errors.
    """

    def __init__(self, path: str = "auto", consistency: str = "strong") -> None:
        if path not in ("auto", "direct", "gateway"):
            raise ValueError(f'path must be "auto", "direct" or "gateway", not {path!r}')
        if consistency not in ("strong", "cached"):
            raise ValueError(f'consistency must be "strong" or "cached", not {consistency!r}')
        self.path, self.consistency = path, consistency
        self._start_afresh()
        fork.renewed.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, self.consistency)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._totals: Counter[str] = Counter()
        self._fallbacks: dict[str, Fallback] = {}

    def after_fork(self) -> None:
        self._start_afresh()

    def close(self) -> None:
        """Gives up threads and connections, once open readers and writers have. A later call makes new ones."""
        with self._lock:
            self._totals, self._fallbacks = self._accounts()
            connection, self._connection = self._connection, None
        del connection

    def _completed(self, config: _native.Config) -> _native.Config:
        config.path, config.consistency = _native.Path[self.path], _native.Consistency[self.consistency]
        apply_variables(config)
        return config

    def _connect(self) -> Connection:
        return Connection(self._completed(_native.Config.from_environment("")), self.translated, None)

    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None:
                try:
                    self._connection = self._connect()
                except _native.Error as error:
                    raise ValueError(str(error)) from None
            return self._connection

    def translated(self, operation: str, error: _native.Error) -> Exception:
        """What to raise for it. `operation` is S3's name for what was being done, such as GetObject."""
        return ValueError(str(error)) if error.kind == _native.ErrorKind.invalid_argument else error

    def length_within(self, size: int, offset: int, length: int | None) -> int:
        """As in S3, a range may end past the object, but not start there."""
        if offset >= size and (offset, length) != (0, None) and length != 0:
            error = _native.Error(f"The range starts at {offset}, but the object has {size} bytes.")
            vars(error).update(kind=_native.ErrorKind.service, code="InvalidRange", http_status=416, headers={})
            raise self.translated("GetObject", error)
        return max(0, size - offset if length is None else min(length, size - offset))

    def forget(self, bucket: str, key: str) -> None:
        """Drops the cached layouts of a key that may have been changed by other means."""
        if connection := self._connection:
            connection.native.forget(bucket, key)

    def _accounts(self) -> tuple[Counter[str], dict[str, Fallback]]:
        totals, fallbacks = self._totals.copy(), {reason: entry.copy() for reason, entry in self._fallbacks.items()}
        if self._connection:
            native_totals, native_fallbacks = self._connection.native.stats()
            totals.update(native_totals)
            for reason, detail, count in native_fallbacks:
                earlier = fallbacks[reason]["count"] if reason in fallbacks else 0
                fallbacks[reason] = {"count": earlier + count, "detail": detail}
        return totals, fallbacks

    def stats(self) -> Stats:
        with self._lock:
            totals, fallbacks = self._accounts()
        return cast(Stats, {name: totals[name] for name in Stats.__annotations__} | {"fallbacks": fallbacks})

    def open(self, name: Name) -> Handle:
        return NativeHandle(self.connection, name)

    def get_into(self, name: Name, offset: int, length: int | None, view: View) -> int:
        if not isinstance(view, memoryview):
            return self._read_through(self.open(name), name, offset, length, view)
        connection = self.connection()
        return connection.call("GetObject", _native.get_into, connection.native, name, offset, length, view)

    def _read_through(self, handle: Handle, name: Name, offset: int, length: int | None, view: View) -> int:
        count = self.length_within(handle.size, offset, length)
        if count > view.nbytes:
            raise ValueError(f"{name.url}: a buffer of {view.nbytes} bytes is too short for {count}")
        read_into(handle, [(offset, view[:count])])
        return count

    def batch(self, bucket: str, keys: Sequence[str]) -> Batch:
        """Of at most 1,000 keys."""
        connection = self.connection()
        native = connection.call("GetObject", _native.open_batch, connection.native, bucket, keys)
        return NativeBatch(self.connection, connection, bucket, native)

    def listing(self, bucket: str, prefix: str) -> Iterator[Batch]:
        token = ""
        while True:
            connection, page = self.connection(), (bucket, prefix, token)
            native, token = connection.call("ListObjectsV2", _native.list_batch, connection.native, *page)
            yield NativeBatch(self.connection, connection, bucket, native)
            if not token:
                return

    def create(self, bucket: str, key: str, size: int | None, arguments: Mapping[str, Any]) -> Upload:
        request = put_request(bucket, key, arguments)
        request.size = size
        return NativeUpload(self.connection(), request)

    def put_many(self, bucket: str, bodies: Mapping[str, memoryview], arguments: Mapping[str, Any]) -> list[Headers]:
        connection, common = self.connection(), put_request(bucket, "", arguments)
        return connection.call("PutObject", _native.put_many, connection.native, common, list(bodies.items()))
