"""Handles and uploads through boto3, for servers and settings that the native client does not serve."""

import io
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError, ParamValidationError

from crowfly import _errors, _fork
from crowfly._handles import Pending, Stored

if TYPE_CHECKING:
    from crowfly._store import Store

_RANGE_BYTES = 8 << 20
_COPY_BYTES = 1 << 20
_MAX_RANGES_IN_FLIGHT = 64
_FIRST_PART_BYTES = 8 << 20
_MAX_PARTS = 10_000
_MAX_PARTS_IN_FLIGHT = 4


class _Read:
    """Requests may outlast a cancellation, but then copy nothing more."""

    def __init__(self, handle: "PlainHandle", targets: Sequence[tuple[int, memoryview]]) -> None:
        self._handle = handle
        self._waiting = deque(
            (offset + at, view[at : at + _RANGE_BYTES])
            for offset, view in targets
            for at in range(0, len(view), _RANGE_BYTES)
        )
        self._running: deque[Future[None]] = deque()
        self._copying = threading.Lock()
        self._cancelled = False
        self._start_more()

    def _start_more(self) -> None:
        while self._waiting and len(self._running) < _MAX_RANGES_IN_FLIGHT:
            self._running.append(self._handle.store.pool().submit(self._fill, *self._waiting.popleft()))

    def _fill(self, offset: int, view: memoryview) -> None:
        with closing(self._handle.get(offset, len(view))) as body:
            done = 0
            while piece := body.read(_COPY_BYTES):
                with self._copying:
                    if self._cancelled:
                        return
                    view[done : done + len(piece)] = piece
                done += len(piece)
        self._handle.store.count_plain(read=done)

    def wait(self) -> None:
        try:
            while self._running:
                self._running[0].result()
                self._running.popleft()
                self._start_more()
        finally:
            self.cancel()

    def cancel(self) -> None:
        with self._copying:
            self._cancelled = True
        self._waiting.clear()
        while self._running:
            self._running.pop().cancel()


class PlainHandle:
    def __init__(self, store: "Store", arguments: Mapping[str, str]) -> None:
        """`arguments` are head_object's."""
        self.store = store
        try:
            head = store.call_plain("head_object", **arguments, ChecksumMode="ENABLED")
        except ClientError:
            # Only a GET's refusal names its cause.
            store.call_plain("get_object", **arguments)["Body"].close()
            head = store.call_plain("head_object", **arguments, ChecksumMode="ENABLED")
        self.size: int = head["ContentLength"]
        self.etag: str = head["ETag"]
        self.version_id: str = head.get("VersionId", "")
        self.headers: dict[str, str] = head["ResponseMetadata"]["HTTPHeaders"]
        self._name = {name: arguments[name] for name in ("Bucket", "Key", "VersionId") if name in arguments}
        if self.version_id:
            self._name["VersionId"] = self.version_id

    def get(self, offset: int, length: int) -> Any:
        # With no range, boto3 checks the object's checksum.
        wanted = {} if length == self.size else {"Range": f"bytes={offset}-{offset + length - 1}"}
        response = self.store.call_plain("get_object", **self._name, **wanted, IfMatch=self.etag)
        if (response["ETag"], response["ContentLength"]) != (self.etag, length):
            response["Body"].close()
            raise _errors.Error(f"{self._name['Key']!r}: the server sent another version or range than was asked for")
        return response["Body"]

    def start(self, targets: Sequence[tuple[int, memoryview]]) -> Pending:
        for offset, view in targets:
            if not 0 <= offset <= self.size - len(view):
                raise ValueError(f"{self._name['Key']!r}: {len(view)} bytes at {offset} are not within its {self.size}")
        return _Read(self, targets)

    def read_into(self, targets: Sequence[tuple[int, memoryview]]) -> None:
        self.start(targets).wait()

    def prefetch(self, offset: int, length: int) -> int:
        return 0

    def read_ranges(self, offsets_and_lengths: Sequence[tuple[int, int]]) -> list[bytes]:
        buffers = [(offset, bytearray(length)) for offset, length in offsets_and_lengths]
        self.read_into([(offset, memoryview(buffer)) for offset, buffer in buffers])
        return [bytes(buffer) for _, buffer in buffers]

    def read(self, offset: int, length: int) -> bytes:
        return self.read_ranges([(offset, length)])[0]


