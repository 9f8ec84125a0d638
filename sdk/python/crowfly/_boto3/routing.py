"""Chooses between the native client and boto3, and accounts for the choice."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.utils import parse_to_aware_datetime

from crowfly._boto3 import internals, plain_reads, plain_writes
from crowfly._boto3.errors import NoDirectPathError
from crowfly._boto3.store import BotoStore, obstacle
from crowfly._core.arguments import CUSTOMER_KEY, customer_key, unhonoured
from crowfly._core.batches import Batch
from crowfly._core.buffers import View
from crowfly._core.connection import BadVariableError, log, printable
from crowfly._core.handles import Handle, Headers, Name, Upload
from crowfly._core.native_handles import NativeHandle

_OTHER_SERVER_MEMORY_S = 60


def for_core(arguments: Mapping[str, Any], headers: Mapping[str, str]) -> dict[str, Any]:
    """put_object's arguments with dates as the core takes them, given the headers that botocore made of them."""
    dates = {"Expires": lambda _: headers["Expires"], "ObjectLockRetainUntilDate": parse_to_aware_datetime}
    return {name: dates[name](value) if name in dates else value for name, value in arguments.items()}


class RoutingStore(BotoStore):
    """A drop-in client's. It leaves to boto3 the servers, settings and arguments that the SDK cannot serve."""

    def __init__(
        self, client: Any, boto: Any, urls: Sequence[str], path: str, consistency: str, change: str | None
    ) -> None:
        """With a `change` in botocore's private members, everything is left to boto3."""
        self.change = change
        self._obstacle = ("botocore", change) if change else obstacle(boto, urls)
        self._is_crowfly = False
        self._is_other_until = 0.0
        super().__init__(client, boto, urls, path, consistency)

    def after_fork(self) -> None:
        super().after_fork()
        if self.change:
            self.boto.close()  # The only public way to leave the parent's connections.
        else:
            internals.renew_after_fork(self.boto)

    def serves_endpoint(self) -> bool:
        """If not, every call must be just as boto3's own."""
        return True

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

    def route(self, operation: str, bucket: str, unhonoured: Sequence[str] = ()) -> bool:
        """Whether the native client serves this call. If not, boto3 must, and the fallback has been counted."""
        self.fall_back_for_arguments(operation, unhonoured)
        if unhonoured or self.path == "gateway":
            return False
        is_arn = bucket.startswith("arn:")
        if reason := ("argument:Bucket", f"{operation}: it is an ARN") if is_arn else self._why_not_native():
            self.fall_back(*reason)
        return reason is None

    def fall_back(self, reason: str, detail: str) -> None:
        if self.path == "gateway":
            return
        if self.path == "direct":
            raise NoDirectPathError(f"no direct path ({reason}): {detail}")
        with self._lock:
            count = self._fallbacks[reason]["count"] if reason in self._fallbacks else 0
            self._fallbacks[reason] = {"count": count + 1, "detail": detail}
        if count == 0 and not self.change:
            log.warning("using plain S3 (%s): %s", reason, printable(detail))

    def fall_back_for_arguments(self, operation: str, names: Sequence[str]) -> None:
        for name in names:
            self.fall_back(f"argument:{name}", f"{operation}: the direct path cannot honour this {name}")

    def open(self, name: Name) -> Handle:
        return self.open_with(name, {})

    def open_with(self, name: Name, arguments: Mapping[str, Any]) -> Handle:
        """`arguments` are more of those that get_object and head_object share."""
        key = customer_key(arguments)
        if self.route("GetObject", name.bucket, sorted(arguments.keys() - (CUSTOMER_KEY if key else set()))):
            return NativeHandle(self.connection, name, key)
        return plain_reads.PlainHandle(self, name, arguments)

    def get_into(self, name: Name, offset: int, length: int | None, view: View) -> int:
        if isinstance(view, memoryview) and not self.route("GetObject", name.bucket):
            return self._read_through(plain_reads.PlainHandle(self, name), name, offset, length, view)
        return super().get_into(name, offset, length, view)

    def batch(self, bucket: str, keys: Sequence[str], sizes: Sequence[int] | None = None) -> Batch:
        """`sizes` from a listing spare plain S3 a request for each key."""
        is_native = self.route("GetObject", bucket)
        return super().batch(bucket, keys) if is_native else plain_reads.batch(self, bucket, keys, sizes)

    def listing(self, bucket: str, prefix: str) -> Iterator[Batch]:
        is_native = self.route("ListObjectsV2", bucket)
        return super().listing(bucket, prefix) if is_native else plain_reads.listing(self, bucket, prefix)

    def _for_native_put(self, bucket: str, key: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """Raises what put_object would for the arguments. None if boto3 must make the call."""
        if self.change:
            self.route("PutObject", bucket)
            return None
        request = internals.serialised(self.boto, "PutObject", {**arguments, "Bucket": bucket, "Key": key})
        converted = for_core(arguments, request["headers"])
        return converted if self.route("PutObject", bucket, unhonoured(converted)) else None

    def create(self, bucket: str, key: str, size: int | None, arguments: Mapping[str, Any]) -> Upload:
        if (converted := self._for_native_put(bucket, key, arguments)) is not None:
            return super().create(bucket, key, size, converted)
        return plain_writes.PlainUpload(self, size, {**arguments, "Bucket": bucket, "Key": key})

    def put_many(self, bucket: str, bodies: Mapping[str, memoryview], arguments: Mapping[str, Any]) -> list[Headers]:
        if (converted := self._for_native_put(bucket, next(iter(bodies)), arguments)) is not None:
            return super().put_many(bucket, bodies, converted)
        return plain_writes.put_many(self, bodies, {**arguments, "Bucket": bucket})
