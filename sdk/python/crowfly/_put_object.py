"""put_object and upload_part on the direct path."""

import collections
import contextlib
import io
from typing import Any

from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError

from crowfly import _arguments, _sources
from crowfly._call import Call, Reply
from crowfly._errors import DeviceError, ExpiredError
from crowfly._handles import Stored
from crowfly._store import Store

_LEAST_DIRECT_BYTES = 1 << 20  # Below this one plain PUT is faster than a reservation and a commit.
_MAX_HELD_PART_BYTES = 256 << 20  # A part is written from memory, so one from a file is first read whole.
_PART_ARGUMENTS = frozenset({"Bucket", "Key", "UploadId", "PartNumber", "Body", "ContentLength", "ChecksumAlgorithm"})
_PART_ALGORITHMS = ("CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256")
_MAX_PARTS = 10_000


def is_small(store: Store, size: int | None) -> bool:
    return size is not None and size < _LEAST_DIRECT_BYTES and store.path == "auto"


def put_object(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    store, body = call.client._store, request["body"]
    size = _sources.remaining_bytes(body)
    call.plain_bytes = size or call.arguments.get("ContentLength", 0)
    if store.path == "gateway" or is_small(store, size):
        return None
    stored_with = {
        name: value for name, value in call.arguments.items() if name not in ("Bucket", "Key", "Body", "ContentLength")
    }
    if not call.goes_direct(request, _arguments.unhonoured(stored_with) + _odd_body(call, body, size)):
        return None
    try:
        stored = _put(call, body, size, stored_with)
    except ClientError as error:
        return _refusal(call, error)
    return None if stored is None else call.reply(200, stored.headers, None, b"")


def _put(call: Call, body: Any, size: int | None, stored_with: dict[str, Any]) -> Stored | None:
    store, bucket, key = call.client._store, call.arguments["Bucket"], call.arguments["Key"]
    if (view := _sources.take_view(body)) is not None:
        with view:
            return store.put(bucket, key, view, stored_with)

    def attempt() -> Stored:
        upload = store.create(bucket, key, call.arguments.get("ContentLength", size), stored_with)
        try:
            _sources.pump(_sources.chunks_of(body, size), upload)
            return upload.commit()
        finally:
            upload.abort()

    if size is None:
        return attempt()
    # Nothing was committed after these errors, and a file can be read again.
    start = body.tell()
    with contextlib.suppress(DeviceError, ExpiredError):
        return attempt()
    body.seek(start)
    try:
        return attempt()
    except DeviceError as error:
        store.fall_back("no_fabric", str(error))
    body.seek(start)
    return None


class UploadAlgorithms:
    """The checksum algorithm that each recent multipart upload was made with, which its parts must have too."""

    _KEPT = 1024

    def __init__(self) -> None:
        self._known: collections.OrderedDict[tuple[str, str, str], str] = collections.OrderedDict()

    def of(self, store: Store, bucket: str, key: str, upload_id: str) -> str:
        """Empty if it has none. The upload may be another process's, so only the gateway can tell."""
        algorithm = self._known.get((bucket, key, upload_id))
        if algorithm is None:
            listed = store.call_plain("list_parts", Bucket=bucket, Key=key, UploadId=upload_id, MaxParts=1)
            algorithm = self._known[bucket, key, upload_id] = listed.get("ChecksumAlgorithm", "")
            if len(self._known) > self._KEPT:
                self._known.popitem(last=False)
        return algorithm


def upload_part(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    client, arguments, body = call.client, call.arguments, request["body"]
    store = client._store
    size = _sources.remaining_bytes(body)
    length = call.plain_bytes = arguments.get("ContentLength", 0) if size is None else size
    if store.path == "gateway":
        return None
    customer_key = _arguments.customer_key(arguments)
    carried = _PART_ARGUMENTS | (_arguments.CUSTOMER_KEY if customer_key else set())
    unhonoured = [name for name in arguments if name not in carried] + _odd_body(call, body, size)
    # The one that was named, or else botocore's default, which may be none.
    resolved = request["context"].get("checksum", {}).get("request_algorithm")
    algorithm = resolved["algorithm"].upper() if isinstance(resolved, dict) else ""
    if algorithm and algorithm not in _PART_ALGORITHMS:
        unhonoured.append("ChecksumAlgorithm")
    if not _sources.is_in_memory(body) and (length > _MAX_HELD_PART_BYTES or size is None and not length):
        unhonoured.append("Body")
    if not call.goes_direct(request, unhonoured):
        return None

    names = arguments["Bucket"], arguments["Key"], arguments["UploadId"]
    if not (1 <= arguments["PartNumber"] <= _MAX_PARTS and arguments["UploadId"]):
        return None  # For the gateway to refuse.
    try:
        if "ChecksumAlgorithm" not in arguments:
            algorithm = client._upload_algorithms.of(store, *names) or algorithm
        with _whole(body, size, length) as view:
            headers = store.put_part(*names, arguments["PartNumber"], view, algorithm or "CRC32C", customer_key).headers
    except ClientError as error:
        return _refusal(call, error)
    if not algorithm:
        headers.pop("x-amz-checksum-crc32c", None)  # As S3, it reports only a checksum that was asked for.
    return call.reply(200, headers, None, b"")


def _whole(body: Any, size: int | None, length: int) -> memoryview:
    if (view := _sources.take_view(body)) is not None:
        return view
    held = io.BytesIO()
    for chunk in _sources.chunks_of(body, size):
        if held.write(chunk) and held.tell() > length:
            break
    if held.tell() != length:
        raise ValueError(
            f"ContentLength is {length}, but the Body has {'more' if held.tell() > length else 'fewer'} bytes"
        )
    return held.getbuffer()


def _odd_body(call: Call, body: Any, size: int | None) -> list[str]:
    """What these mean is between boto3 and the server."""
    if isinstance(body, io.TextIOBase):
        return ["Body"]
    stated = call.arguments.get("ContentLength")
    return ["ContentLength"] if stated is not None and (stated < 0 or size not in (None, stated)) else []


def _refusal(call: Call, error: Any) -> Reply:
    """From this botocore emits after-call, and raises the error under the operation's own name."""
    if "Resource" in error.response["Error"]:  # The gateway named one of its own routes.
        error.response["Error"]["Resource"] = f"/{call.arguments['Bucket']}/{call.arguments['Key']}"
    details = error.response["ResponseMetadata"]
    return AWSResponse(call.built["url"], details["HTTPStatusCode"], details["HTTPHeaders"], None), error.response