class _Copied:
    def wait(self) -> None:
        pass

    def cancel(self) -> None:
        pass


class PlainUpload:
    """One PUT, or a multipart upload once there is more than a part."""

    def __init__(self, store: "Store", size: int | None, arguments: Mapping[str, Any]) -> None:
        """`arguments` are put_object's, with Bucket and Key."""
        self._store, self._size, self._arguments = store, size, dict(arguments)
        carried = self._taken_by("CreateMultipartUpload") | self._taken_by("CompleteMultipartUpload")
        if left_out := arguments.keys() - carried:
            raise ParamValidationError(report=f"A stream cannot carry {', '.join(sorted(left_out))}")
        self._generation = _fork.generation
        self._filling = io.BytesIO()
        self._written = 0
        self._parts: list[Future[dict[str, Any]]] = []
        self._is_open = True

    def _taken_by(self, operation: str) -> dict[str, Any]:
        members = self._store.boto.meta.service_model.operation_model(operation).input_shape.members
        return {name: value for name, value in self._arguments.items() if name in members}

    def _part_bytes(self) -> int:
        if self._size is not None:
            return max(_FIRST_PART_BYTES, -(-self._size // _MAX_PARTS))
        return _FIRST_PART_BYTES << len(self._parts) // 1000

    def _put_part(self, number: int, body: bytes) -> dict[str, Any]:
        # A checksum among the arguments is the whole object's.
        shared = self._taken_by("UploadPart").items()
        taken = {name: value for name, value in shared if not name.startswith("Checksum") or name.endswith("Algorithm")}
        response = self._store.call_plain("upload_part", **taken, PartNumber=number, Body=body)
        self._store.count_plain(written=len(body))
        checksum = f"Checksum{self._arguments.get('ChecksumAlgorithm', '').upper()}"
        return {"PartNumber": number} | {name: response[name] for name in ("ETag", checksum) if name in response}

    def _send_part(self) -> None:
        if not self._parts:
            created = self._store.call_plain("create_multipart_upload", **self._taken_by("CreateMultipartUpload"))
            self._arguments["UploadId"] = created["UploadId"]
        if len(self._parts) >= _MAX_PARTS_IN_FLIGHT:
            self._parts[-_MAX_PARTS_IN_FLIGHT].result()
        body, self._filling = self._filling.getvalue(), io.BytesIO()
        self._parts.append(self._store.pool().submit(self._put_part, len(self._parts) + 1, body))

    def _require(self, is_right_size: bool) -> None:
        if not self._is_open or self._generation != _fork.generation:
            raise ValueError("the writer has been committed or aborted, or was opened before a fork")
        if not is_right_size:
            raise ValueError(f"the object's size was given as {self._size} bytes, but {self._written} were written")

    def start(self, source: memoryview) -> Pending:
        try:
            self._written += len(source)
            self._require(self._size is None or self._written <= self._size)
            while source:
                if self._filling.tell() == self._part_bytes():
                    self._send_part()
                source = source[self._filling.write(source[: self._part_bytes() - self._filling.tell()]) :]
        except BaseException:
            self.abort()
            raise
        return _Copied()

    def commit(self) -> Stored:
        try:
            self._require(self._size in (None, self._written))
            if self._parts:
                self._send_part()
                parts = {"Parts": [part.result() for part in self._parts]}
                taken = self._taken_by("CompleteMultipartUpload")
                response = self._store.call_plain("complete_multipart_upload", **taken, MultipartUpload=parts)
            else:
                response = self._store.call_plain("put_object", **self._arguments, Body=self._filling.getvalue())
                self._store.count_plain(written=self._written)
            self._is_open = False
        finally:
            self.abort()
        return Stored(response["ResponseMetadata"]["HTTPHeaders"] | {"etag": response["ETag"]}, direct=False)

    def abort(self) -> None:
        was_open, self._is_open, self._filling = self._is_open, False, io.BytesIO()
        if not was_open or "UploadId" not in self._arguments or self._generation != _fork.generation:
            return
        for part in self._parts:
            part.cancel()
        # The error that led here matters more, and lifecycle rules clear what is left.
        with suppress(Exception):
            self._store.call_plain("abort_multipart_upload", **self._taken_by("AbortMultipartUpload"))
