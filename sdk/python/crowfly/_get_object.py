"""get_object on the direct path."""

import email.utils
import io
import re
from types import SimpleNamespace
from typing import Any

import urllib3
from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from crowfly._arguments import CUSTOMER_KEY, customer_key
from crowfly._call import Call, Reply
from crowfly._reader import Reader
from crowfly._store import Store

_HONOURED = frozenset(
    {"Bucket", "Key", "VersionId", "Range", "ChecksumMode"}
    | {"IfMatch", "IfNoneMatch", "IfModifiedSince", "IfUnmodifiedSince"}
)
_RANGE = re.compile(r"bytes=(?:([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30}))")


def get_object(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    arguments, store = call.arguments, call.client._store
    if store.path == "gateway" or not call.goes_direct(request, _unhonoured(arguments)):
        return None

    # Whatever ends in an error is asked again as plain S3, which moves no bytes and gets the gateway's exact words.
    call.expects_refusal = True
    try:
        handle = store.open(
            arguments["Bucket"],
            arguments["Key"],
            version_id=arguments.get("VersionId", ""),
            if_match=arguments.get("IfMatch", ""),
            if_none_match=arguments.get("IfNoneMatch", ""),
            customer_key=customer_key(arguments),
        )
    except ClientError:
        return None
    headers = dict(handle.headers)
    if not _dates_allow(request["headers"], headers["last-modified"]):
        return None
    start, end = 0, handle.size
    if is_ranged := "Range" in arguments:
        start, end = _span_of(arguments["Range"], handle.size)
        if start >= end:
            return None
        headers["content-range"] = f"bytes {start}-{end - 1}/{handle.size}"
    if is_ranged or "ChecksumMode" not in arguments:
        headers = {name: value for name, value in headers.items() if not name.startswith("x-amz-checksum-")}
    headers["content-length"] = str(end - start)

    status = 206 if is_ranged else 200
    reader = Reader(handle, f"s3://{arguments['Bucket']}/{arguments['Key']}", start, end)
    content: Any = _Content(reader, end - start)
    raw = _Response(content, headers, status, preload_content=False, decode_content=False, enforce_content_length=False)
    return call.reply(status, headers, raw, StreamingBody(raw, headers["content-length"]))


def fall_back_for_change(store: Store) -> None:
    store.fall_back("changed", "GetObject: it was refused on the direct path, and a moment later served as plain S3")


def _unhonoured(arguments: dict[str, Any]) -> list[str]:
    names = [name for name, value in arguments.items() if name not in _HONOURED or not _is_usual(name, value)]
    carried = {"Bucket", "Key"} | (CUSTOMER_KEY if customer_key(arguments) else set())
    return [name for name in names if name not in carried]


def _is_usual(name: str, value: Any) -> bool:
    """Only the server can say what an odd value means."""
    if name == "Range":
        found = _RANGE.fullmatch(value)
        return found is not None and not (found[2] and int(found[2]) < int(found[1]))
    if name == "ChecksumMode":
        return bool(value == "ENABLED")
    return bool(value != "")


def _span_of(byte_range: str, size: int) -> tuple[int, int]:
    first, last = byte_range.removeprefix("bytes=").split("-")
    if not first:
        return max(size - int(last), 0), size
    return int(first), min(int(last) + 1, size) if last else size


def _dates_allow(asked: dict[str, str], last_modified: str) -> bool:
    """As in HTTP, a condition on the ETag overrules the one on the date."""
    date = email.utils.parsedate_to_datetime
    since = asked.get("If-Unmodified-Since")
    if since and "If-Match" not in asked and date(last_modified) > date(since):
        return False
    since = asked.get("If-Modified-Since")
    return not (since and "If-None-Match" not in asked and date(last_modified) <= date(since))


class _Content:
    """What urllib3 reads in place of http.client's response. Like that, it closes at its end and then reads nothing."""

    # Where StreamingBody.set_socket_timeout looks. A read from the devices has the fabric's own time limits instead.
    fp = SimpleNamespace(raw=SimpleNamespace(_sock=SimpleNamespace(settimeout=lambda seconds: None)))

    def __init__(self, reader: Reader, length: int) -> None:
        self._reader = reader
        self._left = length

    @property
    def closed(self) -> bool:
        return self._reader.closed

    def close(self) -> None:
        self._reader.close()

    def read(self, size: int = -1) -> bytes:
        data = b"" if self.closed else self._reader.read(size)
        self._took(len(data))
        return data

    read1 = read

    def readinto(self, buffer: Any) -> int:
        count = 0 if self.closed else self._reader.readinto(buffer)
        self._took(count)
        return count

    def fileno(self) -> int:
        raise io.UnsupportedOperation("a body on the direct path has no socket")

    def _took(self, count: int) -> None:
        self._left -= count
        if self._left == 0:
            self.close()


class _Response(urllib3.HTTPResponse):
    """Programs reach this through `with body as stream`, so it is urllib3's own but for one copy."""

    def readinto(self: Any, b: Any) -> Any:
        if self.decode_content:
            return super().readinto(b)
        count = self._fp.readinto(b)
        self._fp_bytes_read += count
        self.length_remaining -= count
        return count
