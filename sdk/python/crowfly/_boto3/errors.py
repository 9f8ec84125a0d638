"""Crowfly's own exceptions, and the native module's as boto3 would raise them."""

from collections.abc import Sequence
from typing import Any

from botocore import exceptions
from botocore.awsrequest import HeadersDict
from botocore.parsers import create_parser

from crowfly import _native


class Error(exceptions.BotoCoreError):  # type: ignore[misc]
    """What only the direct path can meet. A server's refusal is boto3's ClientError instead."""

    fmt = "{message}"

    def __init__(self, message: str) -> None:
        super().__init__(message=message)


class NoDirectPathError(Error):
    """The client has path="direct", and the call would need plain S3."""


class CorruptError(Error):
    """Bytes did not match their checksum."""


class ExpiredError(Error):
    """A lease ran out: the version being read is gone, or the reservation being written has ended."""


class OutcomeUnknownError(Error):
    """A write was sent and no answer came: it may have happened, or may yet."""


class DeviceError(Error):
    """A device failed a command, or was lost in the middle of a stream."""


_BY_KIND: dict[_native.ErrorKind, type[Exception]] = {
    _native.ErrorKind.invalid_argument: ValueError,
    _native.ErrorKind.no_direct_path: NoDirectPathError,
    _native.ErrorKind.corrupt: CorruptError,
    _native.ErrorKind.expired: ExpiredError,
    _native.ErrorKind.outcome_unknown: OutcomeUnknownError,
    _native.ErrorKind.device: DeviceError,
}


def _refusal(error: _native.Error) -> dict[str, Any]:
    """As botocore would have parsed it."""
    if error.headers:
        reply = {"status_code": error.http_status, "headers": HeadersDict(error.headers), "body": error.body}
        response: dict[str, Any] = create_parser("rest-xml").parse(reply, None)
    else:
        details = {"HTTPStatusCode": error.http_status, "HTTPHeaders": {}}
        response = {"Error": {"Code": error.code, "Message": str(error)}, "ResponseMetadata": details}
    response["ResponseMetadata"]["RetryAttempts"] = 0
    return response


def translated(boto: Any, urls: Sequence[str], operation: str, error: _native.Error) -> Exception:
    if error.kind == _native.ErrorKind.service:
        response = _refusal(error)
        refusal: Exception = boto.exceptions.from_code(response["Error"].get("Code"))(response, operation)
        return refusal
    if error.kind == _native.ErrorKind.network:
        lost: Exception = exceptions.EndpointConnectionError(endpoint_url=",".join(urls), error=error)
        lost.add_note(str(error))
        return lost
    return _BY_KIND.get(error.kind, Error)(str(error))
