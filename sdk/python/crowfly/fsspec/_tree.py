"""Buckets and keys, seen as a tree. Nothing is cached.

A path is "bucket/key", letter for letter. A directory is a bucket or a prefix of keys; an empty object whose key ends
in a slash marks one. An object with bytes is a file, whatever its key ends in.
"""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from crowfly.fsspec._errors import as_os_errors, os_error, refusal
from crowfly.fsspec._requests import VERSION_MARK, Requests

Info = dict[str, Any]
# By path. A directory's ends in a slash, so that it and a file of the same name can both be there.
Entries = dict[str, Info]

# pathlib turns a URL's two slashes into one.
_URL = re.compile(r"\s*([A-Za-z][\w+.:-]*://|(s3[an]?|crowfly):)")
_DELETES_PER_REQUEST = 1000
_ATTRIBUTES = (
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType", "Expires"),
    *("Metadata", "StorageClass", "WebsiteRedirectLocation"),
)


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def path_of(url: str | os.PathLike[str]) -> str:
    """Unlike fsspec's _strip_protocol, it keeps a final slash."""
    path = os.fspath(url)
    if path.startswith(("crowfly://", "s3://", "s3a://")):
        path = path.partition("://")[2]
    elif is_url(path):
        raise ValueError(f"{path!r} is not of the form crowfly://BUCKET/KEY, s3://BUCKET/KEY or BUCKET/KEY")
    return path.lstrip("/")


