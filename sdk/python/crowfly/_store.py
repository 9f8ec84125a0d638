"""Chooses between the native client and boto3, and accounts for the choice."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypedDict, cast

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from crowfly import _arguments, _batches, _fork, _native
from crowfly._connection import BadVariableError, Connection, log, obstacle, printable
from crowfly._direct import DirectHandle, DirectUpload
from crowfly._errors import NoDirectPathError
from crowfly._handles import Handle, Stored, Upload
from crowfly._plain import PlainHandle, PlainUpload

_OTHER_SERVER_MEMORY_S = 60

# Set while this module calls boto3, whose methods would otherwise be routed and counted again.
_is_plain_call = ContextVar("crowfly_plain_call", default=False)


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
    """One for each client. Any thread may use it."""

    def __init__(self, boto: Any, path: str, consistency: str) -> None:
        if path not in ("auto", "direct", "gateway"):
            raise ValueError(f'path must be "auto", "direct" or "gateway", not {path!r}')
        if consistency not in ("strong", "cached"):
            raise ValueError(f'consistency must be "strong" or "cached", not {consistency!r}')
        self.boto, self.path, self.consistency = boto, path, consistency
        self._obstacle = obstacle(boto)
        self._start_afresh()
        _fork.renew_in_children(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.boto, "_store")

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._is_crowfly = False
        self._is_other_until = 0.0
        self._totals: Counter[str] = Counter()
        self._fallbacks: dict[str, Fallback] = {}

    def after_fork(self) -> None:
        self._start_afresh()
        _fork.renew_boto(self.boto)

    def close(self) -> None:
        """Gives up threads and connections, once open readers and writers have. A later call makes new ones."""
        with self._lock:
            self._totals, self._fallbacks = self._accounts()
            connection, self._connection, self._pool = self._connection, None, None
        del connection

    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None:
                try:
                    self._connection = Connection(self.boto, self.path, self.consistency)
                except _native.Error as error:
                    raise ValueError(str(error)) from None
            return self._connection

    def pool(self) -> ThreadPoolExecutor:
        """For boto3's calls. A task must not wait for another."""
        with self._lock:
            if self._pool is None:
                self._pool = ThreadPoolExecutor(self.boto.meta.config.max_pool_connections, "crowfly-plain")
            return self._pool

    def call_plain(self, method: str, /, **arguments: Any) -> Any:
        token = _is_plain_call.set(True)
        try:
            return getattr(self.boto, method)(**arguments)
        finally:
            _is_plain_call.reset(token)

    def _why_not_native(self) -> tuple[str, str] | None:
        if self._obstacle or self._is_crowfly:
            return self._obstacle
        if time.monotonic() >= self._is_other_until:
            try:
                connection = self.connection()
                self._is_crowfly = connection.call("GetObject", connection.native.is_crowfly)
            except (BotoCoreError, ClientError, ValueError) as error:
                if self.path == "direct" or isinstance(error, NoCredentialsError | BadVariableError):
                    raise
                # boto3 may get through, and otherwise raises just what its callers expect.
                return "no_answer", str(error)
            if self._is_crowfly:
                return None
            self._is_other_until = time.monotonic() + _OTHER_SERVER_MEMORY_S
        return "not_crowfly", f"{self.boto.meta.endpoint_url} does not answer as a Crowfly gateway"

    def route(self, operation: str, bucket: str) -> bool:
        """Whether the native client serves this call. If not, boto3 must, and the fallback has been counted."""
        if self.path == "gateway" or _is_plain_call.get():
            return False
        reason = (
            ("argument:Bucket", f"{operation}: it is an ARN") if bucket.startswith("arn:") else self._why_not_native()
        )
        if reason:
            self.fall_back(*reason)
        return reason is None

    def fall_back(self, reason: str, detail: str) -> None:
        if self.path == "gateway" or _is_plain_call.get():
            return
        if self.path == "direct":
            raise NoDirectPathError(f"no direct path ({reason}): {detail}")
        with self._lock:
            count = self._fallbacks[reason]["count"] if reason in self._fallbacks else 0
            self._fallbacks[reason] = {"count": count + 1, "detail": detail}
        if count == 0:
            log.warning("using plain S3 (%s): %s", reason, printable(detail))

    def fall_back_for_arguments(self, operation: str, names: Sequence[str]) -> None:
        for name in names:
            self.fall_back(f"argument:{name}", f"{operation}: the direct path cannot honour this {name}")

    def count_plain(self, read: int = 0, written: int = 0) -> None:
        if not _is_plain_call.get():
            with self._lock:
                self._totals.update(gateway_read_bytes=read, gateway_write_bytes=written)

    def forget(self, bucket: str, key: str) -> None:
        """Drops the cached layouts of a key that boto3 may have changed."""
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

    def open(
        self,
        bucket: str,
        key: str,
        version_id: str = "",
        if_match: str = "",
        if_none_match: str = "",
        customer_key: bytes = b"",
    ) -> Handle:
        """With a customer's key, it requires route()."""
        if customer_key or self.route("GetObject", bucket):
            connection, name = self.connection(), (bucket, key, version_id)
            reader = connection.call(
                "GetObject", _native.open_reader, connection.native, *name, if_match, if_none_match, customer_key
            )
            return DirectHandle(self, connection, name, reader, customer_key)
        return self.open_plain(bucket, key, version_id, if_match, if_none_match)

    def open_plain(
        self, bucket: str, key: str, version_id: str = "", if_match: str = "", if_none_match: str = ""
    ) -> Handle:
        given = {"VersionId": version_id, "IfMatch": if_match, "IfNoneMatch": if_none_match}
        return PlainHandle(self, {"Bucket": bucket, "Key": key} | {name: text for name, text in given.items() if text})

    def create(self, bucket: str, key: str, size: int | None, arguments: Mapping[str, Any]) -> Upload:
        """`arguments` are put_object's others."""
        _arguments.validated_headers(self.boto, bucket, key, arguments)
        if names := _arguments.unhonoured(arguments):
            self.fall_back_for_arguments("PutObject", names)
        elif self.route("PutObject", bucket):
            request = _arguments.put_request(self.boto, bucket, key, arguments)
            request.size = size
            return DirectUpload(self.connection(), request)
        return PlainUpload(self, size, {**arguments, "Bucket": bucket, "Key": key})

    def put(self, bucket: str, key: str, source: memoryview, arguments: Mapping[str, Any]) -> Stored:
        """Requires route(), and arguments that are valid and honoured."""
        connection, request = self.connection(), _arguments.put_request(self.boto, bucket, key, arguments)
        return Stored(*connection.call("PutObject", _native.put, connection.native, request, source))

    def put_part(
        self,
        bucket: str,
        key: str,
        upload_id: str,
        number: int,
        source: memoryview,
        algorithm: str = "CRC32C",
        customer_key: bytes = b"",
    ) -> Stored:
        """Requires route()."""
        connection, part = self.connection(), (bucket, key, upload_id, number)
        return Stored(
            *connection.call("UploadPart", _native.put_part, connection.native, *part, source, algorithm, customer_key)
        )

    def batch(self, bucket: str, keys: Sequence[str]) -> _batches.Batch:
        """Of at most 1,000 keys."""
        if self.route("GetObject", bucket):
            connection = self.connection()
            native = connection.call("GetObject", _native.open_batch, connection.native, bucket, keys)
            return _batches.Batch.of_native(self, connection, bucket, native)
        return _batches.Batch(self, bucket, keys, list(self.pool().map(lambda key: self._size(bucket, key), keys)))

    def _size(self, bucket: str, key: str) -> int:
        try:
            return int(self.call_plain("head_object", Bucket=bucket, Key=key)["ContentLength"])
        except ClientError:
            return -1  # Reading it will tell why.

    def listing(self, bucket: str, prefix: str) -> Iterator[_batches.Batch]:
        is_native, token = self.route("ListObjectsV2", bucket), ""
        while True:
            if is_native:
                connection, page = self.connection(), (bucket, prefix, token)
                native, token = connection.call("ListObjectsV2", _native.list_batch, connection.native, *page)
                yield _batches.Batch.of_native(self, connection, bucket, native)
            else:
                after = {"ContinuationToken": token} if token else {}
                reply = self.call_plain("list_objects_v2", Bucket=bucket, Prefix=prefix, **after)
                listed, token = reply.get("Contents", []), reply.get("NextContinuationToken", "")
                yield _batches.Batch(self, bucket, [item["Key"] for item in listed], [item["Size"] for item in listed])
            if not token:
                return
