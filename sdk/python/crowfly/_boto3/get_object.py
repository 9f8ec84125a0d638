"""get_object on the direct path."""

import email.utils
import re
from typing import Any, TypeVar

from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from crowfly._boto3 import internals
from crowfly._boto3.call import Call, Reply
from crowfly._boto3.routing import RoutingStore
from crowfly._core.arguments import CUSTOMER_KEY, customer_key
from crowfly._core.handles import Name
from crowfly._core.native_handles import NativeHandle
from crowfly._core.reader import Reader

_Result = TypeVar("_Result")
_HONOURED = frozenset(
    {"Bucket", "Key", "VersionId", "Range", "ChecksumMode"}
    | {"IfMatch", "IfNoneMatch", "IfModifiedSince", "IfUnmodifiedSince"}
)
_RANGE = re.compile(r"bytes=(?:([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30}))")


def get_object(call: Call, request: dict[str, Any]) -> Reply | None:
    """None leaves the call to boto3."""
    arguments, store = call.arguments, call.store
    if store.path == "gateway" or not call.goes_direct(request, _unhonoured(arguments)):
        return None

    # Whatever ends in an error is asked again as plain S3, which moves no bytes and gets the gateway's exact words.
    call.expects_refusal = True
    name = Name(*(arguments.get(part, "") for part in ("Bucket", "Key", "VersionId", "IfMatch")))
    try:
        handle = NativeHandle(store.connection, name, customer_key(arguments), arguments.get("IfNoneMatch", ""))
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
        headers = {field: value for field, value in headers.items() if not field.startswith("x-amz-checksum-")}
    headers["content-length"] = str(end - start)

    status = 206 if is_ranged else 200
    content: Any = _Content(handle, name.url, start, end)
    options: dict[str, Any] = {"preload_content": False, "decode_content": False, "enforce_content_length": False}
    raw = internals.Response(content, headers, status, **options)
    return call.reply(status, headers, raw, StreamingBody(raw, headers["content-length"]))


def fall_back_for_change(store: RoutingStore) -> None:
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


class _Content(Reader):
    """What urllib3 reads in place of http.client's response. Like that, it closes at its end and then reads nothing."""

    fp = internals.NO_SOCKET

    def read(self, size: int | None = -1, /) -> bytes:
        return b"" if self.closed else self._closing_at_end(super().read(size))

    def readinto(self, buffer: object, /) -> int:
        return 0 if self.closed else self._closing_at_end(super().readinto(buffer))

    def _closing_at_end(self, result: _Result) -> _Result:
        if self._position == self._end:
            self.close()
        return result
