"""Loads for torch.distributed.checkpoint."""

import dataclasses
import functools
import io
import pickle
import uuid
from collections.abc import Iterable
from typing import IO, Any, cast

import torch
from torch.distributed.checkpoint import storage
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.futures import Future

import crowfly
from crowfly._core.handles import Handle
from crowfly.torch._archive import MALFORMED, Archive, locate
from crowfly.torch._checkpoint_folder import METADATA, CheckpointId, may_be_reused, noted_elements
from crowfly.torch._location import Location
from crowfly.torch._portable_errors import portable_errors
from crowfly.torch._stored_tensor import StoredTensor, is_plain
from crowfly.torch._tensor_reads import TensorReads


def _check_fit(request: ReadItem, stored_shape: Iterable[int], target: torch.Tensor) -> None:
    bounds = zip(request.storage_offsets, request.lengths, stored_shape, strict=True)
    if target.shape != request.lengths or any(start + length > size for start, length, size in bounds):
        raise ValueError(
            f"{request.storage_index.fqn}: cannot load {list(request.lengths)} at {list(request.storage_offsets)}"
            f" of a stored {list(stored_shape)} into a tensor of {list(target.shape)}"
        )


def _load_in_place(
    reads: TensorReads,
    file: Handle,
    source: StoredTensor,
    target: torch.Tensor,
    request: ReadItem,
    planner: LoadPlanner,
) -> None:
    _check_fit(request, source.shape, target)
    for dimension, (start, length) in enumerate(zip(request.storage_offsets, request.lengths, strict=True)):
        source = source.narrow(dimension, start, length)
    # As copy_ would, so that autograd notices.
    torch.autograd.graph.increment_version(target)
    reads.add(file, source, target, request.dest_index.fqn, functools.partial(planner.commit_tensor, request, target))


def _load_whole(
    file: Handle, item: _StorageInfo, target: torch.Tensor, request: ReadItem, planner: LoadPlanner
) -> None:
    with crowfly.Reader(file, item.relative_path, item.offset, item.offset + item.length) as archive:
        source = torch.load(cast(IO[bytes], archive), map_location="cpu", weights_only=True)
    _check_fit(request, source.shape, target)
    for dimension, (start, length) in enumerate(zip(request.storage_offsets, request.lengths, strict=True)):
        if length < source.shape[dimension]:
            source = source.narrow(dimension, start, length)
    with torch.no_grad():
        planner.commit_tensor(request, target.copy_(source))


def _load_bytes(reads: TensorReads, file: Handle, item: _StorageInfo, request: ReadItem, planner: LoadPlanner) -> None:
    value = memoryview(bytearray(item.length))
    reads.add_bytes(file, item.offset, value, lambda: planner.load_bytes(request, io.BytesIO(value)))


