"""A URL together with the client that reaches it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import crowfly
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

    def names(self) -> list[str]:
        """The objects directly in this folder."""
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=self.prefix, Delimiter="/"
        )
        return [entry["Key"].removeprefix(self.prefix) for page in pages for entry in page.get("Contents", [])]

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
