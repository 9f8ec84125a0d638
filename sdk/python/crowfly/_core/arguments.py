"""put_object's arguments, for the native client. Expires must be text, and the other date an aware datetime."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from crowfly import _native

_ATTRIBUTES = {
    "ContentType": "content_type",
    "CacheControl": "cache_control",
    "ContentDisposition": "content_disposition",
    "ContentEncoding": "content_encoding",
    "ContentLanguage": "content_language",
    "Expires": "expires",
}
_CONDITIONS = {"IfMatch": "if_match", "IfNoneMatch": "if_none_match"}
_RETENTION = {"ObjectLockMode", "ObjectLockRetainUntilDate"}
_LAST_NATIVE_YEAR = 2200
_CUSTOMER_KEY_BYTES = 32
CUSTOMER_KEY = frozenset({"SSECustomerAlgorithm", "SSECustomerKey", "SSECustomerKeyMD5"})


def customer_key(arguments: Mapping[str, Any]) -> bytes:
    """Raw. Empty if there is none, or if it is one that the gateway should judge as it was written."""
    key = arguments.get("SSECustomerKey", b"")
    raw: bytes = key.encode() if isinstance(key, str) else bytes(key)
    if "SSECustomerKeyMD5" in arguments:  # With which botocore takes the key to be in base64 already.
        try:
            raw = base64.b64decode(raw, validate=True)
        except ValueError:
            return b""
        if (
            base64.b64encode(hashlib.md5(raw, usedforsecurity=False).digest()).decode()
            != arguments["SSECustomerKeyMD5"]
        ):
            return b""
    return raw if len(raw) == _CUSTOMER_KEY_BYTES and arguments.get("SSECustomerAlgorithm") == "AES256" else b""


def _tags(text: str) -> dict[str, str] | None:
    """None for what the gateway should judge as it was written."""
    try:
        pairs = parse_qsl(text, keep_blank_values=True, strict_parsing=True, errors="strict")
    except ValueError:
        return None
    return dict(pairs) if len(dict(pairs)) == len(pairs) else None


def _is_carried(name: str, value: Any, arguments: Mapping[str, Any]) -> bool:
    if name in _ATTRIBUTES or name in _CONDITIONS:
        return bool(value)
    if name in _RETENTION:
        return (
            arguments.keys() >= _RETENTION
            and arguments["ObjectLockMode"] in ("GOVERNANCE", "COMPLIANCE")
            and 1970 < arguments["ObjectLockRetainUntilDate"].year <= _LAST_NATIVE_YEAR
        )
    if name in CUSTOMER_KEY:
        return bool(customer_key(arguments))
    if name == "ServerSideEncryption":
        return bool(value == "AES256")
    if name == "Tagging":
        return _tags(value) is not None
    if name == "Metadata":
        return len({key.lower() for key in value}) == len(value) and all(map(str.isascii, [*value, *value.values()]))
    defaults = [("ChecksumAlgorithm", "CRC32C"), ("ObjectLockLegalHoldStatus", "ON"), ("StorageClass", "STANDARD")]
    return (name, value) in defaults


def unhonoured(arguments: Mapping[str, Any]) -> list[str]:
    """The names of those that the native client cannot carry. They must be of the types that boto3 takes."""
    return [name for name, value in arguments.items() if not _is_carried(name, value, arguments)]


def put_request(bucket: str, key: str, arguments: Mapping[str, Any]) -> _native.PutRequest:
    if names := unhonoured(arguments):
        raise ValueError(f"s3://{bucket}/{key}: the native client cannot honour this {names[0]}")
    request = _native.PutRequest(bucket, key)
    request.encrypt("ServerSideEncryption" in arguments, customer_key(arguments))
    for name, value in arguments.items():
        if name in _ATTRIBUTES:
            setattr(request.attributes, _ATTRIBUTES[name], value)
        elif name in _CONDITIONS:
            setattr(request.conditions, _CONDITIONS[name], value)
        elif name == "Metadata":
            request.attributes.metadata = dict(value)
        elif name == "Tagging":
            request.tags = _tags(value) or {}
        elif name == "ObjectLockMode":
            request.retain(value == "COMPLIANCE", round(arguments["ObjectLockRetainUntilDate"].timestamp() * 1000))
        elif name == "ObjectLockLegalHoldStatus":
            request.hold()
    return request
