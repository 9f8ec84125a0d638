"""Crowfly's own exceptions, and the native module's as boto3 would raise them."""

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


_BY_KIND = {
    _native.ErrorKind.no_direct_path: NoDirectPathError,
    _native.ErrorKind.corrupt: CorruptError,
    _native.ErrorKind.expired: ExpiredError,
    _native.ErrorKind.outcome_unknown: OutcomeUnknownError,
    _native.ErrorKind.device: DeviceError,
}


def client_error(boto: Any, operation: str, status: int, code: str, message: str) -> Exception:
    response = {
        "Error": {"Code": code, "Message": message},
        "ResponseMetadata": {"HTTPStatusCode": status, "HTTPHeaders": {}, "RetryAttempts": 0},
    }
    error: Exception = boto.exceptions.from_code(code)(response, operation)
    return error


def _refusal(boto: Any, operation: str, error: _native.Error) -> Exception:
    if not error.headers:
        return client_error(boto, operation, error.http_status, error.code, str(error))
    reply = {"status_code": error.http_status, "headers": HeadersDict(error.headers), "body": error.body}
    response = create_parser("rest-xml").parse(reply, None)
    response["ResponseMetadata"]["RetryAttempts"] = 0
    refusal: Exception = boto.exceptions.from_code(response["Error"].get("Code"))(response, operation)
    return refusal


def translated(boto: Any, operation: str, error: _native.Error) -> Exception:
    """`operation` is S3's name for what was being done, such as GetObject."""
    if error.kind == _native.ErrorKind.service:
        return _refusal(boto, operation, error)
    if error.kind == _native.ErrorKind.invalid_argument:
        return ValueError(str(error))
    if error.kind == _native.ErrorKind.network:
        lost: Exception = exceptions.EndpointConnectionError(endpoint_url=",".join(boto._endpoint_urls), error=error)
        lost.add_note(str(error))
        return lost
    return _BY_KIND.get(error.kind, Error)(str(error))
