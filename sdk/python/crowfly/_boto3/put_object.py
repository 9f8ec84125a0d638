"""put_object and upload_part on the direct path."""

import contextlib
import io
from typing import Any

from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError

from crowfly import _native
from crowfly._boto3 import sources
from crowfly._boto3.call import Call, Reply
from crowfly._boto3.errors import DeviceError, ExpiredError
from crowfly._boto3.routing import RoutingStore, for_core
from crowfly._core.arguments import CUSTOMER_KEY, customer_key, put_request, unhonoured
from crowfly._core.handles import Headers
from crowfly._core.native_handles import NativeUpload

_LEAST_DIRECT_BYTES = 1 << 20  # Below this one plain PUT is faster than a reservation and a commit.
_MAX_HELD_PART_BYTES = 256 << 20  # A part is written from memory, so one from a file is first read whole.
_NOT_STORED = ("Bucket", "Key", "Body", "ContentLength")
_PART_ARGUMENTS = frozenset({"Bucket", "Key", "UploadId", "PartNumber", "Body", "ContentLength", "ChecksumAlgorithm"})
_PART_ALGORITHMS = ("CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256", "SHA512", "XXHASH64", "XXHASH3", "XXHASH128")
_MAX_PARTS = 10_000


def is_small(store: RoutingStore, size: int | None) -> bool:
    return size is not None and size < _LEAST_DIRECT_BYTES and store.path == "auto"


def put_object(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    store, body = call.store, request["body"]
    size = sources.remaining_bytes(body)
    call.plain_bytes = size or call.arguments.get("ContentLength", 0)
    if store.path == "gateway" or is_small(store, size):
        return None
    bucket, key = call.arguments["Bucket"], call.arguments["Key"]
    others = {name: value for name, value in call.arguments.items() if name not in _NOT_STORED}
    converted = for_core(others, call.built["headers"])
    if not call.goes_direct(request, unhonoured(converted) + _odd_body(call, body, size)):
        return None
    try:
        stored = _put(call, body, size, put_request(bucket, key, converted))
    except ClientError as error:
        return _refusal(call, error)
    return None if stored is None else call.reply(200, stored, None, b"")


def _put(call: Call, body: Any, size: int | None, request: _native.PutRequest) -> Headers | None:
    connection = call.store.connection()
    if (view := sources.take_view(body)) is not None:
        with view:
            return connection.call("PutObject", _native.put, connection.native, request, view)
    request.size = call.arguments.get("ContentLength", size)

    def attempt() -> Headers:
        upload = NativeUpload(connection, request)
        try:
            sources.pump(body, size, upload)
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
        call.store.fall_back("no_fabric", str(error))
    body.seek(start)
    return None


def upload_part(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    store, arguments, body = call.store, call.arguments, request["body"]
    size = sources.remaining_bytes(body)
    length = call.plain_bytes = arguments.get("ContentLength", 0) if size is None else size
    if store.path == "gateway":
        return None
    key = customer_key(arguments)
    carried = _PART_ARGUMENTS | (CUSTOMER_KEY if key else set())
    odd = [name for name in arguments if name not in carried] + _odd_body(call, body, size)
    # The one that was named, or else botocore's default, which may be none.
    resolved = request["context"].get("checksum", {}).get("request_algorithm")
    algorithm = resolved["algorithm"].upper() if isinstance(resolved, dict) else ""
    if algorithm and algorithm not in _PART_ALGORITHMS:
        odd.append("ChecksumAlgorithm")
    if not sources.is_in_memory(body) and (length > _MAX_HELD_PART_BYTES or size is None and not length):
        odd.append("Body")
    if not call.goes_direct(request, odd):
        return None

    names = arguments["Bucket"], arguments["Key"], arguments["UploadId"]
    if not (1 <= arguments["PartNumber"] <= _MAX_PARTS and arguments["UploadId"]):
        return None  # For the gateway to refuse.
    try:
        if "ChecksumAlgorithm" not in arguments:
            algorithm = store.upload_algorithm(*names) or algorithm
        with _whole(body, size, length) as view:
            connection, part = store.connection(), (names, arguments["PartNumber"], view, algorithm or "CRC32C", key)
            headers = connection.call("UploadPart", _native.put_part, connection.native, *part)
    except ClientError as error:
        return _refusal(call, error)
    if not algorithm:
        headers.pop("x-amz-checksum-crc32c", None)  # As S3, it reports only a checksum that was asked for.
    return call.reply(200, headers, None, b"")


def _whole(body: Any, size: int | None, length: int) -> memoryview:
    if (view := sources.take_view(body)) is not None:
        return view
    held = io.BytesIO()
    for chunk in sources.chunks_of(body, size):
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
