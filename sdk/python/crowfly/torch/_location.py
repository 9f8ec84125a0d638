"""A URL together with the client that reaches it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from botocore.exceptions import BotoCoreError, ClientError

import crowfly
from crowfly._core.connection import log
from crowfly._core.handles import Handle

_SCHEMES = ("s3", "crowfly")


def split_url(url: str) -> tuple[str, str]:
    """The bucket and key. As in the aws cli, the key is plain text: ?, # and % mean nothing."""
    scheme, _, rest = str(url).partition("://")
    bucket, _, key = rest.partition("/")
    if scheme not in _SCHEMES or not bucket:
        raise ValueError(f"{url!r} is not of the form s3://BUCKET/KEY or crowfly://BUCKET/KEY")
    return bucket, key


def checked_client(client: crowfly.Client | None) -> crowfly.Client:
    if client is None:
        return crowfly.client("s3")
    if not isinstance(client, crowfly.Client):
        raise TypeError(f"client must come from crowfly.client(), and this is a {type(client).__name__}")
    return client


class Listed(NamedTuple):
    size: int
    etag: str


@dataclass(frozen=True)
class Location:
    """An object, or a folder of objects."""

    client: crowfly.Client
    bucket: str
    key: str

    @classmethod
    def of(cls, url: str, client: crowfly.Client | None) -> Self:
        bucket, key = split_url(url)
        return cls(checked_client(client), bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=self.prefix + name)

    @property
    def prefix(self) -> str:
        return self.key if not self.key or self.key.endswith("/") else self.key + "/"

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key[: self.key.rfind("/") + 1])

    def contents(self) -> tuple[dict[str, Listed], list[str]]:
        """The objects directly in this folder, and the names of its subfolders, which end in a slash."""
        objects: dict[str, Listed] = {}
        folders, start = [], len(self.prefix)
        paginator = self.client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self.bucket, Prefix=self.prefix, Delimiter="/"):
            objects |= {each["Key"][start:]: Listed(each["Size"], each["ETag"]) for each in page.get("Contents", [])}
            folders += [each["Prefix"][start:] for each in page.get("CommonPrefixes", [])]
        return objects, folders

    def names(self) -> list[str]:
        """The objects directly in this folder."""
        return list(self.contents()[0])

    def delete(self, names: Collection[str]) -> None:
        """For what earlier saves left. What cannot be deleted costs only space, and the next save tries again."""
        objects = [{"Key": self.prefix + name} for name in sorted(names)]
        for first in range(0, len(objects), 1000):
            request = {"Objects": objects[first : first + 1000], "Quiet": True}
            try:
                problem = self.client.delete_objects(Bucket=self.bucket, Delete=request).get("Errors")
            except (ClientError, BotoCoreError) as error:
                problem = [error]
            if problem:
                log.warning("could not delete the files of earlier saves in %s: %s", self, problem[0])

    def open_all(self, names: list[str]) -> dict[str, Handle]:
        """Snapshots of those of this folder's `names` that exist, as they are now, whatever the client has cached."""
        handles = {}
        for first in range(0, len(names), 1000):
            some = names[first : first + 1000]
            batch = self.client._store.batch(self.bucket, [self.prefix + name for name in some])
            for index, name in enumerate(some):
                # On plain S3, only opening tells a missing key from another refusal.
                if batch.sizes[index] >= 0 or not batch.is_native:
                    with suppress(self.client.exceptions.NoSuchKey):
                        handles[name] = batch.open(index)
        return handles

    def open(self) -> Handle | None:
        """As open_all, for this object."""
        name = self.key.removeprefix(self.parent.key)
        return self.parent.open_all([name]).get(name)
