"""Saves for torch.distributed.checkpoint."""

import io
import pickle
import uuid
from typing import Any

import torch
from torch.distributed.checkpoint import storage
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner
from torch.distributed.checkpoint.staging import BlockingAsyncStager
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

import crowfly
from crowfly.torch import _archive
from crowfly.torch._checkpoint_folder import CheckpointId, Save, new_data_file, note_elements
from crowfly.torch._location import Location
from crowfly.torch._portable_errors import portable_errors
from crowfly.torch._stored_tensor import is_plain
from crowfly.torch._tensor_writes import TensorWrites

# Of PyTorch's format, which this writes.
_FORMAT_VERSION = "1.0.0"


def _write_item(writes: TensorWrites, file: str, data: torch.Tensor | io.BytesIO) -> _StorageInfo:
    start = writes.size
    if isinstance(data, torch.Tensor) and is_plain(tensor := data.detach()):
        head, tail = _archive.frame(tensor.dtype, tuple(tensor.shape))
        writes.add(head)
        writes.add_elements(tensor)
        writes.add(tail)
        item = _StorageInfo(file, start, writes.size - start)
        note_elements(item, len(head), tensor)
        return item
    if isinstance(data, torch.Tensor):
        torch.save(data.detach().cpu(), data := io.BytesIO())
    writes.add(data.getvalue())
    return _StorageInfo(file, start, writes.size - start)


class StorageWriter(CheckpointId, storage.StorageWriter, BlockingAsyncStager):
    """Saves a checkpoint in the folder `path`, in PyTorch's own format, straight from the tensors' memory.

    A checkpoint that is already there stays loadable until the new one is complete, and is then deleted. With
    `overwrite=False` the save is refused instead. Of saves that overlap in one folder, at most one succeeds.
    """

    def __init__(self, path: str, *, client: crowfly.Client | None = None, overwrite: bool = True) -> None:
        # async_save then copies as it does for FileSystemWriter. Its default stager loses a conjugate view's sign.
        BlockingAsyncStager.__init__(self)
        self._folder = Location.of(path, client)
        self._overwrite = overwrite
        self._rank = 0
        self._save: Save | None = None

    def storage_meta(self) -> StorageMeta:
        # Not kept: the process checkpointer gives each save a copy of this writer, and they would all repeat it.
        return StorageMeta(checkpoint_id=self.checkpoint_id, save_id=str(uuid.uuid4()))

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise ValueError("use_collectives=False is not supported: ranks that commit alone can leave a mix of saves")
        self._rank = kwargs.get("rank") or 0

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return plan

    @portable_errors()
    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        self._save = Save(self._folder, self._overwrite)
        return plans

    @portable_errors()
    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        try:
            results = self._write_file(plan, planner)
        except (crowfly.DeviceError, crowfly.ExpiredError):
            # A stream that loses a device or its reservation cannot be replayed, but this one can be made again.
            results = self._write_file(plan, planner)
        done: Future[list[WriteResult]] = Future()
        done.set_result(results)
        return done

    @portable_errors()
    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        save, self._save = self._save, None
        if save is None:
            raise RuntimeError("this save was not committed: a StorageWriter serves one save at a time")
        items = {result.index: result.storage_data for of_rank in results for result in of_rank}
        metadata.storage_data = items
        metadata.storage_meta = self.storage_meta()
        metadata.version = _FORMAT_VERSION
        save.commit(pickle.dumps(metadata, protocol=4), {item.relative_path for item in items.values()})

    def _write_file(self, plan: SavePlan, planner: SavePlanner) -> list[WriteResult]:
        if not plan.items:
            return []
        name = new_data_file(self._rank)
        file = self._folder / name
        upload = file.client._store.create(file.bucket, file.key, None, {})
        try:
            writes = TensorWrites(upload)
            results = []
            for wanted in plan.items:
                item = _write_item(writes, name, planner.resolve_data(wanted))
                results.append(WriteResult(wanted.index, item.length, item))
            writes.finish()
            upload.commit()
        except BaseException:
            upload.abort()
            raise
        return results