def split(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("/")
    return bucket, key


def object_at(path: str) -> dict[str, Any]:
    """As boto3's arguments."""
    bucket, key = split(path)
    if not key:
        raise os_error(errno.EISDIR, path)
    return {"Bucket": bucket, "Key": key}


def as_prefix(path: str) -> str:
    return path if not path or path.endswith("/") else f"{path}/"


def is_object(info: Info) -> bool:
    return "ETag" in info


def attributes_of(requests: Requests, place: dict[str, Any], head: Mapping[str, Any]) -> dict[str, Any]:
    """An object's headers and tags, as put_object's arguments."""
    attributes = {name: head[name] for name in _ATTRIBUTES if head.get(name)}
    if head.get("TagCount"):
        tags = requests.get_object_tagging(**place)["TagSet"]
        attributes["Tagging"] = urlencode({tag["Key"]: tag["Value"] for tag in tags})
    return attributes


def encryption_for(head: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What a write needs beside its `arguments`, so that it does not store an encrypted object's bytes in the clear."""
    schemes = ("ServerSideEncryption", "SSECustomerAlgorithm", "SSECustomerKey")
    if not any(map(head.get, schemes)) or any(map(arguments.get, schemes)):
        return {}
    # AWS encrypts every object, and asking it to would override a bucket's KMS key.
    if head["ResponseMetadata"]["HTTPHeaders"].get("server") == "AmazonS3":
        return {}
    return {"ServerSideEncryption": "AES256"}


def _directory(prefix: str) -> Info:
    # "a//" keeps its slashes, or it would be taken for "a".
    return {"name": prefix if prefix.endswith("//") else prefix.removesuffix("/"), "size": 0, "type": "directory"}


def _object(path: str, size: int, reply: Mapping[str, Any]) -> Info:
    info = _directory(path) if path.endswith("/") and not size else {"name": path, "size": size, "type": "file"}
    modified = reply["LastModified"]
    return info | {"ETag": reply["ETag"], "LastModified": modified, "mtime": modified.timestamp()}


class Tree:
    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    def info(self, path: str, version_id: str | None = None) -> Info:
        if found := self.object(path, version_id) or (version_id is None and self.directory(path)):
            return found
        raise os_error(errno.ENOENT, path)

    def object(self, path: str, version_id: str | None = None) -> Info | None:
        if not split(path)[1]:
            return None
        with suppress(FileNotFoundError), as_os_errors(path):
            reply = self._requests.head_object(**self._requests.version_of(object_at(path), version_id))
            details = {name: reply.get(name) for name in ("ContentType", "VersionId")}
            return _object(path, reply["ContentLength"], reply) | details
        return None

    def directory(self, path: str) -> Info | None:
        if not path:
            return _directory("")
        bucket, prefix = split(as_prefix(path))
        with suppress(FileNotFoundError), as_os_errors(path):
            reply = self._requests.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
            # A server may end a page before it has found a key.
            if (
                not prefix
                or reply.get("Contents")
                or (reply.get("IsTruncated") and any(self._list(as_prefix(path), "")))
            ):
                return _directory(as_prefix(path))
        return None

    def below(self, path: str, depth: int | None, start: str = "") -> Entries:
        """A directory and what it holds, to that depth, with names that begin with `start`. Empty if there is none."""
        if depth is not None and depth < 1:
            raise ValueError("maxdepth must be at least 1")
        top = as_prefix(path)
        entries: Entries = {}
        with suppress(FileNotFoundError):
            if depth is None and top:
                entries = dict(self._list(top + start, ""))
                for name in list(entries):
                    while len(name := name[: name.rfind("/", 0, -1) + 1]) > len(top) and name not in entries:
                        entries[name] = _directory(name)
            else:
                entries = dict(self._list(top + start, "/") if top else self._buckets())
                if depth != 1:
                    for name in [name for name in entries if name.endswith("/") and name != top]:
                        entries |= self.below(name, depth and depth - 1)
            if entries or not split(top)[1]:
                entries.setdefault(top, _directory(top))
        return entries

    def versions(self, path: str) -> list[Info]:
        """What a directory holds, with each version of its files. Or else each version of the file."""
        bucket, key = split(path)
        for prefix in dict.fromkeys([as_prefix(key), key]):
            found = []
            with as_os_errors(path):
                for page in self._requests.pages("list_object_versions", Bucket=bucket, Prefix=prefix, Delimiter="/"):
                    if prefix == as_prefix(key):
                        found += [_directory(f"{bucket}/{each['Prefix']}") for each in page.get("CommonPrefixes", [])]
                    for listed in page.get("Versions", []):
                        if prefix == as_prefix(key) or listed["Key"] == key:
                            name = f"{bucket}/{listed['Key']}{VERSION_MARK}{listed['VersionId']}"
                            details = {field: listed[field] for field in ("VersionId", "IsLatest")}
                            found.append(_object(name, listed["Size"], listed) | details)
            if found or not key:
                return found
        raise os_error(errno.ENOENT, path)

    def delete(self, paths: Iterable[str]) -> None:
        checked = [self._requests.changeable(object_at(path)) for path in sorted(paths)]
        for bucket, places in groupby(checked, lambda place: place["Bucket"]):
            keys = [place["Key"] for place in places]
            for first in range(0, len(keys), _DELETES_PER_REQUEST):
                objects: Any = [{"Key": key} for key in keys[first : first + _DELETES_PER_REQUEST]]
                with as_os_errors(bucket):
                    reply = self._requests.delete_objects(Bucket=bucket, Delete={"Objects": objects, "Quiet": True})
                for error in reply.get("Errors", []):
                    status = 403 if error["Code"] == "AccessDenied" else None
                    raise refusal(f"{bucket}/{error['Key']}", status, error["Code"], error.get("Message", ""))

    def _buckets(self) -> Iterator[tuple[str, Info]]:
        with as_os_errors(""):
            for page in self._requests.pages("list_buckets"):
                for bucket in page.get("Buckets", []):
                    yield f"{bucket['Name']}/", _directory(bucket["Name"])

    def _list(self, start: str, delimiter: str) -> Iterator[tuple[str, Info]]:
        bucket, prefix = split(start)
        arguments: dict[str, Any] = {"Delimiter": delimiter} if delimiter else {}
        with as_os_errors(start):
            for page in self._requests.pages("list_objects_v2", Bucket=bucket, Prefix=prefix, **arguments):
                for entry in page.get("CommonPrefixes", []):
                    path = f"{bucket}/{entry['Prefix']}"
                    yield path, _directory(path)
                for listed in page.get("Contents", []):
                    path = f"{bucket}/{listed['Key']}"
                    yield path, _object(path, listed["Size"], listed)
