"""Replaces files in a folder all at once.

1. A save writes its files in a hidden subfolder of its own, which no load looks at.
2. One batch of renames moves them into place, and moves the files that they supersede into that subfolder.
3. The batch also replaces the folder's marker, on the condition that it is as it was when the save began. So of two
   saves that overlap, at most one commits.
4. A save that has committed deletes the hidden files that it listed beforehand. By rule 3, theirs can no longer commit.
"""

import uuid
from collections.abc import Callable
from typing import Self

from botocore.exceptions import ClientError

from crowfly import _native
from crowfly.torch._location import Location

_MARKER = ".crowfly-save"
_STAGING = ".crowfly-staging/"
_MOST_RENAMES = 1000
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Replacement:
    """Leaving its `with` block deletes whatever is still in its subfolder."""

    def __init__(self, folder: Location) -> None:
        self.names: list[str] = []
        self._folder = folder
        self._id = uuid.uuid4().hex
        self._staging = f"{_STAGING}{self._id}/"
        self._unwanted: list[str] = []
        marker = (folder / _MARKER).open()
        self._marker_etag = marker.etag if marker else ""
        if obstacle := folder.client._store._why_not_native():
            raise ValueError(f"cannot save {folder}, since only a gateway can replace a model whole: {obstacle[1]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.delete(self._unwanted)

    def add(self, name: str) -> Location:
        """Where to write the file that is to have this name."""
        self.names.append(name)
        self._unwanted.append(self._staging + name)
        return self._folder / (self._staging + name)

    def commit(self, superseded: Callable[[list[str]], list[str]]) -> None:
        """`superseded` chooses, from the folder's other files, those to remove."""
        folder, client = self._folder, self._folder.client
        marker = self.add(_MARKER)
        client.put_object(Bucket=marker.bucket, Key=marker.key, Body=self._id.encode())
        listed = [*folder.names(), *self._all_in("additional_chat_templates/")]
        stale = superseded([name for name in listed if name not in self.names])
        abandoned = [name for name in self._all_in(_STAGING) if not name.startswith(self._staging)]

        prefix, staging = folder.prefix, folder.prefix + self._staging
        renames = [(staging + name, prefix + name, "", "") for name in self.names if name != _MARKER]
        renames += [(prefix + name, staging + name, "", "") for name in stale]
        renames.append((marker.key, prefix + _MARKER, self._marker_etag, "" if self._marker_etag else "*"))
        if len(renames) > _MOST_RENAMES:
            raise ValueError(
                f"to save {folder} would replace {len(renames)} files at once, and the limit is {_MOST_RENAMES}: "
                "give a larger max_shard_size, or a new folder"
            )
        connection = client._store.connection()
        try:
            connection.call("RenameObject", _native.rename_objects, connection.native, folder.bucket, renames)
        except ClientError as error:
            if error.response["Error"]["Code"] not in _LOST_RACE:
                raise
            raise RuntimeError(f"this save was not committed: something else changed {folder} while it ran") from error
        self._unwanted = [*abandoned, *(self._staging + name for name in stale)]

    def _all_in(self, subfolder: str) -> list[str]:
        bucket, prefix = self._folder.bucket, self._folder.prefix
        pages = self._folder.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix + subfolder)
        return [entry["Key"].removeprefix(prefix) for page in pages for entry in page.get("Contents", [])]
