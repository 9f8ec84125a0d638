"""The core's uploads through boto3, for the servers, settings and arguments that the native client cannot serve."""

import io
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from botocore.exceptions import ParamValidationError

from crowfly import _native
from crowfly._boto3.store import BotoStore
from crowfly._core.buffers import View
from crowfly._core.handles import FINISHED, Headers, Pending

_FIRST_PART_BYTES = 8 << 20
_MAX_PARTS = 10_000
_MAX_PARTS_IN_FLIGHT = 4
_MAX_COPIED_BYTES = 32 << 20


def _headers_of(response: Mapping[str, Any]) -> Headers:
    return {**response["ResponseMetadata"]["HTTPHeaders"], "etag": response["ETag"]}


def _put(store: BotoStore, body: bytes, arguments: Mapping[str, Any]) -> Headers:
    response = store.boto.put_object(**arguments, Body=body)
    store.count_plain(written=len(body))
    return _headers_of(response)


def put_many(store: BotoStore, bodies: Mapping[str, memoryview], arguments: Mapping[str, Any]) -> list[Headers]:
    def put(key: str) -> Headers:
        return _put(store, bodies[key].tobytes(), {**arguments, "Key": key})

    def stream(key: str) -> Headers:
        upload = PlainUpload(store, len(bodies[key]), {**arguments, "Key": key})
        upload.start(bodies[key])
        return upload.commit()

    puts = {key: store.pool().submit(put, key) for key, body in bodies.items() if len(body) <= _MAX_COPIED_BYTES}
    try:
        return [puts[key].result() if key in puts else stream(key) for key in bodies]
    finally:
        wait([one for one in puts.values() if not one.cancel()])


class PlainUpload:
    """One PUT, or a multipart upload once there is more than a part.

    boto3's own transfers would not do: they pull their bytes, take no conditions, and do not return the ETag.
    """

    def __init__(self, store: BotoStore, size: int | None, arguments: Mapping[str, Any]) -> None:
        """`arguments` are put_object's, with Bucket and Key."""
        self._store, self._size, self._arguments = store, size, dict(arguments)
        carried = self._taken_by("CreateMultipartUpload") | self._taken_by("CompleteMultipartUpload")
        if left_out := arguments.keys() - carried:
            raise ParamValidationError(report=f"A stream cannot carry {', '.join(sorted(left_out))}")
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
        response = self._store.boto.upload_part(**taken, PartNumber=number, Body=body)
        self._store.count_plain(written=len(body))
        checksum = f"Checksum{self._arguments.get('ChecksumAlgorithm', '').upper()}"
        return {"PartNumber": number} | {name: response[name] for name in ("ETag", checksum) if name in response}

    def _send_part(self) -> None:
        if not self._parts:
            created = self._store.boto.create_multipart_upload(**self._taken_by("CreateMultipartUpload"))
            self._arguments["UploadId"] = created["UploadId"]
        if len(self._parts) >= _MAX_PARTS_IN_FLIGHT:
            self._parts[-_MAX_PARTS_IN_FLIGHT].result()
        body, self._filling = self._filling.getvalue(), io.BytesIO()
        self._parts.append(self._store.pool().submit(self._put_part, len(self._parts) + 1, body))

    def _require(self, is_right_size: bool) -> None:
        if not self._is_open:
            raise ValueError("the writer has been committed or aborted")
        if not is_right_size:
            raise ValueError(f"the object's size was given as {self._size} bytes, but {self._written} were written")

    def start(self, source: View) -> Pending:
        try:
            self._written += len(source)
            self._require(self._size is None or self._written <= self._size)
            while source:
                if self._filling.tell() == self._part_bytes():
                    self._send_part()
                piece = source[: min(_MAX_COPIED_BYTES, self._part_bytes() - self._filling.tell())]
                self._filling.write(piece if isinstance(piece, memoryview) else _native.copy_from_gpu(piece))
                source = source[len(piece) :]
        except BaseException:
            self.abort()
            raise
        return FINISHED  # The bytes have been copied.

    def commit(self) -> Headers:
        try:
            self._require(self._size in (None, self._written))
            if not self._parts:
                return _put(self._store, self._filling.getvalue(), self._arguments)
            self._send_part()
            parts = {"Parts": [part.result() for part in self._parts]}
            taken = self._taken_by("CompleteMultipartUpload")
            response = self._store.boto.complete_multipart_upload(**taken, MultipartUpload=parts)
            self._is_open = False
            return _headers_of(response)
        finally:
            self.abort()

    def abort(self) -> None:
        was_open, self._is_open, self._filling = self._is_open, False, io.BytesIO()
        if was_open and "UploadId" in self._arguments:
            for part in self._parts:
                part.cancel()
            # The error that led here matters more, and lifecycle rules clear what is left.
            with suppress(Exception):
                self._store.boto.abort_multipart_upload(**self._taken_by("AbortMultipartUpload"))
