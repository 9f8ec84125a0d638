"""A file system's requests, with the arguments that its options add to each."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from crowfly import Client, Reader, Writer
from crowfly._core.handles import Handle, Name

VERSION_MARK = "?versionId="

_OPERATIONS = (
    *("CompleteMultipartUpload", "CopyObject", "CreateBucket", "CreateMultipartUpload", "DeleteObject"),
    *("DeleteObjects", "GetObject", "HeadObject", "ListObjectsV2", "PutObject", "UploadPartCopy"),
)
# These say which bytes or names a call is about, so no one value could suit every call.
_OF_ONE_CALL = {"Bucket", "Key", "Body", "ContentLength", "CopySource", "PartNumber", "Range", "UploadId", "VersionId"}
_OF_ONE_CALL |= {"ContinuationToken", "Delete", "Delimiter", "Prefix", "StartAfter"}


class Requests:
    """Has the client's methods, each of which is also given those `defaults` that it takes.

    If it is version aware, a key that is read may end in ?versionId=ID.
    """

    def __init__(self, client: Client, defaults: Mapping[str, Any], is_version_aware: bool) -> None:
        self.client, self.is_version_aware = client, is_version_aware
        self._defaults = {name: value for name, value in defaults.items() if value is not None}
        known = {name for operation in _OPERATIONS for name in self.taken_by(operation, self._defaults)}
        if unknown := sorted(self._defaults.keys() - (known - _OF_ONE_CALL)):
            raise TypeError(f"s3_additional_kwargs has {unknown[0]}, which is not an argument that S3 calls can share")
        # What was written with a customer's key cannot be copied without it.
        for name in [name for name in self._defaults if name.startswith("SSECustomer")]:
            self._defaults.setdefault(f"CopySource{name}", self._defaults[name])
        self._for_reads = self.taken_by("HeadObject", self._defaults)

    def taken_by(self, operation: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if not arguments:
            return {}
        shape = self.client.meta.service_model.operation_model(operation).input_shape
        return {name: value for name, value in arguments.items() if shape and name in shape.members}

    def with_defaults(self, operation: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.taken_by(operation, self._defaults) | dict(arguments)

    def has_version(self, key: str) -> bool:
        return self.is_version_aware and VERSION_MARK in key

    def can_batch(self, key: str) -> bool:
        return not self._for_reads and not self.has_version(key)

    def version_of(self, place: Mapping[str, Any], version_id: str | None = None) -> dict[str, Any]:
        """The place of an object, with the VersionId that is given or that its key names."""
        key = place["Key"]
        if self.has_version(key):
            key, _, named = key.rpartition(VERSION_MARK)
            if version_id not in (None, named):
                raise ValueError(f"{place['Key']!r} names another version than version_id={version_id!r}")
            version_id = named
        return {**place, "Key": key} | ({"VersionId": version_id} if version_id else {})

    def changeable(self, place: dict[str, Any]) -> dict[str, Any]:
        if self.has_version(place["Key"]):
            raise ValueError(f"{place['Key']!r} names a version, which can only be read: leave out {VERSION_MARK}")
        return place

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method)

    def _call(self, method: str, /, **arguments: Any) -> Any:
        operation = self.client.meta.method_to_api_mapping[method]
        return getattr(self.client, method)(**self.with_defaults(operation, arguments))

    def pages(self, method: str, **arguments: Any) -> Iterator[Any]:
        operation = self.client.meta.method_to_api_mapping[method]
        yield from self.client.get_paginator(method).paginate(**self.with_defaults(operation, arguments))

    def open(self, place: Mapping[str, Any], version_id: str | None = None, if_match: str | None = None) -> Handle:
        place = self.version_of(place, version_id)
        name = Name(place["Bucket"], place["Key"], place.get("VersionId", ""), if_match or "")
        return self.client._store.open_with(name, self._for_reads)

    def open_reader(
        self, place: Mapping[str, Any], version_id: str | None = None, if_match: str | None = None
    ) -> Reader:
        return Reader(self.open(place, version_id, if_match), Name(place["Bucket"], place["Key"]).url)

    def open_writer(self, place: dict[str, Any], arguments: Mapping[str, Any]) -> Writer:
        return self.client.open_writer(**self.changeable(place), **self.with_defaults("PutObject", arguments))
