"""Data sets of objects, made as s3torchconnector's are."""

import dataclasses
import operator
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any, Protocol, Self

import boto3
import botocore
import torch.distributed
import torch.utils.data
from botocore.config import Config

import crowfly
from crowfly._core.batches import Batch, Entry
from crowfly.torch._agreement import require_agreement
from crowfly.torch._epoch import Epoch
from crowfly.torch._listing import Prefix, Source, Urls
from crowfly.torch._location import checked_client, split_url
from crowfly.torch._pass import Pass
from crowfly.torch._portable_errors import portable_errors
from crowfly.torch._progress import Progress
from crowfly.torch._samples import read_samples

Transform = Callable[[Any], Any]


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
    """The two ways to name a data set's objects. Only an IterableDataset takes options for their `order`."""

    def __init__(self, source: Source, transform: Transform | None) -> None:
        raise NotImplementedError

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
        **order: int,
    ) -> Self:
        """Every object whose URL begins with `s3_uri`, in the order of their keys. There must be at least one."""
        bucket, prefix = split_url(s3_uri)
        client = _client_of(client, region, endpoint, s3client_config)
        return cls(Prefix(client, bucket, prefix), transform, **order)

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
        **order: int,
    ) -> Self:
        """These objects, in this order. One that does not exist raises NoSuchKey when it is read."""
        urls = _url_list(object_uris)
        client = _client_of(client, region, endpoint, s3client_config)
        return cls(Urls(client, urls), transform, **order)


class MapDataset(_Objects, torch.utils.data.Dataset[Any]):
    """Objects by number. Make one with from_prefix or from_objects.

    An item is a Sample, or what `transform` makes of it. The objects and their layouts are fetched once, when the data
    set is made, and DataLoader's workers inherit them. `reader_constructor` is accepted and has no effect.
    """

    def __init__(self, source: Source, transform: Transform | None) -> None:
        self._transform = transform
        # Arrays have no reference counts, so forked workers go on sharing their pages.
        self._batch_numbers, self._indexes = array("I"), array("H")
        numbers: dict[Batch, int] = {}
        for batch, index in source.entries():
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
    """Objects one after another, with bounded read-ahead. Make one with from_prefix or from_objects.

    An item is a Sample, or what `transform` makes of it. The objects are listed once, when the data set is made.
    With `shuffle`, their order depends only on `seed` and set_epoch(). With `enable_sharding`, they are dealt out
    among the ranks of the default process group and then their DataLoader's workers, so that each is read once.
    Without it, every worker of every rank yields them all. It is on by default if `shuffle` is, and otherwise off, as
    in s3torchconnector. `reader_constructor` has no effect.
    """

    def __init__(
        self,
        source: Source,
        transform: Transform | None,
        enable_sharding: bool | None = None,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        self._client, self._listing, self._transform = source.client, source.listing(), transform
        self._is_sharded = bool(shuffle if enable_sharding is None else enable_sharding)
        self._seed = operator.index(seed) if shuffle else None
        self._epoch = Epoch()
        self._passes: list[weakref.ref[Pass]] = []  # This epoch's, in the order of their latest use.
        self._latest: Progress | None = None  # It outlives its pass.
        self._resumes = False  # The next pass goes on from `_latest`.
        self._rank, self._ranks = 0, 1
        self._note_rank()
        if self._is_sharded and isinstance(source, Prefix):
            listing = f"{len(self._listing)} objects (digest {self._listing.digest[:16]}) and shuffle={bool(shuffle)}"
            require_agreement(f"s3://{source.bucket}/{source.prefix}", listing)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the passes that begin from now on, in persistent workers too."""
        latest = self._passes[-1]() if self._passes else None
        if latest and (unread := latest.unread_epoch()) not in (None, epoch):
            self._passes, saved = [], latest.progress.epoch or 0
            raise RuntimeError(
                f"the loader gave nothing in epoch {unread}, because its state was saved at the last batch of epoch "
                f"{saved}. Resume with set_epoch({saved})"
            )
        if epoch != self._epoch.get():
            self._passes = []
        self._epoch.set(epoch)
        if self._latest and not self._resumes and (self._latest.epoch or 0) != epoch and self._latest.is_over():
            self._latest = None

    def state_dict(self) -> dict[str, Any]:
        """How far this process's pass has come. Each iterator also has a state_dict() of its own."""
        progress = self._latest or self._start()
        held = [each for reference in self._passes if (each := reference())]
        # A look at a few items, or a whole pass made within another, does not hide the pass that is under way.
        if under_way := [each for each in held if not each.progress.is_over()]:
            outer = under_way[-1]
            if outer.progress is progress or progress.is_over() or outer.progress.yielded > progress.yielded:
                return outer.state_dict()
        return dataclasses.asdict(progress)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass begin with the rest of the saved one."""
        progress = self._start()
        progress.go_on_from(Progress.from_state(state_dict))
        self._passes, self._latest, self._resumes = [], progress, True

    def __iter__(self) -> Pass:
        begun = Pass(self._start(), self._epoch, self._read, self._note_use)
        if self._resumes and self._latest:
            begun.load_state_dict(dataclasses.asdict(self._latest))
        self._resumes = False
        if begun.progress.workers:  # A forked worker inherits the main process's passes.
            self._passes = []
        self._note_use(begun)
        return begun

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        self._note_rank()
        return self.__dict__ | {"_passes": []}

    def _read(self, numbers: Iterable[int]) -> Iterator[Any]:
        return _transformed(self._listing.entries(self._client, numbers), self._transform)

    def _note_use(self, used: Pass) -> None:
        if self._latest is not used.progress and not self._resumes:
            self._passes = [each for each in self._passes if each() not in (None, used)] + [weakref.ref(used)]
            self._latest = used.progress

    def _start(self) -> Progress:
        self._note_rank()
        worker = torch.utils.data.get_worker_info()
        return Progress(
            objects=len(self._listing),
            listing=self._listing.digest,
            seed=self._seed,
            enable_sharding=self._is_sharded,
            rank=self._rank if self._is_sharded else 0,
            ranks=self._ranks if self._is_sharded else 1,
            worker=worker.id if worker else 0,
            workers=worker.num_workers if worker else 0,
            epoch=self._epoch.get(),
        )

    def _note_rank(self) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank, self._ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
