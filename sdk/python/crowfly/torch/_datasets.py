"""Data sets of objects, made as s3torchconnector's are."""

import functools
import operator
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Protocol, Self

import boto3
import botocore
import torch.distributed
import torch.utils.data
from botocore.config import Config

import crowfly
from crowfly._core.batches import Batch, Entry
from crowfly.torch._location import checked_client, split_url
from crowfly.torch._portable_errors import portable_errors
from crowfly.torch._samples import entries_of_prefix, entries_of_urls, read_samples

Transform = Callable[[Any], Any]
Shard = Callable[[int, int], Iterator[Entry]]  # Given a shard's number, and how many there are.


class ClientConfig(Protocol):
    """What we use of s3torchconnector's S3ClientConfig. The rest tunes a transfer library that is not used here."""

    @property
    def unsigned(self) -> bool: ...
    @property
    def force_path_style(self) -> bool: ...
    @property
    def max_attempts(self) -> int: ...
    @property
    def profile(self) -> str | None: ...


def _client_of(
    client: crowfly.Client | None, region: str | None, endpoint: str | None, settings: ClientConfig | None
) -> crowfly.Client:
    if client is not None:
        if (region, endpoint, settings) != (None, None, None):
            raise ValueError("give either client, or region, endpoint and s3client_config to make one from")
        return checked_client(client)
    if settings is None:
        return crowfly.client("s3", region_name=region, endpoint_url=endpoint)
    config = Config(
        signature_version=botocore.UNSIGNED if settings.unsigned else None,
        s3={"addressing_style": "path"} if settings.force_path_style else None,
        retries={"total_max_attempts": settings.max_attempts},
    )
    session = boto3.Session(profile_name=settings.profile) if settings.profile else None
    return crowfly.client("s3", region_name=region, endpoint_url=endpoint, config=config, session=session)


def _url_list(urls: str | Iterable[str]) -> list[str]:
    listed = [urls] if isinstance(urls, str) else list(urls)
    for url in listed:
        if not split_url(url)[1]:
            raise ValueError(f"{url!r} names a bucket, and no object")
    return listed


def _transformed(entries: Iterable[Entry], transform: Transform | None) -> Iterator[Any]:
    with portable_errors() if torch.utils.data.get_worker_info() else nullcontext():
        for sample in read_samples(entries):
            yield sample if transform is None else transform(sample)


class _Objects:
    """The two ways to name a data set's objects. Only an IterableDataset takes `enable_sharding`."""

    def __init__(self, shard: Shard, transform: Transform | None) -> None:
        self._shard, self._transform = shard, transform

    @classmethod
    def from_prefix(
        cls,
        s3_uri: str,
        *,
        region: str | None = None,
        endpoint: str | None = None,
        transform: Transform | None = None,
        s3client_config: ClientConfig | None = None,
        reader_constructor: object = None,
        client: crowfly.Client | None = None,
        **sharding: bool,
    ) -> Self:
        """Every object whose URL begins with `s3_uri`, in the order of their keys."""
        bucket, prefix = split_url(s3_uri)
        client = _client_of(client, region, endpoint, s3client_config)
        return cls(functools.partial(entries_of_prefix, client, bucket, prefix), transform, **sharding)

    @classmethod
    def from_objects(
        cls,
        object_uris: str | Iterable[str],
        *,
        region: str | None = None,
        endpoint: str | None = None,
        transform: Transform | None = None,
        s3client_config: ClientConfig | None = None,
        reader_constructor: object = None,
        client: crowfly.Client | None = None,
        **sharding: bool,
    ) -> Self:
        """These objects, in this order. One that does not exist raises NoSuchKey when it is read."""
        urls = _url_list(object_uris)
        client = _client_of(client, region, endpoint, s3client_config)
        return cls(functools.partial(entries_of_urls, client, urls), transform, **sharding)


class MapDataset(_Objects, torch.utils.data.Dataset[Any]):
    """Objects by number. Make one with from_prefix or from_objects.

    An item is a Sample, or what `transform` makes of it. The objects and their layouts are fetched once, when the data
    set is made, and DataLoader's workers inherit them. `reader_constructor` is accepted and has no effect.
    """

    def __init__(self, shard: Shard, transform: Transform | None) -> None:
        self._transform = transform
        # Arrays have no reference counts, so forked workers go on sharing their pages.
        self._batch_numbers, self._indexes = array("I"), array("H")
        numbers: dict[Batch, int] = {}
        for batch, index in shard(0, 1):
            self._batch_numbers.append(numbers.setdefault(batch, len(numbers)))
            self._indexes.append(index)
        self._batches = list(numbers)

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: int) -> Any:
        return self._read([operator.index(index)])[0]

    def __getitems__(self, indexes: Iterable[int]) -> list[Any]:
        """Reads them all at once. DataLoader calls this for each batch."""
        if type(self).__getitem__ is not MapDataset.__getitem__:
            # DataLoader prefers this method, which must not bypass a subclass's own work.
            return [self[index] for index in indexes]
        return self._read(indexes)

    def _read(self, indexes: Iterable[int]) -> list[Any]:
        entries = [(self._batches[self._batch_numbers[index]], self._indexes[index]) for index in indexes]
        return list(_transformed(entries, self._transform))


class IterableDataset(_Objects, torch.utils.data.IterableDataset[Any]):
    """Objects in order, with bounded read-ahead. Make one with from_prefix or from_objects.

    An item is a Sample, or what `transform` makes of it. With `enable_sharding`, objects are dealt out among the ranks
    of the default process group and then their DataLoader's workers, so that each is read once. Without it, every
    worker of every rank yields them all. Each pass lists a prefix afresh. `reader_constructor` has no effect.
    """

    def __init__(self, shard: Shard, transform: Transform | None, enable_sharding: bool = False) -> None:
        super().__init__(shard, transform)
        self._is_sharded = enable_sharding
        self._rank, self._ranks = 0, 1
        self._note_rank()

    def __iter__(self) -> Iterator[Any]:
        shard, shards = 0, 1
        if self._is_sharded:
            self._note_rank()
            shard, shards = self._rank, self._ranks
            if worker := torch.utils.data.get_worker_info():
                shard, shards = shard + shards * worker.id, shards * worker.num_workers
        return _transformed(self._shard(shard, shards), self._transform)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        self._note_rank()
        return self.__dict__

    def _note_rank(self) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank, self._ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