class StorageReader(CheckpointId, storage.StorageReader):
    """Loads the checkpoint in the folder `path`, straight into the tensors' memory.

    It may be the work of our StorageWriter, PyTorch's FileSystemWriter or s3torchconnector. A checkpoint holds pickles,
    which can run code: load only those that you trust.
    """

    def __init__(self, path: str, *, client: crowfly.Client | None = None) -> None:
        self._folder = Location.of(path, client)
        self._items: dict[MetadataIndex, _StorageInfo] = {}
        self._save_id: str | None = None
        self._read: tuple[Location, bytes] | None = None  # The metadata's object, and what it held.

    @portable_errors()
    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        rank = kwargs.get("rank")
        where = self._folder / (METADATA if rank is None else f"__{rank}{METADATA}")
        file = where.open()
        if file is None:
            raise FileNotFoundError(f"{self._folder} holds no complete checkpoint: there is no {where}")
        pickled = file.read(0, file.size)
        try:
            metadata = pickle.loads(pickled)
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{where} is not a checkpoint's metadata: {error}") from error
        if not isinstance(metadata, Metadata):
            raise ValueError(f"{where} is not a checkpoint's metadata: it holds a {type(metadata).__name__}")
        metadata.storage_meta = metadata.storage_meta or StorageMeta()
        metadata.storage_meta.load_id = str(uuid.uuid4())
        self._read = where, pickled
        return metadata

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self._items = metadata.storage_data
        self._save_id = metadata.storage_meta.save_id if metadata.storage_meta else None

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return dataclasses.replace(plan, storage_data=self._save_id)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise RuntimeError(f"the ranks found different saves, as when {self._folder} is being replaced; load again")
        return plans

    @portable_errors()
    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        requests = [(request, self._items[request.storage_index]) for request in plan.items]
        requests.sort(key=lambda pair: (pair[1].relative_path, pair[1].offset))
        files = self._open_files(requests)
        with TensorReads() as reads:
            tensors = {request.storage_index for request, _ in requests if request.type == LoadItemType.TENSOR}
            sources = self._locate(reads, files, tensors)
            for request, item in requests:
                file = files[item.relative_path]
                if request.type == LoadItemType.BYTE_IO:
                    _load_bytes(reads, file, item, request, planner)
                    continue
                source, target = sources[request.storage_index], planner.resolve_tensor(request)
                if source is not None and is_plain(detached := target.detach()):
                    _load_in_place(reads, file, source, detached, request, planner)
                else:
                    reads.finish()
                    _load_whole(file, item, target, request, planner)
            reads.finish()
        done: Future[None] = Future()
        done.set_result(None)
        return done

    def _open_files(self, requests: list[tuple[ReadItem, _StorageInfo]]) -> dict[str, Handle]:
        """Opens them all before anything is loaded, so that a later save cannot take them away."""
        files = self._folder.open_all(list(dict.fromkeys(item.relative_path for _, item in requests)))
        for request, item in requests:
            name, file = request.storage_index.fqn, files.get(item.relative_path)
            if file is None:
                where = self._folder / item.relative_path
                raise FileNotFoundError(f"{where} is missing; if the checkpoint has just been replaced, load again")
            if item.offset + item.length > file.size:
                raise ValueError(f"{self._folder / item.relative_path} is cut short: it ends before {name} does")
            if transforms := getattr(item, "transform_descriptors", None):
                raise ValueError(f"{name} in {self._folder} needs {', '.join(transforms)}, which is not supported")
        if any(map(may_be_reused, files)) and not self._is_metadata_unchanged():
            raise RuntimeError(f"the checkpoint in {self._folder} has just been replaced; load again")
        return files

    def _is_metadata_unchanged(self) -> bool:
        if self._read is None:
            return True
        where, pickled = self._read
        file = where.open()
        # A save of ours that has begun may have added bytes after the pickle.
        return file is not None and file.read(0, file.size).startswith(pickled)

    def _locate(
        self, reads: TensorReads, files: dict[str, Handle], indexes: set[MetadataIndex]
    ) -> dict[MetadataIndex, StoredTensor | None]:
        """Where the metadata does not say, looks at the two ends of each archive."""
        sources = {index: noted_elements(self._items[index]) for index in indexes}

        def look(index: MetadataIndex, archive: Archive) -> None:
            try:
                sources[index] = locate(archive)
            except MALFORMED as error:
                where = self._folder / self._items[index].relative_path
                raise ValueError(f"{index.fqn} in {where} is not a saved tensor: {error}") from error

        unknown = [index for index in indexes if sources[index] is None]
        for index in sorted(unknown, key=lambda index: (self._items[index].relative_path, self._items[index].offset)):
            item = self._items[index]
            file = files[item.relative_path]
            archive = Archive(file, item.offset, item.length)
            reads.add_bytes(file, item.offset, archive.head, lambda: None)
            tail_offset = item.offset + item.length - len(archive.tail)
            reads.add_bytes(file, tail_offset, archive.tail, functools.partial(look, index, archive))
        reads.finish()
        return sources
