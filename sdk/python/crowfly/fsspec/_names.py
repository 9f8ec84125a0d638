"""The half of the file system that deals in names: it lists, copies and removes, and moves no object's bytes."""

import errno
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from glob import has_magic
from typing import Any

from crowfly.fsspec._coroutines import Coroutines
from crowfly.fsspec._errors import as_os_errors, os_error
from crowfly.fsspec._parallel import for_each
from crowfly.fsspec._requests import VERSION_MARK, Requests
from crowfly.fsspec._selection import (
    Pair,
    Selection,
    is_directory,
    pair_up,
    refuse_clashes,
    select_each,
    select_remote,
)
from crowfly.fsspec._tree import (
    Entries,
    Info,
    Tree,
    as_prefix,
    attributes_of,
    encryption_for,
    is_object,
    object_at,
    path_of,
    split,
)

Path = str | os.PathLike[str]
Paths = Path | list[Any] | tuple[Any, ...]

_LARGEST_COPY_BYTES = 5 << 30


def each_of(paths: Paths, convert: Callable[[Path], str] = path_of) -> str | list[str]:
    return convert(paths) if isinstance(paths, str | os.PathLike) else [convert(path) for path in paths]


def s3_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Those spelt as boto3's or s3fs's are. Callers of fsspec pass others that are meant for other file systems."""
    arguments = dict(options.get("s3_additional_kwargs") or {})
    if options.get("acl"):
        arguments["ACL"] = options["acl"]
    if options.get("requester_pays"):
        arguments["RequestPayer"] = "requester"
    return arguments | {name: value for name, value in options.items() if name[0].isupper()}


class Names(Coroutines):
    def __init__(self, requests: Requests, asynchronous: bool, loop: Any, threads: int | None) -> None:
        super().__init__(asynchronous, loop, threads)
        self.client, self.version_aware = requests.client, requests.is_version_aware
        self._requests, self._tree, self._most_threads = requests, Tree(requests), threads

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, Any]:
        return {"version_aware": True} if url.startswith(("s3://", "s3a://")) and VERSION_MARK in url else {}

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        return each_of(path, lambda one: path_of(one).rstrip("/"))

    def info(self, path: Path, version_id: str | None = None, **kwargs: Any) -> Info:
        return self._tree.info(path_of(path), version_id)

    # fsspec's own three answer False to any error, so an outage would look like an empty store.
    def exists(self, path: Path, **kwargs: Any) -> bool:
        return bool(self._tree.object(path_of(path))) or self.isdir(path)

    def isdir(self, path: Path) -> bool:
        return self._tree.directory(path_of(path)) is not None

    def isfile(self, path: Path) -> bool:
        found = self._tree.object(path_of(path))
        return found is not None and not is_directory(found)

    def modified(self, path: Path, **kwargs: Any) -> datetime:
        info = self.info(path, **kwargs)
        if not is_object(info):
            raise os_error(errno.EISDIR, path_of(path))
        modified: datetime = info["LastModified"]
        return modified

    def sign(self, path: Path, expiration: int = 100, **kwargs: Any) -> str:
        place = self._requests.version_of(object_at(path_of(path)), kwargs.get("version_id")) | s3_arguments(kwargs)
        return str(self.client.generate_presigned_url("get_object", Params=place, ExpiresIn=expiration))

    def ls(self, path: Path, detail: bool = True, *, versions: bool = False, **kwargs: Any) -> list[Any]:
        path = path_of(path)
        if versions and path:
            if not self.version_aware:
                raise ValueError("ls(versions=True) needs a file system that has version_aware=True")
            found = self._tree.versions(path)
        elif entries := self._tree.below(path, 1):
            found = [info for name, info in entries.items() if name != as_prefix(path) or not is_directory(info)]
        else:
            found = [self._tree.info(path)]
        found.sort(key=lambda info: info["name"])
        return found if detail else [info["name"] for info in found]

    def find(
        self,
        path: Path,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **kwargs: Any,
    ) -> Any:
        path = path_of(path)
        entries = list(self._tree.below(path, maxdepth, prefix).values())
        if not entries and not prefix and (only := self._tree.object(path)):
            entries = [only]
        # A file comes after a directory of the same name, and wins.
        entries.sort(key=lambda info: (info["name"], not is_directory(info)))
        found = {info["name"]: info for info in entries if info["name"] and (withdirs or not is_directory(info))}
        return found if detail else list(found)

    def glob(self, path: Path, maxdepth: int | None = None, **kwargs: Any) -> Any:
        # The server then lists only the names that can match.
        start = re.split(r"[*?[]", path_of(path), maxsplit=1)[0].rpartition("/")[2]
        return super().glob(os.fspath(path), maxdepth, **kwargs | {"prefix": start})

    def du(
        self, path: Path, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **kwargs: Any
    ) -> Any:
        sizes = {name: info["size"] for name, info in self.find(path, maxdepth, withdirs, detail=True).items()}
        return sum(sizes.values()) if total else sizes

    def expand_path(
        self, path: Paths, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> list[str]:
        entries = self._entries(path, recursive, maxdepth)
        return sorted({info.get("name", name) for name, info in entries.items()})

    def mkdir(self, path: Path, create_parents: bool = True, **kwargs: Any) -> None:
        """Makes a bucket. Any other directory appears with its first file."""
        bucket, key = split(self._strip_protocol(path))
        if key or not bucket:
            self.makedirs(path, exist_ok=True)
            return
        if self.isdir(bucket):
            raise os_error(errno.EEXIST, bucket)
        region = self.client.meta.region_name
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        arguments = ({} if region in (None, "us-east-1", "aws-global") else place) | s3_arguments(kwargs)
        with as_os_errors(bucket):
            self._requests.create_bucket(Bucket=bucket, **arguments)

    def makedirs(self, path: Path, exist_ok: bool = False) -> None:
        """Never makes a bucket: fsspec.open calls this for any file that it writes, however its bucket was spelt."""
        if not exist_ok and self.exists(path):
            raise os_error(errno.EEXIST, path_of(path))
        bucket, _ = split(path_of(path))
        # One who may write to a bucket may not be allowed to list it.
        with suppress(PermissionError):
            if not self.isdir(bucket):
                raise os_error(errno.ENOENT, bucket, "No such bucket (mkdir makes one)")

    def rmdir(self, path: Path) -> None:
        top = as_prefix(path_of(path))
        entries = self._tree.below(top, 1)
        if not entries:
            raise os_error(errno.ENOENT, top)
        if len(entries) > 1 or not is_directory(entries[top]):
            raise os_error(errno.ENOTEMPTY, top)
        bucket, key = split(top)
        if key:
            self.rm_file(top)
        else:
            with as_os_errors(bucket):
                self._requests.delete_bucket(Bucket=bucket)

    def rm_file(self, path: Path, **kwargs: Any) -> None:
        with as_os_errors(path := path_of(path)):
            self._requests.delete_object(**self._requests.changeable(object_at(path)))

    def rm(
        self, path: Paths, recursive: bool = False, maxdepth: int | None = None, *, glob: bool = True, **kwargs: Any
    ) -> None:
        """Without `glob`, a path is never a pattern."""
        paths = each_of(path)
        named = [paths] if isinstance(paths, str) else paths
        if "" in named:
            raise ValueError("rm needs a bucket's name: it does not remove every bucket")
        entries = self._entries(paths, recursive, maxdepth, glob)
        if not recursive:
            if any(is_directory(info := entries.get(as_prefix(name), {})) and not is_object(info) for name in named):
                raise os_error(errno.EISDIR, named[0], "Is a directory (pass recursive=True)")
            entries = {name: info for name, info in entries.items() if name in named or not is_directory(info)}
        self._tree.delete(name for name, info in entries.items() if not info or is_object(info))
        for bucket, key in map(split, named):
            if recursive and maxdepth is None and not key and not has_magic(bucket):
                self.rmdir(bucket)

    def cp_file(self, path1: Path, path2: Path, **kwargs: Any) -> None:
        self._copy_object(Pair(path_of(path1), path_of(path2), {}), s3_arguments(kwargs))

    def copy(
        self,
        path1: Paths,
        path2: Paths,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **kwargs: Any,
    ) -> None:
        may_vanish = on_error == "ignore" or (on_error is None and recursive)

        def copy(pair: Pair) -> None:
            try:
                self._copy_object(pair, s3_arguments(kwargs))
            except FileNotFoundError:
                if not may_vanish or self._tree.object(pair.source):
                    raise

        for_each(copy, self._copies(path1, path2, recursive, maxdepth), self._most_threads)

    def mv(
        self, path1: Paths, path2: Paths, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> None:
        """Removes only what it copied, and only once all of it is copied."""
        if self._strip_protocol(path1) != self._strip_protocol(path2):
            pairs = [pair for pair in self._copies(path1, path2, recursive, maxdepth) if pair[0] != pair[1]]
            if not pairs and isinstance(path1, str) and not recursive and self.isdir(path1):
                raise os_error(errno.EISDIR, path1, "Is a directory (pass recursive=True)")
            for pair in pairs:
                self._requests.changeable(object_at(pair.source))
            for_each(lambda pair: self._copy_object(pair, s3_arguments(kwargs)), pairs, self._most_threads)
            self._tree.delete(pair.source for pair in pairs)

    def _selector(self, recursive: bool, depth: int | None, glob: bool = True) -> Callable[[str], Selection]:
        return lambda path: select_remote(self._tree, self.glob if glob else None, path, recursive, depth)

    def _entries(self, path: Paths, recursive: bool, depth: int | None, glob: bool = True) -> Entries:
        paths, select = each_of(path), self._selector(recursive, depth, glob)
        return select(paths).entries if isinstance(paths, str) else select_each(paths, select, recursive)

    def _copies(self, source: Paths, destination: Paths, recursive: bool, depth: int | None) -> list[Pair]:
        select = self._selector(recursive, depth)
        pairs = pair_up(each_of(source), each_of(destination), select, self.isdir, recursive=recursive, depth=depth)
        pairs = [pair for pair in pairs if not pair.info or (is_object(pair.info) and split(pair.destination)[1])]
        refuse_clashes(pairs)
        sources = {pair.source for pair in pairs}
        for one, other, _ in pairs:
            if other != one and other in sources:
                raise ValueError(f"{other!r} is both a source and a destination")
        return pairs

    def _copy_object(self, pair: Pair, arguments: dict[str, Any]) -> None:
        source = self._requests.version_of(object_at(pair.source))
        place = self._requests.changeable(object_at(pair.destination))
        arguments = self._requests.with_defaults("CopyObject", arguments)
        info = pair.info or self._tree.info(pair.source)
        if not is_object(info):
            raise os_error(errno.EISDIR, pair.source)
        with as_os_errors(f"{pair.source} -> {pair.destination}"):
            key = {name.removeprefix("CopySource"): arguments[name] for name in arguments if "CopySourceSSE" in name}
            head = self._requests.head_object(**source, **key)
            arguments = arguments | encryption_for(head, arguments)
            if head["ContentLength"] <= _LARGEST_COPY_BYTES:
                self._requests.copy_object(CopySource=source, **place, **arguments)
            else:
                self._copy_in_parts(source, head, place, arguments)

    def _copy_in_parts(
        self, source: dict[str, Any], head: Any, place: dict[str, Any], arguments: dict[str, Any]
    ) -> None:
        requests, size = self._requests, head["ContentLength"]
        created = requests.taken_by("CreateMultipartUpload", arguments)
        of_parts = requests.taken_by("UploadPartCopy", {"CopySourceIfMatch": head["ETag"]} | arguments)
        completed = requests.taken_by("CompleteMultipartUpload", arguments)
        if left_out := sorted(arguments.keys() - (created | of_parts | completed).keys()):
            raise TypeError(f"a copy of over 5 GiB is made in parts, and cannot take {left_out[0]}")
        created = attributes_of(requests, source, head) | created
        upload = place | {"UploadId": requests.create_multipart_upload(**place, **created)["UploadId"]}
        try:
            parts = []
            for number, start in enumerate(range(0, size, _LARGEST_COPY_BYTES), 1):
                span = f"bytes={start}-{min(start + _LARGEST_COPY_BYTES, size) - 1}"
                reply = requests.upload_part_copy(
                    **upload, **of_parts, PartNumber=number, CopySource=source, CopySourceRange=span
                )
                parts.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
            requests.complete_multipart_upload(**upload, **completed, MultipartUpload={"Parts": parts})
        except BaseException:
            with suppress(Exception):
                requests.abort_multipart_upload(**upload)
            raise
